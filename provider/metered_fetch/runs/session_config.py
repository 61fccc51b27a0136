"""Turns a job's settings and a connection into what a session sends its requests with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from urllib.parse import quote

from metered_fetch.errors import JobError
from metered_fetch.job.account import Account
from metered_fetch.job.fields import Query
from metered_fetch.job.model import HostRules, Job
from metered_fetch.job.sections import DIRECT
from metered_fetch.job.step_templates import Variables
from metered_fetch.job.templates import conn_expressions, is_template, render, uses_conn
from metered_fetch.parsing import check_selectors
from metered_fetch.policy import retry
from metered_fetch.policy.headers import is_stored
from metered_fetch.policy.job_secrets import UrlSecrets, is_secret_parameter, without_conn
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.secrets import MASK, SHORTEST_UNMISTAKABLE
from metered_fetch.policy.urls import normalise
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.runs.step_needs import check_steps
from metered_fetch.store.files.documents import RequestOptions
from metered_fetch.traffic.config import Profile, SessionConfig
from metered_fetch.traffic.outgoing import is_harmless
from metered_fetch.vendors.base import Vendor


def check_job(job: Job, vendor: Vendor | None) -> None:
    """Refuse what the job file cannot show by itself: selectors, plugged-in code, options the vendor lacks."""
    check_selectors(job)
    if vendor:
        check_steps(job, vendor)
    problems: dict[str, None] = {}
    for rules in job.all_rules().values():
        retry.strategy(rules.retry.backoff)
        problems |= dict.fromkeys(vendor.problems(rules.fetch, rules.expect) if vendor else ())
        for name, spec in rules.fields.items():
            problems |= dict.fromkeys(f"fields.{name}.{each}" for each in _header_problems(spec, vendor))
    if problems:
        raise JobError("\n".join(f"{job.path or job.id}: {problem}" for problem in problems))


def _header_problems(selector: Query, vendor: Vendor | None) -> list[str]:
    if selector.within:
        return _header_problems(selector.within, vendor)
    if selector.header is None:
        return []
    if not is_stored(selector.header):
        return [f"header: {selector.header} is not stored with a page, so no field can read it."]
    return list(map(": ".join, vendor.request_problems(reads_headers=True))) if vendor else []


def request_options(job: Job, variables: Variables) -> dict[str, RequestOptions]:
    """Return what the plan freezes, by entry of `hosts`."""
    return {
        key or "": RequestOptions(
            region=rules.fetch.region,
            render=rules.fetch.render,
            params={name: _frozen(name, value, variables) for name, value in rules.fetch.params.items()},
            headers={
                name: value
                for name, value in rules.fetch.headers.items()
                if is_harmless(name) and not is_template(value)
            },
        )
        for key, rules in job.all_rules().items()
    }


def _frozen(name: str, template: str, variables: Variables) -> str:
    if uses_conn(template):
        return MASK
    value = render(template, variables)
    return MASK if is_secret_parameter(name, value) else value


def url_secrets(run: Run, connections: object, listed: Iterable[str] = ()) -> UrlSecrets:
    """`listed` are the URLs of `discover.file`."""
    discover, given = run.job.discover, list(filter(None, map(normalise, run.urls or ())))
    templates = [*discover.templates, *(each for step in discover.steps for each in step.sitemaps)]
    named = {each: normalise(render(without_conn(each), run.variables)) for each in templates}
    secrets = UrlSecrets(filter(None, [*named.values(), *(given if run.urls_are_trusted else ())]))
    for template, url in named.items():
        for expression in conn_expressions(template) if url else ():
            value = render(expression, {**run.variables, "conn": connections}).strip()
            secrets.add(str(url), quote(value, safe=":@"), without_conn(expression), is_sure=True)
    for url in chain(() if run.urls_are_trusted else given, listed):
        secrets.learn(url)
    return secrets


def session_config(
    run: Run,
    deployment: Deployment,
    account: Account,
    scope: Scope,
    *,
    key_seed: str,
    document_key_seed: str | None = None,
    options: Mapping[str, RequestOptions] | None = None,
    https_only: bool = False,
    waits_out_outages: bool = True,
    listed: Iterable[str] = (),
) -> SessionConfig:
    job = run.job
    vendor = deployment.vendor(account, scope)
    options = options or request_options(job, run.variables)
    # Discovery may go through another connection than the pages, and then takes only the options it can.
    borrowed = account.conn_id != (job.connection or DIRECT) and document_key_seed is None
    billed = not (borrowed and vendor.name == DIRECT and deployment.account(job.connection).vendor != DIRECT)
    profiles, variables = {}, {**run.variables, "conn": deployment.connections}
    for key, rules in job.all_rules().items():
        own = options.get(key or "", options[""])
        if borrowed:
            region = own.region if own.region in vendor.regions() else None
            own = own.model_copy(update={"region": region, "render": own.render and vendor.renders})
        outage_timeout = rules.retry.longest_outage(dated=job.carries_date) if waits_out_outages else 0.0
        rules = replace(rules, retry=rules.retry.model_copy(update={"give_up_after": outage_timeout}))
        profiles[key] = Profile(
            rules=rules,
            region=own.region,
            render=own.render,
            params=_params(own.params, rules, run.variables, variables),
            headers=_headers(rules, variables, deployment.hide) | own.headers
            if vendor.forwards_headers
            else {},
            units=billed * vendor.max_units(region=own.region, render=own.render),
            plain_units=billed * vendor.max_units(region=own.region, render=False),
            retry_policy=retry.describe(rules.retry),
        )
    in_urls = url_secrets(run, deployment.connections, listed)
    for secret in {value for _, value, _ in in_urls.named()}.union(
        in_urls.echoes, *(each.secrets for each in profiles.values())
    ):
        if len(secret) >= SHORTEST_UNMISTAKABLE:
            deployment.hide(secret)
    return SessionConfig(
        job=job,
        account=account,
        vendor=vendor,
        scope=scope,
        profiles=profiles,
        key_seed=key_seed,
        document_key_seed=document_key_seed or key_seed,
        user_agent=deployment.user_agent,
        concurrency=job.fetch.lane_concurrency,
        url_secrets=in_urls,
        billed=billed,
        https_only=https_only,
        dated=job.carries_date,
    )


def _params(
    frozen: Mapping[str, str], rules: HostRules, dates: Variables, variables: Variables
) -> dict[str, str]:
    """Return the plan's parameters with the secret ones, which no plan holds, as the job now states them."""
    stated = rules.fetch.params
    secret = [name for name in stated if _frozen(name, stated[name], dates) == MASK]
    params = {}
    for name, value in {**frozen, **{name: MASK for name in secret if name not in frozen}}.items():
        if value != MASK:
            params[name] = value
        elif name in stated:
            params[name] = render(stated[name], variables).strip()
    return params


def _headers(rules: HostRules, variables: Variables, hide: Callable[[str], None]) -> dict[str, str]:
    headers = {}
    for name, template in rules.fetch.headers.items():
        value = render(template, variables).strip()
        if re.search(r"[\x00-\x08\x0a-\x1f]", value):
            raise JobError(
                f"fetch.headers: the value of {name} holds a line break or control character. Remove it."
            )
        if not is_harmless(name) and len(value) >= 8:
            hide(value)
        headers[name] = value
    return headers
