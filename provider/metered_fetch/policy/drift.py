"""Compares a run's figures with those of recent published runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from metered_fetch.job.sections import Expect
from metered_fetch.policy.checks import RUN_CHECKS_FROM
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.reasons import Check, field_check

BASELINE_RUNS = 5


@dataclass
class Profile:
    """The figures of a set of good pages."""

    pages: int = 0
    median_bytes: float = 0.0
    fill_rates: dict[str, float] = field(default_factory=dict)
    medians: dict[str, float] = field(default_factory=dict)


def url_count_drift(found: int, recent: Sequence[int], expect: Expect) -> Finding | None:
    usual = median(recent) if recent else 0
    if usual < RUN_CHECKS_FROM or found >= usual * (1 - expect.max_drop):
        return None
    return Finding(Check.URL_COUNT, f"about {usual:,.0f} URLs, as in recent runs", f"{found:,}")


def profile_drift(now: Profile, recent: Sequence[Profile], expect: Expect) -> Iterator[Finding]:
    recent = [profile for profile in recent if profile.pages >= RUN_CHECKS_FROM]
    if now.pages < RUN_CHECKS_FROM or not recent:
        return
    usual = median(profile.median_bytes for profile in recent)
    if now.median_bytes < usual * (1 - expect.max_drop):
        yield Finding(Check.BYTES, f"a median of about {usual:,.0f}, as before", f"{now.median_bytes:,.0f}")
    for name, rate in now.fill_rates.items():
        rates = [profile.fill_rates[name] for profile in recent if name in profile.fill_rates]
        if rates and _fill_dropped(rate, median(rates), now.pages, expect.max_drop):
            yield Finding(
                field_check(name), f"a fill rate of about {median(rates):.0%}, as before", f"{rate:.0%}"
            )
    for name, value in now.medians.items():
        values = [profile.medians[name] for profile in recent if name in profile.medians]
        if values and abs(value - median(values)) > abs(median(values)) * expect.max_shift[name]:
            yield Finding(field_check(name), f"a median of about {median(values):g}, as before", f"{value:g}")


def _fill_dropped(rate: float, usual: float, pages: int, max_drop: float) -> bool:
    # A rare field (a sale price, say) halves by chance, so the fall must also be beyond sampling noise.
    noise = 4 * (usual * (1 - usual) / pages) ** 0.5
    return bool(rate < usual * (1 - max_drop) and usual - rate > noise)


def vanished_fields(now: Profile, recent: Sequence[Profile]) -> Iterator[Finding]:
    """Name the fields that nearly every page used to have and none has now: safe even for other URLs."""
    for name, rate in now.fill_rates.items():
        weighed = [(each.fill_rates[name], each.pages) for each in recent if name in each.fill_rates]
        pages = sum(count for _, count in weighed)
        if rate == 0 and min(pages, now.pages) >= RUN_CHECKS_FROM:
            usual = sum(share * count for share, count in weighed) / pages
            if usual >= 0.9:
                yield Finding(field_check(name), f"a fill rate of about {usual:.0%}, as before", "0%")
