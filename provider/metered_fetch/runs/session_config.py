"""Turns a job's settings and a connection into what a session sends its requests with."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from metered_fetch.errors import JobError
from metered_fetch.job.account import Account
from metered_fetch.job.model import HostRules, Job
from metered_fetch.job.sections import DATED_GIVE_UP_AFTER, DIRECT
from metered_fetch.job.templates import is_template, render
from metered_fetch.parsing import check_selectors
from metered_fetch.policy import retry
from metered_fetch.policy.scope import Scope
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import RequestOptions
from metered_fetch.traffic.headers import is_harmless
from metered_fetch.traffic.work import Profile, SessionConfig
from metered_fetch.vendors.base import Vendor


def check_job(job: Job, vendor: Vendor | None) -> None:
    """Refuse what the job file cannot show by itself: selectors, plugged-in code, options the vendor lacks."""
    check_selectors(job)
    problems: dict[str, None] = {}
    for rules in job.all_rules().values():
        retry.strategy(rules.retry.backoff)
        problems |= dict.fromkeys(vendor.problems(rules.fetch, rules.expect) if vendor else ())
    if problems:
        raise JobError("\n".join(f"{job.path or job.id}: {problem}" for problem in problems))


def request_options(job: Job, variables: Mapping[str, object]) -> dict[str, RequestOptions]:
    """Return what the plan freezes, by entry of `hosts`."""
    return {
        key or "": RequestOptions(
            region=rules.fetch.region,
            render=rules.fetch.render,
            params={name: render(value, variables) for name, value in rules.fetch.params.items()},
            headers={
                name: value
                for name, value in rules.fetch.headers.items()
                if is_harmless(name) and not is_template(value)
            },
        )
        for key, rules in job.all_rules().items()
    }


def session_config(
    run: Run,
    deployment: Deployment,
    account: Account,
    scope: Scope,
    *,
    occasion: str,
    document_occasion: str | None = None,
    options: Mapping[str, RequestOptions] | None = None,
    https_only: bool = False,
    waits_out_outages: bool = True,
) -> SessionConfig:
    job = run.job
    vendor = deployment.vendor(account, scope)
    options = options or request_options(job, run.variables)
    # Discovery may go through another connection than the pages, and then takes only the options it can.
    borrowed = account.conn_id != (job.connection or DIRECT) and document_occasion is None
    billed = not (borrowed and vendor.name == DIRECT and deployment.account(job.connection).vendor != DIRECT)
    profiles = {}
    for key, rules in job.all_rules().items():
        own = options.get(key or "", options[""])
        if borrowed:
            region = own.region if own.region in vendor.regions() else None
            own = own.model_copy(update={"region": region, "render": own.render and vendor.renders})
        rules = _with_outage_timeout(run, rules, waits_out_outages)
        profiles[key] = Profile(
            rules=rules,
            region=own.region,
            render=own.render,
            params=own.params,
            headers=_headers(rules, run.variables, deployment) | own.headers
            if vendor.forwards_headers
            else {},
            units=billed * vendor.max_units(region=own.region, render=own.render),
            plain_units=billed * vendor.max_units(region=own.region, render=False),
            retry_policy=retry.describe(rules.retry),
        )
    return SessionConfig(
        job=job,
        account=account,
        vendor=vendor,
        scope=scope,
        profiles=profiles,
        occasion=occasion,
        document_occasion=document_occasion or occasion,
        user_agent=deployment.user_agent,
        concurrency=job.fetch.lane_concurrency,
        billed=billed,
        https_only=https_only,
        dated=run.carries_date,
    )


def _with_outage_timeout(run: Run, rules: HostRules, waits_out_outages: bool) -> HostRules:
    if not waits_out_outages:
        outage_timeout = 0.0
    elif run.carries_date and "give_up_after" not in rules.retry.model_fields_set:
        outage_timeout = DATED_GIVE_UP_AFTER
    else:
        return rules
    return replace(rules, retry=rules.retry.model_copy(update={"give_up_after": outage_timeout}))


def _headers(rules: HostRules, variables: Mapping[str, object], deployment: Deployment) -> dict[str, str]:
    headers = {}
    for name, template in rules.fetch.headers.items():
        value = template
        if is_template(template):
            value = render(template, {**variables, "conn": deployment.connections}).strip()
        if re.search(r"[\x00-\x08\x0a-\x1f]", value):
            raise JobError(
                f"fetch.headers: the value of {name} holds a line break or control character. Remove it."
            )
        if not is_harmless(name) and len(value) >= 8:
            deployment.hide(value)
        headers[name] = value
    return headers
