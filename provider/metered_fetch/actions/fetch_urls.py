"""Fetches a few URLs outside any run, under the same pace, robots rules, retries and budgets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from metered_fetch.actions.plan import side_log_name
from metered_fetch.errors import JobError
from metered_fetch.policy.job_secrets import UrlSecrets
from metered_fetch.policy.request import Request
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.secrets import mask
from metered_fetch.policy.urls import hostname_of, normalise, origin_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import check_job, session_config, url_secrets
from metered_fetch.traffic.queued_request import QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, open_session
from metered_fetch.transport.cookies import CookieJar


def fetch_urls(
    run: Run,
    deployment: Deployment,
    runner: Runner,
    urls: Sequence[str | Request],
    *,
    purpose: str,
    key_seed: str | None = None,
    named_hosts: Sequence[str] | None = None,
    robots: RobotsCache | None = None,
    waits_out_outages: bool = False,
    listed: Iterable[str] = (),
) -> list[FetchResult]:
    """Return a result for each URL, in order.

    The same `key_seed` has the same idempotency keys, so a vendor that takes them answers it again for free.
    `named_hosts` are the hosts that the user named; by default those of `urls`.
    """
    in_urls = url_secrets(run, deployment.connections)
    wanted = [_queued_for(url, in_urls) for url in urls]
    by_request = {_in_full(each): each for each in wanted}
    queued = list(by_request.values())
    for position, each in enumerate(queued):
        each.position = position
    distinct = [each.url for each in queued]
    scope = Scope(
        map(hostname_of, distinct) if named_hosts is None else named_hosts, run.job.extract.allow_hosts
    )
    name, account = side_log_name(purpose), deployment.account(run.job.connection)
    seed = key_seed or name
    config = session_config(
        run,
        deployment,
        account,
        scope,
        key_seed=seed,
        document_key_seed=seed,
        waits_out_outages=waits_out_outages,
        listed=listed,
    )
    check_job(run.job, config.vendor)
    lane_log = LaneLog(
        run.job_files.side_log(name), deployment.ledger(run.job, name, account), lane=0, keep_bodies=False
    )
    results: dict[QueuedRequest, FetchResult] = {}
    try:
        with open_session(config, lane_log, runner, robots or RobotsCache(config.user_agent)) as session:
            session.on_page = lambda settled: results.__setitem__(settled.queued, settled)
            # Unless outages are waited out, every URL may fail, and is reported rather than raised.
            session.expect_pages(
                Counter(map(origin_of, distinct)), tolerated=0 if waits_out_outages else len(distinct)
            )
            session.reserve(queued)
            session.pages(queued)
    finally:
        lane_log.ledger.release()
    return [results[by_request[_in_full(each)]] for each in wanted]


def _queued_for(wanted: str | Request, in_urls: UrlSecrets) -> QueuedRequest:
    """A `Request` comes from the user's own code, which gets its reply as it came."""
    if isinstance(wanted, str):
        return QueuedRequest(in_urls.conceal(_required(wanted)))
    request = replace(wanted, url=_required(wanted.url))
    # A login's redirect needs the cookie that came with it.
    cookies = None if request.method == "GET" else CookieJar()
    return QueuedRequest(request.identity, request=request, cookies=cookies, unmasked=True)


def _in_full(queued: QueuedRequest) -> str:
    """Tell apart two requests that differ only in a secret."""
    return replace(queued.request, secrets=()).identity if queued.request else queued.url


def _required(text: str) -> str:
    if (url := normalise(text)) is None:
        raise JobError(f"{mask(text)!r} is not an http or https URL.")
    return url
