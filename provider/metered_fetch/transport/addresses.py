"""Keeps a site from steering a worker into its own network."""

from __future__ import annotations

import ipaddress
import socket
import time
from collections.abc import Callable

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_RECHECK_AFTER = 60.0


class ForbiddenAddress(Exception):
    def __init__(self, host: str, address: str) -> None:
        where = host if host == address else f"{host} ({address})"
        super().__init__(
            f"{where} is not a public address. It is fetched only if the job names that host, "
            "for instance in extract.allow_hosts"
        )


def is_public(address: str) -> bool:
    """False also for what is no address in its standard spelling, such as `127.1`."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, ipaddress.IPv6Address):
        if ip in _NAT64:
            return is_public(str(ipaddress.IPv4Address(ip.packed[-4:])))
        if inner := ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


class Guard:
    """Each check raises ForbiddenAddress."""

    def __init__(self, trusts: Callable[[str], bool]) -> None:
        self.trusts = trusts
        self._passed: set[str] = set()
        self._passed_until = 0.0

    def check_literal(self, host: str) -> None:
        """aiohttp dials what looks like an address without asking the resolver."""
        is_literal = ":" in host or host.replace(".", "").isdigit()
        if is_literal and not self.trusts(host) and not is_public(host):
            raise ForbiddenAddress(host, host)

    def resolver(self) -> ThreadedResolver:
        """Judges the very addresses that are then dialled, so a name cannot change its answer in between."""
        return _PublicResolver(self.trusts)

    async def check_name(self, host: str) -> None:
        """For a request through a proxy, which does its own lookup: judge the name by ours."""
        if (now := time.monotonic()) > self._passed_until:
            self._passed, self._passed_until = set(), now + _RECHECK_AFTER
        if host in self._passed or self.trusts(host):
            return
        try:
            found = await ThreadedResolver().resolve(host, family=socket.AF_UNSPEC)
        except (OSError, ValueError):
            found = []  # Behind a proxy, a worker often cannot look up outside names at all.
        for entry in found:
            if not is_public(entry["host"]):
                raise ForbiddenAddress(host, entry["host"])
        self._passed.add(host)


class _PublicResolver(ThreadedResolver):
    def __init__(self, trusts: Callable[[str], bool]) -> None:
        super().__init__()
        self._trusts = trusts

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        allowed = found if self._trusts(host) else [entry for entry in found if is_public(entry["host"])]
        if found and not allowed:
            raise ForbiddenAddress(host, found[0]["host"])
        return allowed
