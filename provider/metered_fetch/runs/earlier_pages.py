"""What verify needs of the history, read in one pass: the pages that the run planned, and a census of the rest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.parsing.columns import field_columns
from metered_fetch.policy.drift import Profile
from metered_fetch.runs.census import Census
from metered_fetch.runs.columns import Batch, aligned
from metered_fetch.runs.history import History, of_the_site
from metered_fetch.runs.learning import OF_THE_CENSUS
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Plan
from metered_fetch.store.files.spill import Spill
from metered_fetch.store.files.tables import PLANNED, Planned, shard_name

COLUMNS = [*OF_THE_CENSUS, "lastmod", "content"]
_COUNTED = ["published", "left", "source", "bytes", "filled", "records"]


class EarlierPages:
    def __init__(self, run: Run, plan: Plan, history: History) -> None:
        self._run, self._plan, self._history = run, plan, history
        self._planned, self._census = Spill(), Census(field_columns(run.job))
        self._count(history.relisted(run, plan, self._unplanned()))

    def planned(self) -> Iterator[pa.Table]:
        """Yield the history's rows of the planned URLs, with `COLUMNS`."""
        return self._planned.tables()

    def site(self, shown: Iterable[Batch]) -> Profile | None:
        """Measure the current view as the run would leave it, if the run speaks for the site. Call it only once."""
        if not self._history.is_newest(self._run, self._plan):
            return None
        self._count(self._history.after(self._run, self._plan, self.planned(), shown, OF_THE_CENSUS))
        return self._census.profile()

    def _unplanned(self) -> Iterator[pa.Table]:
        shards = map(shard_name, range(len(self._plan.shards)))
        orders = (self._run.files.folder.row_table(name, Planned, ["order"]) for name in shards)
        for known, planned in aligned(self._history.pages(COLUMNS), orders, PLANNED):
            is_planned = pc.is_in(known["order"], planned["order"])
            self._planned.add(known.filter(is_planned))
            yield known.select(["order", *_COUNTED]).filter(pc.invert(is_planned))

    def _count(self, parts: Iterable[Batch]) -> None:
        for pages in parts:
            self._census.add(pa.table(pages).select(_COUNTED).filter(of_the_site(self._run)))
