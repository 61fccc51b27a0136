"""How a published run changes what is known of each page. These are the only rules that do."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.page_habits import Habits, Page, observe
from metered_fetch.policy.pages import EMPTY, FAILED, GONE, GONE_AFTER, LONGEST_REST, Known
from metered_fetch.policy.sources import UNKNOWN
from metered_fetch.policy.validators import modified_at
from metered_fetch.runs.columns import beside, holds, places_in, project, rows_for, was, with_rows
from metered_fetch.runs.view.entries import replaced
from metered_fetch.store.files.folder import to_rows

RECORD = (
    "published",
    "content",
    "bytes",
    "filled",
    "records",
    "attempt_id",
    "fetched",
    "asked_with",
    "read_with",
    "validator",
    "downloaded",
)
"""The columns that describe a page's last good records."""

OF_THE_CENSUS = [
    "order", "url", "state", "tried", "published", "bytes", "filled", "records", "misses", "empty_looks",
    "source", "left",
]  # fmt: skip
"""The columns that tell which pages are current and what they hold. Their rules ask about no others."""

_NO_TIME = pc.scalar(pa.scalar(None, pa.float64()))


@dataclass(frozen=True)
class Occasion:
    """What the rules need to know of the run that is being published."""

    number: int = 0
    """How many live runs the job has published, with this one."""
    interval: float = 1.0
    horizon: float = math.inf
    """What is dated after this was given a false date, and does not count as newer."""
    expects_values: bool = False
    """Nearly all of the job's pages have values."""


def learn(known: pa.Table, shown: pa.Table, occasion: Occasion) -> pa.Table:
    """Return a part of the history with what a run showed of the same URLs. Doing so twice changes nothing.

    A shown row with no `tried` (a past run's, or a stored page read again) gives records and nothing else.
    """
    if not len(shown):
        return known
    is_shown = places_in(known, shown).is_valid()
    now, pages = pc.field, beside(shown, known.filter(is_shown))
    moment, misses_before = (
        pc.coalesce(now("tried"), now("published")),
        pc.coalesce(was("misses"), pc.scalar(0)),
    )

    def is_newer(name: str) -> pc.Expression:
        return holds((was(name) > moment) & (was(name) <= occasion.horizon))

    is_good, is_gone = now("published").is_valid(), now("state") == GONE
    is_try = now("tried").is_valid() & ~is_newer("tried")
    is_repeat = holds(was("tried") == moment)
    gives_records = is_good & ~is_newer("published") & ~(is_newer("tried") & (misses_before >= GONE_AFTER))

    more_misses = pc.if_else(is_repeat & holds(was("state") == GONE), 0, now("misses"))
    misses = pc.if_else(is_good, 0, misses_before + more_misses)
    looks_before = pc.coalesce(was("empty_looks"), pc.scalar(0))
    is_first_look = was("tried").is_null() | was("published").is_null()
    is_in_doubt = holds(is_good & (pc.list_value_length(now("filled")) == 0)) & (
        holds(pc.list_value_length(was("filled")) > 0)
        | (is_first_look & occasion.expects_values)
        | (looks_before > 0)
    )
    looks = pc.if_else(is_repeat & (looks_before > 0), looks_before, looks_before + 1)
    wait = pc.if_else(is_gone, pc.min_element_wise(_doubled(misses - 3), LONGEST_REST), _doubled(looks - 1))
    tried = {
        "state": pc.if_else(is_in_doubt, EMPTY, now("state")),
        "tried": now("tried"),
        "lastmod": pc.if_else(now("state") == FAILED, was("lastmod"), now("lastmod")),
        "failed_since": pc.if_else(is_good, _NO_TIME, pc.coalesce(was("failed_since"), moment)),
        "misses": misses,
        "empty_looks": pc.if_else(is_in_doubt, looks, pc.if_else(is_good, 0, looks_before)),
        "due_run": wait + occasion.number,
        "left": pc.if_else(is_newer("left"), was("left"), _NO_TIME),
    }
    columns = {
        "order": now("order"),
        "url": now("url"),
        **{name: pc.if_else(is_try, value, was(name)) for name, value in tried.items()},
        **{name: pc.if_else(gives_records, now(name), was(name)) for name in RECORD},
        "source": pc.if_else(holds(was("source") != UNKNOWN), was("source"), now("source")),
        **{name: was(name) for name in Habits._fields},
    }
    # A 304 gives records without a download.
    columns["downloaded"] = pc.coalesce(columns["downloaded"], was("downloaded"))
    columns["published"] = pc.if_else(
        is_try & is_gone & (misses >= GONE_AFTER), _NO_TIME, columns["published"]
    )
    for name, default in Known._field_defaults.items():
        if default is not None:
            columns[name] = pc.coalesce(columns[name], pc.scalar(default))
    is_first_dated = was("published").is_null() & (now("lastmod").is_valid() | now("validator").is_valid())
    shows_habits = is_try & is_good & (holds(was("published") < moment) | is_first_dated)
    if known.column_names == OF_THE_CENSUS:
        learnt = project(pages, {name: columns[name] for name in OF_THE_CENSUS})
    else:
        learnt = project(pages, columns | {"shows_habits": shows_habits})
        learnt = _with_habits(learnt, pages, occasion.interval)
    # A past run's failure is no news of a page that the job has never had.
    learnt = learnt.filter(now("tried").is_valid() | now("published").is_valid())
    return with_rows(known, is_shown, learnt.select(known.column_names).cast(known.schema))


