"""Puts a request together as it leaves: its own parts, the job's options, cookies and the key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import parse_qsl

from metered_fetch.policy.envelope import PageRequest
from metered_fetch.policy.job_secrets import lacks_a_secret
from metered_fetch.policy.keys import idempotency_key
from metered_fetch.policy.request import Request
from metered_fetch.policy.secrets import MASK, mask_values
from metered_fetch.policy.urls import host_of, hostname_of, is_downgrade, with_params
from metered_fetch.traffic.config import Profile, SessionConfig
from metered_fetch.traffic.queued_request import (
    PAGE,
    PAGE_LIKE,
    ROBOTS,
    SESSION,
    SITEMAP,
    STEP,
    QueuedRequest,
)

SITEMAP_BYTES = 100 * 2**20

is_harmless = re.compile(r"accept(-language|-charset)?|user-agent", re.IGNORECASE).fullmatch
"""Any header but these few, which describe the client, may be a secret."""


def address_of(config: SessionConfig, profile: Profile, queued: QueuedRequest) -> str:
    """Return the URL to ask for."""
    if queued.redirected_to is not None:
        return queued.redirected_to
    params = profile.params
    if profile.params_from_conn and not is_named(config, queued.url):
        params = {name: value for name, value in params.items() if name not in profile.params_from_conn}
    url = config.url_secrets.reveal(queued.request.url if queued.request else queued.url, params)
    if queued.purpose in PAGE_LIKE and params:
        # A step's own parameters, and those of a link to its next page, come before the job's.
        own = {} if queued.purpose == PAGE else dict(parse_qsl(url.partition("?")[2]))
        url = with_params(url, {name: value for name, value in params.items() if own.get(name, MASK) == MASK})
    return with_params(url, queued.request.params) if queued.request else url


def prepare(config: SessionConfig, profile: Profile, queued: QueuedRequest) -> PageRequest:
    address, fetch = address_of(config, profile, queued), profile.rules.fetch
    is_page, is_step = queued.purpose in PAGE_LIKE, queued.purpose in (STEP, SESSION)
    render = profile.render and queued.purpose not in (ROBOTS, SITEMAP)
    key_seed = config.key_seed if is_page else config.document_key_seed
    if queued.purpose == SESSION:
        # The run's stamp alone, so that a vendor which keeps keys bills one login for all of its tasks.
        key_seed = key_seed.partition(" ")[0]
    key = idempotency_key(
        config.job.id,
        key_seed,
        # A step's identity covers its whole request, and stays the same when its token is renewed.
        queued.url + (queued.redirected_to or "") if is_step else address,
        region=profile.region,
        render=render,
        generation=queued.generation,
        variant=replace(queued.request, secrets=()).variant if queued.request and not is_step else "",
    )
    request = PageRequest(
        address,
        key,
        profile.region,
        render,
        headers=headers_for(config, profile, queued),
        secrets=profile.secrets,
        timeout=fetch.timeout,
        max_bytes=fetch.max_bytes if is_page else max(fetch.max_bytes, SITEMAP_BYTES),
        wanted_statuses=profile.rules.expect.status if queued.purpose == PAGE else _wanted_statuses(queued),
    )
    if queued.request:
        request = _with_own_parts(request, queued.request, config, queued)
    if queued.validator:
        name, _, value = queued.validator.partition(": ")
        request = replace(request, headers={**request.headers, name: value})
    if queued.cookies and config.vendor.forwards_cookies:
        request = _with_cookies(request, queued.cookies.header_for(address))
    return request


def why_unsendable(config: SessionConfig, request: PageRequest) -> str | None:
    """A vendor that knows no methods would send a POST as a GET, and its answer would pass for the right one."""
    if lacks_a_secret(request.url):
        return "its secret was not stored, and the run no longer has the list or the event that gave it"
    if config.https_only and request.url.startswith("http:"):
        sent = request.url + (request.body or b"").decode(errors="replace")
        if mask_values(sent, request.secrets) != sent:
            return "it would send a secret over plain http, and the job's own URLs are all https"
    headers = {name: mask_values(value, request.secrets) for name, value in request.headers.items()}
    problems = config.vendor.request_problems(
        method=request.method, headers=headers, has_body=request.body is not None, render=request.render
    )
    return " ".join(map(": ".join, problems)) or None


def _wanted_statuses(queued: QueuedRequest) -> tuple[int, ...]:
    """A refusal of robots.txt allows everything, and that of a logged-in step calls for a new login."""
    has_login = queued.cookies is not None or bool(queued.request and queued.request.secrets)
    return (401, 403) if queued.purpose == ROBOTS or has_login else ()


def _with_own_parts(
    request: PageRequest, own: Request, config: SessionConfig, queued: QueuedRequest
) -> PageRequest:
    headers = {name.lower(): value for name, value in request.headers.items()}
    is_trusted = (
        not has_left_its_host(queued)
        and config.scope.owns(hostname_of(own.url))
        and not (config.https_only and own.url.startswith("http:"))
    )
    for name, value in own.headers.items():
        describes_body = name.lower().startswith("content-")
        if not queued.turned_to_get if describes_body else is_trusted or is_harmless(name):
            headers[name.lower()] = value
    method, body = ("GET", None) if queued.turned_to_get else (own.method, own.body)
    return replace(
        request, method=method, headers=headers, body=body, secrets=(*request.secrets, *own.secrets)
    )


def _with_cookies(request: PageRequest, from_jar: str | None) -> PageRequest:
    cookies = request.cookies | Request(request.url, headers={"cookie": from_jar or ""}).cookies
    header = {"cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())} if cookies else {}
    return replace(request, headers=request.headers_without_cookies | header, wants_cookies=True)


def has_left_its_host(queued: QueuedRequest) -> bool:
    """Say whether a redirect has led to another host, or down to plain http."""
    if queued.after_offsite_redirect or queued.redirected_to is None:
        return queued.after_offsite_redirect
    return is_downgrade(queued.url, queued.redirected_to) or host_of(queued.redirected_to) != host_of(
        queued.url
    )


def headers_for(config: SessionConfig, profile: Profile, queued: QueuedRequest) -> Mapping[str, str]:
    if not profile.headers or (is_named(config, queued.url) and not has_left_its_host(queued)):
        return profile.headers
    return {name: value for name, value in profile.headers.items() if is_harmless(name)}


def is_named(config: SessionConfig, url: str) -> bool:
    """A sitemap may list any subdomain, and plain http. That must not be enough to draw out a secret."""
    if config.https_only and url.startswith("http:"):
        return False
    key = config.job.host_key(host_of(url))
    has_its_own = key is not None and bool(config.job.hosts[key].fetch.headers)
    return has_its_own or config.scope.is_named(hostname_of(url))
