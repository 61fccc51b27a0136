"""What a job knows of one page, and when an answer that passed every check is still not that page."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from metered_fetch.policy.checks import Miss
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.sources import UNKNOWN

GOOD = "good"
EMPTY = "empty"
"""Good, but with nothing on it where something was expected, so it is looked at again, ever more rarely."""
FAILED = "failed"
GONE = "gone"

GONE_AFTER = 2
"""The runs that must find a listed page missing before its records go."""
LONGEST_REST = 8
"""The most runs between two tries of a page that is gone but still listed."""
DAY_ENDS_AFTER = 36 * 3600
"""From the start of a day in UTC to its end in the last time zone."""
A_FEW = 5
"""So many pages that change in one way at once are no coincidence."""

# A real page keeps its menus and scripts when it has nothing to show. What stands in for it does not.
_FULL_PAGE_BYTES = 8192
_SHELL_SHARE = 0.2


class Known(NamedTuple):
    """A row of the job's history, or what one run alone showed. Times are seconds since the epoch."""

    order: int
    url: str
    # Its last try.
    state: str = GOOD
    tried: float | None = None
    """The logical date of the last live run that asked for it."""
    lastmod: float | None = None
    # Its last good records, which no failure touches.
    published: float | None = None
    """The logical date of the run that holds them. Null once the page is known to be gone."""
    content: int | None = None
    bytes: int | None = None
    filled: list[str] | None = None
    changes: float = 0.0
    watched: float = 0.0
    changed_at: float | None = None
    changed_after: float | None = None
    changed_earlier: float | None = None
    clue: int = 0
    """These six are its `Habits`."""
    records: int = 0
    attempt_id: str | None = None
    """With `published`, leads to the stored page."""
    fetched: float | None = None
    asked_with: int | None = None
    """A digest of the request's options."""
    read_with: int | None = None
    """A digest of the job's fields."""
    validator: str | None = None
    """The header line that asks whether the stored page has changed."""
    downloaded: float | None = None
    """When the site last sent the page in full."""
    # What has gone wrong since.
    failed_since: float | None = None
    misses: int = 0
    """The runs that have found it missing. A 410 counts as enough by itself."""
    empty_looks: int = 0
    """The runs that have found it `EMPTY`."""
    due_run: int = 0
    """The number of the run in which a gone or empty page is tried again."""
    # Where it is listed.
    source: int = UNKNOWN
    left: float | None = None
    """The logical date of the run whose sources, read whole, no longer listed it."""


def lost_content(
    had: Collection[str], had_bytes: int, *, filled: Collection[str], size: int, records: int, is_json: bool
) -> Miss | None:
    """Fail a page that `had` these fields and has lost them. A list may run empty, so no items is no failure."""
    lost = [name for name in had if name not in filled]
    if not lost:
        return None
    if records and not filled:
        return Miss(Check.BLANK, "the values that the page had before", f"no {', '.join(lost)}")
    is_shell = not is_json and had_bytes >= _FULL_PAGE_BYTES and size < had_bytes * _SHELL_SHARE
    if is_shell and 2 * len(lost) >= len(had):
        actual = f"no {', '.join(lost)}, in {size:,} bytes where it had {had_bytes:,}"
        return Miss(Check.BLANK, "the values that the page had before", actual)
    return None


def crowded_content(count: int, lacking: Collection[str]) -> Miss:
    actual = f"{count:,} URLs with the same values, and no {', '.join(sorted(lacking))}"
    return Miss(Check.BLANK, "values of its own, not those of a challenge or error page", actual)
