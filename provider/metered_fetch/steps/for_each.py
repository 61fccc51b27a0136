"""A step's `for_each`: the user's own values, from the job or from a file."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO

from metered_fetch.job.model import Job
from metered_fetch.job.step_checks import host_in
from metered_fetch.job.step_templates import NullValue, RowView, as_json, url_template
from metered_fetch.job.steps import Step, Values
from metered_fetch.job.templates import row_names_in
from metered_fetch.policy.urls import normalise, origin_of
from metered_fetch.sources.value_file import ValueFile
from metered_fetch.store.files.folder import Folder


def copy_files(job: Job, open_file: Callable[[str], BinaryIO], folder: Folder) -> dict[int, list[str]]:
    """Keep each `for_each.file` with the run, as a replay needs the same rows. Return their headers, by step."""
    headers = {}
    for index, step in enumerate(job.discover.steps):
        if step.file is not None:
            with open_file(step.file) as stream, folder.writing(_copy_name(index)) as draft:
                draft.write_bytes(stream.read())
                headers[index] = ValueFile(stream, step.file).names
    return headers


def combinations(step: Step, index: int, folder: Folder) -> Iterator[dict[str, object]]:
    listed = list(step.listed.items())
    if step.file is None:
        yield from _product({}, listed)
    elif folder.exists(_copy_name(index)):
        for line in ValueFile(io.BytesIO(folder.read_bytes(_copy_name(index))), step.file).rows():
            yield from _product(dict(line), listed)


def named_origins(
    job: Job, variables: Mapping[str, object], folder: Folder, headers: Mapping[int, list[str]]
) -> set[str]:
    """Return the origins that the steps write out, or make from the user's own values."""
    origins: set[str] = set()
    steps = job.discover.steps
    own_in: dict[str, int] = {}
    for index, step in enumerate(steps):
        own_in |= dict.fromkeys([*step.listed, *headers.get(index, ())], index)
        template = host_in(step.url or "") if "{%" not in host_in(step.url or "") else step.url or ""
        if template and (names := row_names_in(template)) <= own_in.keys():
            choices = [
                {
                    tuple(each for each in values.items() if each[0] in names)
                    for values in combinations(steps[at], at, folder)
                }
                for at in {own_in[name] for name in names}
            ]
            for parts in itertools.product(*choices):
                row = RowView(dict(itertools.chain(*parts)))
                try:
                    url = normalise(
                        url_template(template)({**variables, "row": row, "cursor": None, "page": 1})
                    )
                except NullValue:
                    continue
                origins.update([origin_of(url)] if url else ())
        for name in ("url",) if step.reads_sitemaps else step.fields:
            own_in.pop(name, None)
    return origins


def _copy_name(index: int) -> str:
    return f"step-{index + 1}.values"


def _product(so_far: dict[str, object], listed: list[tuple[str, Values]]) -> Iterator[dict[str, object]]:
    """itertools.product would hold each range in memory."""
    if not listed:
        yield so_far
        return
    (name, values), rest = listed[0], listed[1:]
    for value in map(as_json, values.each()) if values.type == "json" else values.each():
        yield from _product({**so_far, name: value}, rest)
