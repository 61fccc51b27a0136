"""Puts a request together as it leaves: its own parts, the job's options, cookies and the key."""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import parse_qsl

from metered_fetch.policy.envelope import PageRequest
from metered_fetch.policy.keys import idempotency_key
from metered_fetch.policy.request import Request
from metered_fetch.policy.secrets import MASK, mask_values
from metered_fetch.policy.urls import hostname_of, with_params
from metered_fetch.traffic.headers import has_left_its_host, headers_for, is_harmless, is_named
from metered_fetch.traffic.work import (
    PAGE,
    PAGE_LIKE,
    ROBOTS,
    SESSION,
    SITEMAP,
    STEP,
    Profile,
    SessionConfig,
    Work,
)

SITEMAP_BYTES = 100 * 2**20


def address_of(config: SessionConfig, profile: Profile, work: Work) -> str:
    """Return the URL to ask for."""
    if work.hop is not None:
        return work.hop
    params = profile.params
    if profile.params_from_conn and not is_named(config, work.url):
        params = {name: value for name, value in params.items() if name not in profile.params_from_conn}
    url = config.url_secrets.reveal(work.request.url if work.request else work.url, params)
    if work.purpose in PAGE_LIKE and params:
        # A step's own parameters, and those of a link to its next page, come before the job's.
        own = {} if work.purpose == PAGE else dict(parse_qsl(url.partition("?")[2]))
        url = with_params(url, {name: value for name, value in params.items() if own.get(name, MASK) == MASK})
    return with_params(url, work.request.params) if work.request else url


def prepare(config: SessionConfig, profile: Profile, work: Work) -> PageRequest:
    address, fetch, is_page = (
        address_of(config, profile, work),
        profile.rules.fetch,
        work.purpose in PAGE_LIKE,
    )
    is_step = work.purpose in (STEP, SESSION)
    render = profile.render and work.purpose not in (ROBOTS, SITEMAP)
    occasion = config.occasion if is_page else config.document_occasion
    if work.purpose == SESSION:
        # The run's stamp alone, so that a vendor which keeps keys bills one login for all of its tasks.
        occasion = occasion.partition(" ")[0]
    key = idempotency_key(
        config.job.id,
        occasion,
        # A step's identity covers its whole request, and stays the same when its token is renewed.
        work.url + (work.hop or "") if is_step else address,
        region=profile.region,
        render=render,
        generation=work.generation,
        variant=replace(work.request, secrets=()).variant if work.request and not is_step else "",
    )
    request = PageRequest(
        address,
        key,
        profile.region,
        render,
        headers=headers_for(config, profile, work),
        secrets=profile.secrets,
        timeout=fetch.timeout,
        max_bytes=fetch.max_bytes if is_page else max(fetch.max_bytes, SITEMAP_BYTES),
    )
    if work.request:
        request = _with_own_parts(request, work.request, config, work)
    if work.validator:
        name, _, value = work.validator.partition(": ")
        request = replace(request, headers={**request.headers, name: value})
    if work.cookies and config.vendor.forwards_cookies:
        request = _with_cookies(request, work.cookies.header_for(address))
    return request


def why_unsendable(config: SessionConfig, request: PageRequest) -> str | None:
    """A vendor that knows no methods would send a POST as a GET, and its answer would pass for the right one."""
    if config.https_only and request.url.startswith("http:"):
        sent = request.url + (request.body or b"").decode(errors="replace")
        if mask_values(sent, request.secrets) != sent:
            return "it would send a secret over plain http, and the job's own URLs are all https"
    headers = {name: mask_values(value, request.secrets) for name, value in request.headers.items()}
    problems = config.vendor.request_problems(
        method=request.method, headers=headers, has_body=request.body is not None, render=request.render
    )
    return " ".join(problems) or None


def _with_own_parts(request: PageRequest, own: Request, config: SessionConfig, work: Work) -> PageRequest:
    headers = {name.lower(): value for name, value in request.headers.items()}
    is_trusted = (
        not has_left_its_host(work)
        and config.scope.owns(hostname_of(own.url))
        and not (config.https_only and own.url.startswith("http:"))
    )
    for name, value in own.headers.items():
        describes_body = name.lower().startswith("content-")
        if not work.turned_to_get if describes_body else is_trusted or is_harmless(name):
            headers[name.lower()] = value
    method, body = ("GET", None) if work.turned_to_get else (own.method, own.body)
    return replace(
        request, method=method, headers=headers, body=body, secrets=(*request.secrets, *own.secrets)
    )


def _with_cookies(request: PageRequest, from_jar: str | None) -> PageRequest:
    cookies = request.cookies | Request(request.url, headers={"cookie": from_jar or ""}).cookies
    header = {"cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())} if cookies else {}
    return replace(request, headers=request.headers_without_cookies | header, wants_cookies=True)
