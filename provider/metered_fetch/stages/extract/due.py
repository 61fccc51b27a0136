"""Which eligible URLs a run leaves out, given what is known of each."""

from __future__ import annotations

import math
from array import array

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.values import DAY
from metered_fetch.policy import selection
from metered_fetch.policy.adaptive import Ranking
from metered_fetch.policy.page_habits import Habits, Page
from metered_fetch.policy.pages import DAY_ENDS_AFTER, FAILED, GOOD
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.reasons import LeftOut
from metered_fetch.runs.columns import count_true, holds, project, was
from metered_fetch.runs.history import History
from metered_fetch.runs.run import Run
from metered_fetch.store.files.folder import to_rows

NO_REASON = pc.scalar(pa.scalar(None, pa.string()))
# Its records are those of other request options, such as another region's.
WAS_ASKED_OTHERWISE = holds(was("asked_with") != pc.field("asked_with"))


def outside_the_date(run: Run) -> pc.Expression:
    """Return why a past run does not fetch each URL, or null."""
    lastmod = pc.field("lastmod")
    in_window = (lastmod > run.window_start.timestamp()) & (lastmod <= run.logical_date.timestamp())
    by_lastmod = pc.if_else(in_window, NO_REASON, str(LeftOut.OUTSIDE_WINDOW))
    return pc.if_else(
        pc.field("dated"), NO_REASON, pc.if_else(lastmod.is_null(), str(LeftOut.NO_DATE), by_lastmod)
    )


class Due:
    """Judges the URLs of a live run, each beside its row of the history."""

    def __init__(self, run: Run, history: History) -> None:
        self._extract, overview = run.extract, history.overview
        self._now, self._since = run.logical_date.timestamp(), run.window_start.timestamp()
        self._interval = run.schedule.interval(run.logical_date)
        self._last_run = overview.latest if 0 < overview.latest < self._now else self._since
        self._ranking, self._waits = Ranking(now=self._now, interval=self._interval), array("d")
        self._is_owed = (
            holds(was("state") == FAILED)
            | holds((was("state") != GOOD) & (was("due_run") <= overview.runs + 1))
            | WAS_ASKED_OTHERWISE & holds(was("state") == GOOD)
        )
        self._is_aged = _is_aged(run)
        self.aged = self.without_lastmod = 0

    def why_not(self, pages: pa.Table) -> pa.ChunkedArray:
        """Return why each page is not fetched, or null."""
        reason = NO_REASON
        if self._extract.select == "changed":
            reason = pc.if_else(self._is_owed | _may_have_changed(), reason, str(LeftOut.UNCHANGED))
        if self._extract.tiers:
            pages = pages.append_column("has_turn", self._turns(pages))
            reason = pc.if_else(self._is_owed | pc.field("has_turn"), reason, str(LeftOut.NOT_DUE))
        is_unknown = pc.field("lastmod").is_null() & ~pc.field("dated") & (self._extract.select == "changed")
        columns = {
            "reason": pc.if_else(self._is_aged, NO_REASON, reason),
            "aged": self._is_aged & reason.is_valid(),
            "without_lastmod": is_unknown,
        }
        judged = project(pages, columns)
        self.aged += count_true(judged["aged"])
        self.without_lastmod += count_true(judged["without_lastmod"])
        return judged["reason"]

    def weigh(self, pages: pa.Table) -> None:
        """Take note of pages that compete for the run's limit."""
        if self._extract.select == "all" and not self._extract.tiers:
            self._waits.extend(
                [0.0] * len(pages)
            )  # The same sample in every run, so that runs can be compared.
            return
        tried = pc.if_else(
            WAS_ASKED_OTHERWISE & (was("state") == GOOD), pa.scalar(None, pa.float64()), was("tried")
        )
        if self._extract.select != "adaptive":
            times = project(pages, {"tried": tried})["tried"].to_pylist()
            self._waits.extend(math.inf if each is None else self._now - each for each in times)
            return
        columns = {"url": pc.field("url"), "listed": pc.field("lastmod"), "tried": tried}
        columns |= {name: was(name) for name in ("published", "lastmod", *Habits._fields)}
        for url, listed, at, published, lastmod, *habits in to_rows(project(pages, columns)):
            self._ranking.add(
                url, listed, None if at is None else Page(at, published, lastmod, Habits._make(habits))
            )

    def worths(self, turn: float) -> array[float]:
        """Return what fetching each page that was weighed is worth. A round-robin would need `turn` runs."""
        return array("d", self._ranking.worths(turn)) if self._extract.select == "adaptive" else self._waits

    def _turns(self, pages: pa.Table) -> pa.Array:
        def has_turn(order: int, url: str, tried: float | None) -> bool:
            tier = next(
                (each for each in self._extract.tiers if each.match is None or url_matcher(each.match)(url)),
                None,
            )
            if tier is None:
                return True
            # A run by hand may have a window of minutes, and still owes the new URLs of the hot set.
            window = max(self._now - self._since, self._interval if tried is None else 0)
            last = self._last_run if tried is None else tried
            return selection.is_due(order, tier.every, last=last, now=self._now, window=window)

        return pa.array(
            [has_turn(*row) for row in to_rows(pages.select(["order", "url", "was_tried"]))], pa.bool_()
        )


def _is_aged(run: Run) -> pc.Expression:
    """Pick the pages that would pass `max_age` if they waited for the next run."""
    if (max_age := run.extract.max_age) is None:
        return pc.scalar(False)
    is_aged = was("tried") <= run.logical_date.timestamp() - max_age
    if run.schedule.is_timed:
        is_aged |= was("tried") < run.schedule.next(run.logical_date).timestamp() - max_age
    return holds(is_aged)


def _may_have_changed() -> pc.Expression:
    """Compare with the page's own last lastmod: a watermark would miss one that arrives backdated."""
    lastmod, seen = pc.field("lastmod"), pc.max_element_wise(was("fetched"), was("tried"))
    # A lastmod that names only a day stays as it is through any further edit on that day.
    is_a_day = pc.floor(lastmod / DAY) * DAY == lastmod
    day_was_open = (
        is_a_day & (seen > lastmod - DAY) & (seen < lastmod + DAY_ENDS_AFTER) & (was("state") == GOOD)
    )
    return pc.field("dated") | ~holds(lastmod == was("lastmod")) | holds(day_was_open)
