"""The company's proxy, which the environment names. It carries calls to vendors, and never direct fetches."""

from __future__ import annotations

import urllib.request

import httpx

from metered_fetch.transport.proxies import Proxy, parse_proxy

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def egress_proxy(address: str) -> Proxy | None:
    """Return the proxy for this URL, by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` in either case."""
    url = httpx.URL(address)
    # Such as the sandbox, which a proxy would look for on its own machine.
    if url.scheme == "http" and url.host in _THIS_MACHINE:
        return None
    text = urllib.request.getproxies_environment().get(url.scheme)
    if not text or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return parse_proxy(
        text,
        f"{url.scheme.upper()}_PROXY is not one HTTP proxy. Write it like http://user:password@host:port, "
        f"or add {url.host} to NO_PROXY.",
    )
