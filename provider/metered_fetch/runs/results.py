"""All lanes' results together, with the checks that only the whole run can show."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.model import Job
from metered_fetch.policy.checks import crowded_body, crowded_landing, most_alike
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.reasons import Check
from metered_fetch.runs.replays import current_round
from metered_fetch.runs.run import Run, digest
from metered_fetch.store.files.documents import Parsed, Plan
from metered_fetch.store.files.folder import BATCH_ROWS, to_rows
from metered_fetch.store.files.tables import Planned, Result, read_planned

_SLIM = ["position", "check", "bytes", "content", "filled", "records", "landing", "body_hash"]


def parse_settings(job: Job) -> str:
    stated = job.model_dump(mode="json", include={"expect", "fields", "items", "parser", "hosts"})
    return digest(stated, job.extract.allow_hosts, job.fetch.workers)


def parsed_lanes(run: Run) -> list[Parsed] | None:
    """Return every lane's parsed output, or None if any was made with other settings or before a replay."""
    wanted = parse_settings(run.job), current_round(run.files)
    lanes = [Parsed.load(run.files, str(lane)) for lane in range(run.job.fetch.workers)]
    current = [lane for lane in lanes if lane is not None and (lane.settings, lane.round) == wanted]
    return current if len(current) == len(lanes) else None


class Results:
    def __init__(self, run: Run, parsed: list[Parsed]) -> None:
        self.accepted: list[Finding] = []
        self._run, self._parsed, self._plan = run, parsed, Plan.require(run.files)
        lanes = (run.files.folder.read_table(lane.results, _SLIM) for lane in parsed)
        self._table = pa.concat_tables(lanes).combine_chunks()
        self._landings = self._crowds("landing", Check.FINAL_URL)
        self._bodies = self._crowds("body_hash", Check.IDENTICAL_BODIES)

    @property
    def has_crowds(self) -> bool:
        """Many URLs land on one page or share one body, which the user may accept."""
        return bool(self._landings or self._bodies)

    def in_plan_order(self) -> Iterator[tuple[Planned, Result]]:
        """Yield every planned URL with its result, of which only the figures are filled in."""
        order = pc.sort_indices(self._table["position"])
        rows = (
            row
            for start in range(0, len(order), BATCH_ROWS)
            for row in to_rows(self._table.take(order[start : start + BATCH_ROWS]))
        )
        for planned, row in zip(
            read_planned(self._run.files, range(len(self._plan.shards))), rows, strict=True
        ):
            yield planned, self._judged(Result(url=planned.url, **dict(zip(_SLIM, row, strict=True))))

    def dead_letters(self) -> Iterator[Result]:
        crowded = pc.field("landing").isin(pa.array(self._landings, pa.string())) | pc.field(
            "body_hash"
        ).isin(pa.array(self._bodies, pa.int64()))
        for lane in self._parsed:
            for batch in self._run.files.folder.batches(lane.results):
                failed = pa.Table.from_batches([batch]).filter(pc.field("check").is_valid() | crowded)
                yield from (
                    self._judged(each)
                    for each in map(Result._make, to_rows(failed))
                    if each.check != Check.ROBOTS
                )

    def _crowds(self, column: str, check: Check) -> dict[object, int]:
        counts = pc.value_counts(self._table[column].drop_null())
        limit = most_alike(self._run.job.expect, self._plan.planned, self._plan.eligible)
        crowded = counts.filter(pc.greater(counts.field("counts"), limit))
        crowds = dict(
            zip(crowded.field("values").to_pylist(), crowded.field("counts").to_pylist(), strict=True)
        )
        if crowds and self._run.accepts(check):
            self.accepted.append(
                Finding(check, "a page of its own for each URL", "shared pages", sum(crowds.values()))
            )
            return {}
        return crowds

    def _judged(self, result: Result) -> Result:
        if result.landing in self._landings:
            miss = crowded_landing(self._landings[result.landing], result.landing)
        elif result.body_hash in self._bodies:
            miss = crowded_body(self._bodies[result.body_hash])
        else:
            return result
        return result._replace(check=miss.check, expected=miss.expected, actual=miss.actual, records=0)
