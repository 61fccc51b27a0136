"""All lanes' results together, with the checks that only the whole run, or the job's history, can show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.model import Job
from metered_fetch.parsing.columns import field_columns
from metered_fetch.policy.checks import Miss, crowded_body, crowded_landing, most_alike
from metered_fetch.policy.drift import ALWAYS
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.pages import A_FEW, crowded_content, lost_content
from metered_fetch.policy.reasons import Check, field_check
from metered_fetch.runs.columns import PART_ROWS, aligned, beside, count_true, rows_besides
from metered_fetch.runs.earlier_pages import COLUMNS, EarlierPages
from metered_fetch.runs.history import History
from metered_fetch.runs.replays import current_round
from metered_fetch.runs.run import Run, digest
from metered_fetch.runs.shown import read_shown
from metered_fetch.store.files.documents import Parsed, Plan
from metered_fetch.store.files.folder import to_rows
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.rows import decode
from metered_fetch.store.files.spill import Spill, joined
from metered_fetch.store.files.tables import KNOWN, PLANNED, RESULT, Planned, Result, shard_name

_SLIM = [
    "position", "check", "attempts", "attempt_id", "status", "content_type", "fetched_at", "bytes", "content",
    "filled", "records", "landing", "body_hash", "validator", "not_modified",
]  # fmt: skip
_ALIKE = ["position", "landing", "body_hash"]
_OF_THE_PLAN = ["position", "order", "url", "lastmod", "failed_before", "source", "stored"]


def parse_settings(job: Job) -> str:
    stated = job.model_dump(mode="json", include={"expect", "fields", "items", "parser", "hosts"})
    later = job.model_dump(
        mode="json", include={"discover": {"steps"}, "key": True, "auto": True}, exclude_defaults=True
    )
    return digest(stated, job.extract.allow_hosts, job.fetch.workers, *filter(None, later.values()))


def parsed_lanes(job: Job, files: RunFiles) -> list[Parsed] | None:
    """Return every lane's parsed output, or None if any was made with other settings or before a replay."""
    wanted = parse_settings(job), current_round(files)
    lanes = [Parsed.load(files, str(lane)) for lane in range(job.fetch.workers)]
    current = [lane for lane in lanes if lane is not None and (lane.settings, lane.round) == wanted]
    return current if len(current) == len(lanes) else None


