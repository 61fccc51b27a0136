"""How long a plan will take, and which limit decides that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from metered_fetch.job.account import Account
from metered_fetch.job.sections import Fetch
from metered_fetch.job.values import format_duration, format_rate
from metered_fetch.policy.pace import host_rate, paced_as


class HostLoad(NamedTuple):
    host: str
    urls: int
    fetch: Fetch
    crawl_delay: float | None


@dataclass(frozen=True)
class Bound:
    seconds: float
    limit: str
    way_out: str


@dataclass(frozen=True)
class Pacing:
    seconds: float
    rate: float
    concurrency: int
    limit: str
    """What binds."""
    certain: Bound
    """The longest of the bounds that do not depend on a guess at latency."""


def pacing(loads: Iterable[HostLoad], fetch: Fetch, account: Account, latency: float | None) -> Pacing:
    loads = list(loads)
    urls = sum(load.urls for load in loads)
    concurrency = min(fetch.lane_concurrency * fetch.workers, account.concurrency or fetch.concurrency)
    bounds = [
        Bound(
            urls / account.rate,
            f"the account's rate of {format_rate(account.rate)}",
            "raise the connection's rate",
        ),
        *_host_bounds(loads),
    ]
    if fetch.spread and urls:
        bounds.append(
            Bound(fetch.spread, f"fetch.spread of {format_duration(fetch.spread)}", "shorten fetch.spread")
        )
    certain = max(bounds, key=lambda bound: bound.seconds)
    likely = Bound(
        urls * (latency or 0) / concurrency,
        f"a concurrency of {concurrency}, at the {format_duration(latency or 0)} a request that discovery took",
        "raise fetch.concurrency",
    )
    binding = max(certain, likely, key=lambda bound: bound.seconds)
    if not binding.seconds:
        return Pacing(0.0, 0.0, concurrency, "nothing", certain)
    return Pacing(binding.seconds, urls / binding.seconds, concurrency, binding.limit, certain)


def _host_bounds(loads: list[HostLoad]) -> list[Bound]:
    """Hosts that share a pace take their time one after another."""
    groups: dict[str, list[Bound]] = defaultdict(list)
    for load in loads:
        groups[paced_as(load.host)].append(_host_bound(load))
    return [
        replace(max(bounds, key=lambda bound: bound.seconds), seconds=sum(bound.seconds for bound in bounds))
        for bounds in groups.values()
    ]


def _host_bound(load: HostLoad) -> Bound:
    rate = host_rate(load.fetch, load.crawl_delay)
    if rate == host_rate(load.fetch, None):
        return Bound(
            load.urls / rate, f"fetch.rate of {format_rate(rate)} on {load.host}", "raise fetch.rate"
        )
    exits = f" over {load.fetch.exits} exits" if load.fetch.exits > 1 else ""
    return Bound(
        load.urls / rate,
        f"the Crawl-delay of {load.crawl_delay:g}s on {load.host}{exits}",
        "set fetch.exits if the requests leave from several addresses",
    )
