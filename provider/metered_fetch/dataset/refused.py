"""Sets some records of a refused run beside those that they would replace. What is held does not grow with the run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, count, takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.dataset.lookup import Name, Row, latest_rows, rows_in
from metered_fetch.dataset.versions import Version
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.reasons import Check, field_check
from metered_fetch.runs.history import History
from metered_fetch.runs.shown import read_shown
from metered_fetch.store.files.documents import Parsed
from metered_fetch.store.files.layout import RunFiles, stamp_at
from metered_fetch.store.files.tables import Result

PAGES = 10
# Pages are fetched in a shuffled order, so the first are a fair sample.
_LOOKED_AT = 5000
_FIGURES = ["url", "filled", "records", "bytes", "content"]


class ComparedPage(NamedTuple):
    url: str
    version: Version
    was: Row | None
    """Its figures as last published, or None for a new page."""
    now: Row


def compare(files: RunFiles, findings: Collection[Finding]) -> list[ComparedPage]:
    """Return the pages that show the findings best."""
    lanes = _lanes(files)
    pages = {
        row["url"]: row
        for row in _good_pages(files, lanes, [url for each in findings for url in each.examples])
    }
    known, checks = _known(files, pages), {each.check for each in findings}
    urls = sorted(pages, key=lambda url: _telling(known.get(url), pages[url], checks), reverse=True)[:PAGES]
    by_run: dict[str, list[Name]] = defaultdict(list)
    for url in filter(known.get, urls):
        by_run[stamp_at(known[url]["published"])].append(Name(url=url))
    before: dict[Name, list[Row]] = {}
    after: dict[Name, list[Row]] = {}
    for stamp, names in by_run.items():
        before |= latest_rows(files.job, [stamp], (), names)
    for lane in lanes:
        after |= rows_in(files.folder.parquet(lane.records), (), {Name(url=url) for url in urls})
    return [
        ComparedPage(
            url,
            Version(*(side.get(Name(url=url), ()) for side in (before, after))),
            known.get(url),
            pages[url],
        )
        for url in urls
    ]


def _lanes(files: RunFiles) -> list[Parsed]:
    """Files may be left from when the job had more workers."""
    lanes = list(filter(None, takewhile(bool, (Parsed.load(files, str(lane)) for lane in count()))))
    return [each for each in lanes if (each.settings, each.round) == (lanes[0].settings, lanes[0].round)]


def _good_pages(files: RunFiles, lanes: list[Parsed], examples: list[str]) -> Iterator[Row]:
    room = _LOOKED_AT
    for lane in lanes:
        for batch in files.folder.row_batches(lane.results, Result, [*_FIGURES, "check"]):
            good = batch.filter(batch["check"].is_null())
            yield from good.filter(pc.is_in(good["url"], pa.array(examples, pa.string()))).to_pylist()
            yield from good[:room].to_pylist()
            room = max(room - len(good), 0)


def _known(files: RunFiles, urls: Collection[str]) -> dict[str, Row]:
    is_wanted = pc.field("published").is_valid() & pc.field("url").isin(pa.array(urls, pa.string()))
    columns = [*_FIGURES, "published"]
    # A run that is read again is compared with its own records.
    pages = read_shown(files) if files.is_published else History(files.job).pages(columns)
    found = (pa.table(batch).filter(is_wanted).select(columns).to_pylist() for batch in pages if urls)
    return {row["url"]: row for row in chain.from_iterable(found)}


def _telling(was: Row | None, now: Row, checks: Collection[str]) -> tuple[bool, ...]:
    if was is None:
        return ()
    lost = set(was["filled"] or ()) - set(now["filled"] or ())
    has_fewer, has_shrunk = now["records"] < was["records"], now["bytes"] < (was["bytes"] or 0) * 0.9
    shows_a_finding = (
        any(field_check(name) in checks for name in lost)
        or (bool(lost) and Check.BLANK in checks)
        or (has_fewer and Check.RECORD_COUNT in checks)
        or (has_shrunk and Check.BYTES in checks)
    )
    return shows_a_finding, bool(lost) or has_fewer, now["content"] != was["content"]
