"""Compares a run's figures with the job's levels, and its pages with what they were before."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from metered_fetch.job.sections import Expect
from metered_fetch.policy.checks import RUN_CHECKS_FROM
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.pages import A_FEW
from metered_fetch.policy.reasons import Check, field_check

USUAL = 0.9
ALWAYS = 0.99
"""The fill rates from which a field is on most pages, and on all but the odd one."""


@dataclass
class Profile:
    """The figures of a set of good pages."""

    pages: int = 0
    median_bytes: float = 0.0
    fill_rates: dict[str, float] = field(default_factory=dict)
    """Among the pages that have records."""
    medians: dict[str, float] = field(default_factory=dict)
    records: int = 0
    with_records: int = 0
    with_values: int = 0
    median_bytes_at_most: float = 0.0
    """How much higher the median could be, had chance picked other pages."""

    def figures(self) -> dict[str, float]:
        """Return what the job's levels are made of, by the check that guards each."""
        if not self.pages:
            return {}
        figures: dict[str, float] = {Check.RECORD_COUNT: self.records, Check.BYTES: self.median_bytes}
        if self.fill_rates:
            figures[Check.BLANK] = self.with_values / self.pages
        return figures | {field_check(name): rate for name, rate in self.fill_rates.items()}


@dataclass
class RecordFalls:
    """How the number of records has moved on each of a set of pages."""

    pages: int = 0
    """Those that have fewer."""
    largest: int = 0
    squares: int = 0


def url_count_drift(found: int, levels: Mapping[str, float], expect: Expect) -> Finding | None:
    level = levels.get(Check.URL_COUNT, 0)
    if level < RUN_CHECKS_FROM or found >= level * (1 - expect.max_drop):
        return None
    return Finding(Check.URL_COUNT, f"about {level:,.0f} URLs, as before", f"{found:,}")


def level_drift(
    site: Profile, levels: Mapping[str, float], expect: Expect, *, dated: bool
) -> Iterator[Finding]:
    """Judge all the job's pages as the run would leave them, which shows a fall however slowly it came."""
    kept, is_large = 1 - expect.max_drop, site.pages >= RUN_CHECKS_FROM
    # What a few pages hold for one date says nothing of the next.
    if (
        (level := levels.get(Check.RECORD_COUNT, 0)) >= RUN_CHECKS_FROM
        and site.pages
        and (is_large or not dated)
    ):
        one_empty_page = level / site.pages if 0 < site.with_records < site.pages else 0
        if site.records + one_empty_page < level * kept:
            yield _fewer_records(level, site.records)
    if is_large and site.median_bytes_at_most < (level := levels.get(Check.BYTES, 0)) * kept:
        yield _smaller(level, site.median_bytes)
    for name, rate in site.fill_rates.items():
        level = levels.get(field_check(name), 0)
        if site.with_records >= RUN_CHECKS_FROM and _fill_dropped(rate, level, site.with_records, expect):
            yield _less_filled(name, level, rate)


def page_drift(
    now: Profile, before: Profile, falls: RecordFalls, levels: Mapping[str, float], expect: Expect
) -> Iterator[Finding]:
    """Compare pages with their own last good records, which shows a fall in the first run that meets it."""
    fall = before.records - now.records
    is_general = fall > before.records * expect.max_drop and fall > 3 * math.sqrt(falls.squares)
    # Among a few pages only a collapse counts, and it must hold without the page that lost most.
    others = before.records - falls.largest
    is_collapse = (
        falls.pages >= 3 and others >= 2 * A_FEW and now.records < others * (1 - expect.max_drop) / 3
    )
    if is_general or is_collapse:
        yield _fewer_records(before.records, now.records, " on the same pages")
    if now.pages >= RUN_CHECKS_FROM and now.median_bytes < before.median_bytes * (1 - expect.max_drop):
        yield _smaller(before.median_bytes, now.median_bytes)
    for name, rate in now.fill_rates.items():
        usual, pages = before.fill_rates[name], min(now.with_records, before.with_records)
        has_vanished = not rate and usual * pages >= A_FEW and levels.get(field_check(name), 0) >= ALWAYS
        if (pages >= RUN_CHECKS_FROM or has_vanished) and _fill_dropped(rate, usual, pages, expect):
            yield _less_filled(name, usual, rate)


def reparse_drift(now: Profile, before: Profile, expect: Expect) -> Iterator[Finding]:
    """Compare two readings of the very same pages. Chance has no part in that, so any size counts."""
    if now.records < before.records * (1 - expect.max_drop):
        yield _fewer_records(before.records, now.records, " on the same pages")
    for name, rate in now.fill_rates.items():
        if now.with_records and rate < before.fill_rates[name] * (1 - expect.max_drop):
            yield _less_filled(name, before.fill_rates[name], rate)


def vanished_fields(now: Profile, levels: Mapping[str, float], expect: Expect) -> Iterator[Finding]:
    """Name the fields that most pages have and none has now: safe even for pages that are all new."""
    for name, rate in now.fill_rates.items():
        level = levels.get(field_check(name), 0)
        if not rate and now.with_records >= RUN_CHECKS_FROM and level >= USUAL and expect.max_drop < 1:
            yield _less_filled(name, level, rate)


def nothing_read(now: Profile, *, expected: int, at_any_size: bool) -> Finding | None:
    """Refuse a run in which no field matched anywhere, although `expected` of its pages should have values."""
    if now.with_values or not now.fill_rates:
        return None
    if expected >= A_FEW or (at_any_size and now.records):
        return Finding(Check.BLANK, "a field to match on some page", f"no value on any of {now.pages:,}")
    return None


def median_drift(
    now: Mapping[str, float], before: Sequence[Mapping[str, float]], expect: Expect
) -> Iterator[Finding]:
    for name, value in now.items():
        values = [each[name] for each in before if name in each]
        if values and abs(value - median(values)) > abs(median(values)) * expect.max_shift[name]:
            yield Finding(field_check(name), f"a median of about {median(values):g}, as before", f"{value:g}")


def _fill_dropped(rate: float, usual: float, pages: int, expect: Expect) -> bool:
    # A rare field (a sale price, say) halves by chance, so the fall must also be beyond sampling noise.
    noise = 4 * math.sqrt(usual * (1 - usual) / pages)
    return rate < usual * (1 - expect.max_drop) and usual - rate > noise


def _fewer_records(usual: float, records: int, where: str = "") -> Finding:
    return Finding(Check.RECORD_COUNT, f"about {usual:,.0f} records{where}, as before", f"{records:,}")


def _smaller(usual: float, size: float) -> Finding:
    return Finding(Check.BYTES, f"a median of about {usual:,.0f}, as before", f"{size:,.0f}")


def _less_filled(name: str, usual: float, rate: float) -> Finding:
    return Finding(field_check(name), f"a fill rate of about {usual:.0%}, as before", f"{rate:.0%}")