class Results:
    def __init__(self, run: Run, parsed: list[Parsed]) -> None:
        self.accepted: list[Finding] = []
        self.history = History(run.job_files, run.job)
        self._run, self._parsed, self._plan = run, parsed, Plan.require(run.files)
        self._fields = list(field_columns(run.job))
        self._lacks_some = pc.field("check").is_null() & (
            pc.list_value_length(pc.field("filled")) < len(self._fields)
        )
        self._by_shard, self._lacks_fields = Spill(), False
        alike = [RESULT.empty_table().select(_ALIKE)]
        for part in joined(self._results(), PART_ROWS):
            self._set_aside(part)
            alike.append(part.select(_ALIKE).combine_chunks())
        self._alike = pa.concat_tables(alike)
        self._misses: dict[int, Miss] = {}
        """What the pages that passed by themselves fail on, by position."""
        self._find_crowds("landing", Check.FINAL_URL)
        self._find_crowds("body_hash", Check.IDENTICAL_BODIES)
        # A page of another date may well lack what today's has.
        if run.files.is_published or not (self._plan.past and run.carries_date):
            self._find_blanks()

    @property
    def can_be_accepted(self) -> bool:
        """Some pages fail only by the company that they keep or by their past, which the user may overrule."""
        return bool(self._misses)

    @cached_property
    def earlier(self) -> EarlierPages:
        """It reads the whole history, which a list of dead letters seldom needs."""
        return EarlierPages(self._run, self._plan, self.history)

    def pages(self) -> Iterator[pa.Table]:
        """Yield every planned URL in the history's order, with its figures and, under `was`, its earlier ones.

        Where the run has been published before, those are its own.
        """
        positions = pa.array(self._misses, pa.int64())
        checks = pa.array([str(miss.check) for miss in self._misses.values()], pa.string())
        for known, pages in aligned(self._before(), self._shards(), PLANNED):
            if len(pages):
                check = pc.coalesce(checks.take(pc.index_in(pages["position"], positions)), pages["check"])
                yield beside(pages.drop_columns("check").append_column("check", check), known)

    def dead_letters(self) -> Iterator[Result]:
        failed = pc.field("check").is_valid() | pc.field("position").isin(pa.array(self._misses, pa.int64()))
        for lane in self._parsed:
            for batch in self._run.files.folder.row_batches(lane.results, Result):
                for result in decode(pa.table(batch).filter(failed), Result):
                    if miss := self._misses.get(result.position):
                        yield result._replace(
                            check=miss.check, expected=miss.expected, actual=miss.actual, records=0
                        )
                    elif result.check != Check.ROBOTS:
                        yield result

    def _results(self) -> Iterator[pa.Table]:
        for lane in self._parsed:
            yield from map(pa.table, self._run.files.folder.row_batches(lane.results, Result, _SLIM))

    def _set_aside(self, results: pa.Table) -> None:
        """Results come in the order that their pages were stored, and may be too many for memory."""
        self._lacks_fields |= bool(len(results.select(["check", "filled"]).filter(self._lacks_some)))
        positions = results["position"]
        for shard, span in enumerate(self._plan.positions(lane=0, lanes=1)):
            is_own = pc.and_(pc.greater_equal(positions, span.start), pc.less(positions, span.stop))
            if count_true(is_own):
                self._by_shard.add(results.filter(is_own), shard)

    def _shards(self) -> Iterator[pa.Table]:
        """Yield the planned URLs, each beside its result."""
        for shard in (shard for shard, size in enumerate(self._plan.shards) if size):
            planned = self._run.files.folder.row_table(shard_name(shard), Planned, _OF_THE_PLAN)
            results = (
                pa.concat_tables(self._by_shard.tables(shard)).sort_by("position").drop_columns("position")
            )
            yield pa.table([*planned.columns, *results.columns], [*_OF_THE_PLAN, *results.column_names])

    def _before(self) -> Iterator[pa.Table]:
        if not self._run.files.is_published:
            yield from self.earlier.planned()
            return
        others = () if self._plan.past and self._run.carries_date else self.earlier.planned()
        for known, own in aligned(others, read_shown(self._run.files, self._run.job), KNOWN):
            own = own.filter(pc.field("published").is_valid()).select(COLUMNS)
            yield pa.concat_tables([rows_besides(own, known.select(COLUMNS)), own]).sort_by("order")

    def _find_crowds(self, column: str, check: Check) -> None:
        limit = most_alike(self._run.job.expect, self._plan.planned, self._plan.eligible)
        # Sorting takes far less memory than counting every value. One that is too common recurs `limit` rows on.
        values = self._alike[column].drop_null().sort()
        common = values[limit:].filter(pc.equal(values[limit:], values[: max(len(values) - limit, 0)]))
        crowded = pc.value_counts(values.filter(pc.is_in(values, common)))
        crowds = {
            value: crowded_landing(count, value) if check is Check.FINAL_URL else crowded_body(count)
            for value, count in zip(*(each.to_pylist() for each in crowded.flatten()), strict=True)
        }
        rows = self._alike.select(["position", column]).filter(pc.field(column).isin(crowded.field("values")))
        misses = {position: crowds[value] for position, value in to_rows(rows)}
        self._fail(misses, Finding(check, "a page of its own for each URL", "shared pages", len(misses)))

    def _find_blanks(self) -> None:
        if not self._lacks_fields:
            return
        fields, levels = self._fields, self.history.overview.levels.reached
        always = {name for name in fields if levels.get(field_check(name), 0) >= ALWAYS}
        columns = [
            "position",
            "content",
            "filled",
            "bytes",
            "records",
            "content_type",
            "was_filled",
            "was_bytes",
        ]
        has_changed = pc.field("was_content").is_null() | (pc.field("was_content") != pc.field("content"))
        misses: dict[int, Miss] = {}
        alike: dict[tuple[int, frozenset[str]], list[int]] = defaultdict(list)
        for pages in self.pages():
            rows = to_rows(pages.filter(self._lacks_some & has_changed).select(columns))
            for position, content, filled, size, records, kind, had, had_bytes in rows:
                kept = [name for name in had or () if name in fields]
                is_json = "json" in (kind or "")
                if miss := lost_content(
                    kept, had_bytes or 0, filled=filled, size=size or 0, records=records, is_json=is_json
                ):
                    misses[position] = miss
                elif filled and (
                    lacking := frozenset(always.intersection(always if had is None else had)) - set(filled)
                ):
                    alike[content, lacking].append(position)
        for (_, lacking), positions in alike.items():
            if len(positions) > (self._run.job.expect.max_same or A_FEW - 1):
                misses |= dict.fromkeys(positions, crowded_content(len(positions), lacking))
        self._fail(
            misses, Finding(Check.BLANK, "the values that each page had", "pages without them", len(misses))
        )

    def _fail(self, misses: dict[int, Miss], finding: Finding) -> None:
        if misses and self._run.accepts(finding.check):
            self.accepted.append(finding)
        else:
            self._misses = misses | self._misses