def _doubled(times: pc.Expression) -> pc.Expression:
    return pc.shift_left(pc.scalar(1), pc.min_element_wise(pc.max_element_wise(times, 0), 30))


def _with_habits(learnt: pa.Table, pages: pa.Table, interval: float) -> pa.Table:
    mask = learnt["shows_habits"].combine_chunks()
    before = [f"was_{name}" for name in ("content", "published", "lastmod", *Habits._fields)]
    seen = pages.select(["tried", "content", "lastmod", "validator", *before]).filter(mask)
    habits = [
        observe(
            None if then is None else Page(then, then, old_lastmod, Habits._make(old_habits)),
            changed=content != old_content,
            lastmod=lastmod,
            modified=modified_at(validator),
            now=now,
            interval=interval,
        )
        for now, content, lastmod, validator, old_content, then, old_lastmod, *old_habits in to_rows(seen)
    ]
    for name, values in zip(Habits._fields, zip(*habits, strict=True), strict=False):
        column = learnt[name].combine_chunks()
        column = pc.replace_with_mask(column, mask, pa.array(values, column.type))
        learnt = learnt.set_column(learnt.column_names.index(name), name, column)
    return learnt


def relist(known: pa.Table, moves: pa.Table, moment: float) -> pa.Table:
    """Note the pages that have left their sources, come back, or moved to another."""
    if not len(moves):
        return known
    index = pc.index_in(known["order"], moves["order"])
    source = moves["source"].take(index)
    left = pc.if_else(pc.is_null(source), moment, pa.scalar(None, pa.float64()))
    return replaced(
        known,
        source=pc.coalesce(source, known["source"]),
        left=pc.if_else(pc.is_valid(index), left, known["left"]),
    )


def take_back(known: pa.Table, withdrawn: pa.Table, earlier: pa.Table, moment: float) -> pa.Table:
    """Give the pages whose records a run no longer holds, now that it has been read again, their earlier ones."""
    mask = pc.and_(
        pc.is_in(known["url"], withdrawn["url"]), pc.equal(known["published"], moment).fill_null(False)
    )
    if not pc.any(mask).as_py():
        return known
    before = rows_for(known, earlier)
    names = set(RECORD).intersection(known.column_names)
    known = replaced(known, **{name: pc.if_else(mask, before[name], known[name]) for name in names})
    return replaced(known, records=known["records"].fill_null(0))
