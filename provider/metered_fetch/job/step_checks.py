"""The columns that steps hand on, and what can be wrong between one step and another."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from metered_fetch.job.fields import FieldSpec, Items
from metered_fetch.job.model import Job
from metered_fetch.job.source import KeyPath, Mistake
from metered_fetch.job.spelling import did_you_mean
from metered_fetch.job.steps import LINK_NAMES, MOST_COMBINATIONS, Step
from metered_fetch.job.templates import DATE_NAMES, check_template, names_in, row_names_in

FileColumns = Mapping[int, Sequence[str]]
"""The headers of each step's `for_each.file`, by the step's index."""

_NAMES = (*DATE_NAMES, "macros", "conn", "row", "cursor", "page")


def step_fields(job: Job) -> Iterator[tuple[KeyPath, str, FieldSpec]]:
    """Yield every step's fields, with their key paths and names."""
    for index, step in enumerate(job.discover.steps):
        for name, spec in step.fields.items():
            yield ("discover", "steps", index, "fields", name), name, spec


def kept_columns(job: Job, files: FileColumns) -> Iterator[tuple[KeyPath, str, FieldSpec]]:
    """Yield the values of a row that become columns of the records."""
    for index, step in enumerate(job.discover.steps):
        path = ("discover", "steps", index)
        for name in files.get(index, ()):
            if name not in LINK_NAMES:
                yield (*path, "for_each", "file"), name, FieldSpec()
        for name, values in step.listed.items():
            if values.keep and name not in LINK_NAMES:
                yield (*path, "for_each", name), name, FieldSpec.model_construct(type=values.type)
        for name, spec in step.fields.items():
            if spec.keep and not step.secret and name not in LINK_NAMES:
                yield (*path, "fields", name), name, spec


def step_mistakes(job: Job, files: FileColumns | None = None) -> Iterator[Mistake]:
    """Without `files`, which only `check` and a run read, any name may be one of a file's."""
    steps = job.discover.steps
    known: list[str] = []
    is_open = False
    secret = {"conn", *(name for step in steps if step.secret for name in step.fields)}
    for index, step in enumerate(steps):
        path, is_last = ("discover", "steps", index), index == len(steps) - 1
        is_open = is_open or (files is None and step.file is not None)
        yield from _taken([*(files or {}).get(index, ()), *step.listed], known, (*path, "for_each"))
        in_templates = list(_template_mistakes(step, path, None if is_open else known, secret))
        yield from in_templates or _paging_mistakes(step, path, has_items=bool(step.items or is_last))
        yield from _taken(LINK_NAMES if step.reads_sitemaps else list(step.fields), known, (*path, "fields"))
        if math.prod(values.count for values in step.listed.values()) > MOST_COMBINATIONS:
            yield Mistake((*path, "for_each"), f"this gives over {MOST_COMBINATIONS:,} combinations")
        for name, spec in step.fields.items():
            if not spec.selectors:
                yield Mistake((*path, "fields", name), "give a selector, such as css or json")
            if name == "lastmod" and (spec.type not in ("date", "datetime") or spec.all):
                yield Mistake((*path, "fields", name), "a row's lastmod needs type: datetime or date")
        yield from _filter_mistakes(step, *((job.items, ()) if is_last else (step.items, path)))
        if is_last:
            yield from _last_step_mistakes(job, step, path)
        elif step.items and not step.fields:
            yield Mistake((*path, "items"), "this needs `fields` to read from each item")


def _taken(names: Sequence[str], known: list[str], path: KeyPath) -> Iterator[Mistake]:
    for name in names:
        if name in known and name not in LINK_NAMES:
            yield Mistake((*path, name), "the row already has this name; use another", about_key=True)
        known.append(name)


def _template_mistakes(
    step: Step, path: KeyPath, known: list[str] | None, secret: set[str]
) -> Iterator[Mistake]:
    for where, text in step.templates():
        try:
            check_template(text, _NAMES)
        except ValueError as error:
            yield Mistake((*path, *where), str(error))
            continue
        for name in sorted(row_names_in(text).difference(known)) if known is not None else ():
            has = f"; it has {', '.join(dict.fromkeys(known))}" if known else "; no earlier step gives any"
            yield Mistake((*path, *where), f"the row has no {name!r}{did_you_mean(name, known or ()) or has}")
        if where == ("url",) and secret.intersection(
            re.findall(r"\w+", " ".join(re.findall(r"\{.*?\}", host_in(text))))
        ):
            yield Mistake((*path, "url"), "a secret cannot be the host; write it out")


def host_in(url: str) -> str:
    """Return the part of a URL's template that gives the host."""
    return re.match(r"(?:\w+://)?(?:\{[{%].*?[}%]\}|[^/?])*", url, re.DOTALL)[0]  # type: ignore[index]


def _paging_mistakes(step: Step, path: KeyPath, *, has_items: bool) -> Iterator[Mistake]:
    used = {name: where for where, text in step.templates() for name in names_in(text)}
    paginate = step.paginate
    has_cursor = bool(paginate and paginate.cursor)
    counts = bool(paginate and paginate.first_page is not None)
    for name, key, is_given in (("cursor", "cursor", has_cursor), ("page", "first_page", counts)):
        if name in used and not is_given:
            yield Mistake((*path, *used[name]), f"`{name}` needs paginate.{key}")
    if paginate is None:
        return
    if counts and "page" not in used:
        yield Mistake(
            (*path, "paginate", "first_page"), "the request must use {{ page }}, or each page is the first"
        )
    elif has_cursor and not counts and "cursor" not in used:
        yield Mistake(
            (*path, "paginate", "cursor"), "the request must use {{ cursor }}, or each page is the first"
        )
    if not has_items and (paginate.total or not (paginate.next or has_cursor)):
        yield Mistake((*path, "paginate"), "this counts items, so the step needs `items`")


def _filter_mistakes(step: Step, items: Items | None, path: KeyPath) -> Iterator[Mistake]:
    paginate = step.paginate
    ends_when_empty = paginate and not (paginate.next or paginate.cursor or paginate.total)
    if ends_when_empty and items and "[?" in (items.jmespath or ""):
        message = "a page that this filter empties would end the list; select every item, and give a field a `where`"
        yield Mistake((*path, "items", "json"), message)


def _last_step_mistakes(job: Job, step: Step, path: KeyPath) -> Iterator[Mistake]:
    if step.reads_sitemaps:
        yield Mistake(path, 'the last step fetches the pages; add one such as url: "{{ row.url }}"')
    for key in ("items", "fields"):
        if getattr(step, key):
            yield Mistake(
                (*path, key), f"the job's own `{key}` read the last step; move this to the top level"
            )
    if step.secret:
        yield Mistake((*path, "secret"), "the last step's replies are stored, so it cannot be secret")
    paginate = step.paginate
    if paginate and not job.items and (paginate.total or not (paginate.next or paginate.cursor)):
        yield Mistake((*path, "paginate"), "this counts items, so the job needs `items`")


def value_types(job: Job) -> dict[str, str]:
    """Return the type of each name that a row may hold. A file's values are text, and are not among them."""
    types: dict[str, str] = {name: spec.type for _, name, spec in step_fields(job)}
    return types | {name: values.type for step in job.discover.steps for name, values in step.listed.items()}
