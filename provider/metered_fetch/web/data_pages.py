"""What the pages of a job's data have in common: their query, their links, and what they say when there is none."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import chain
from os.path import commonprefix
from typing import Any
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.dataset import Dataset
from metered_fetch.dataset.download import CONTENT_TYPES, pieces
from metered_fetch.dataset.lookup import Name
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.model import RECORD_COLUMNS
from metered_fetch.runs.view.spelling import brief, plain
from metered_fetch.store.state import run_queries
from metered_fetch.web.context import JobContext, RunContext
from metered_fetch.web.visit import Answer, attachment

log = logging.getLogger(__name__)

PAGE_SIZE = 50
_LONGEST_SEARCH = 500
_LEAD_IN = 40
_GIVE_ACCESS = "Airflow's web server needs access to the job's `output`."


class BadQuery(Exception):
    pass


def needs_records(page: Callable[..., Answer]) -> Callable[..., Answer]:
    @wraps(page)
    def guarded(context: JobContext, *groups: str) -> Answer:
        try:
            if isinstance(context, RunContext):
                has_records = context.files.is_published
            else:
                has_records = any(context.job_files.published_newest_first())
            return page(context, *groups) if has_records else _no_records(context)
        except BadQuery as error:
            return context.message(400, "No records", str(error))
        except MeteredFetchError as error:
            return context.message(503, "The records cannot be read", str(error))
        except (OSError, pa.ArrowException) as error:
            log.warning("Could not read the records of %s: %s", context.job, error)
            text = f"A file is damaged or out of reach; the web server's log names it. {_GIVE_ACCESS}"
            return context.message(503, "The records cannot be read", text)

    return guarded


def _no_records(context: JobContext) -> Answer:
    stamp = context.run.run if isinstance(context, RunContext) else ""
    if context.deployment.database.read(
        lambda each: run_queries.newest_runs(each, context.job, 1, run_queries.WITH_RECORDS, prefix=stamp)
    ):
        text = f"They were published, and are not in `{context.job_files.folder}`. {_GIVE_ACCESS}"
        return context.message(503, "The records cannot be read", text)
    text = "This run has not been published." if stamp else "No run of this job has been published yet."
    return context.message(404 if "." in context.visit.path.rpartition("/")[2] else 200, "No records", text)


def dataset(context: JobContext) -> Dataset:
    return Dataset(context.job_files.output, context.job)


def search_text(context: JobContext) -> str:
    return context.visit.fields.get("q", "").strip()[:_LONGEST_SEARCH]


def chosen(context: JobContext, field: str, choices: Iterable[str]) -> str:
    return text if (text := context.visit.fields.get(field, "")) in choices else ""


def fields_of(columns: Iterable[str], key: Sequence[str] = ()) -> list[str]:
    """Return the job's own columns, with its key first."""
    names = [name for name in dict.fromkeys(columns) if name not in RECORD_COLUMNS]
    return sorted(names, key=lambda name: name not in key)


def filtered(
    rows: pa.RecordBatchReader, tests: Sequence[Callable[[pa.RecordBatch], pa.Array]]
) -> pa.RecordBatchReader:
    def passing(batch: pa.RecordBatch) -> pa.RecordBatch:
        for test in tests:
            batch = batch.filter(pc.fill_null(test(batch), False))
        return batch

    return pa.RecordBatchReader.from_batches(rows.schema, map(passing, rows))


def file_of(rows: pa.RecordBatchReader, name: str, form: str) -> Answer:
    body = pieces(rows, form)
    # What fails at once gets a page that says so. A later failure breaks the connection.
    first = next(body)
    headers = {"Content-Type": CONTENT_TYPES[form], **attachment(f"{name}.{form}")}
    return Answer(chain([first], body), 200, headers)


def where_they_differ(old: object, new: object) -> tuple[object, object]:
    """Cut the start that two long texts share, so that a cell shows what changed."""
    if not (isinstance(old, str | list) and isinstance(new, str | list)):
        return old, new
    texts = plain(old), plain(new)
    start = len(commonprefix(texts)) - _LEAD_IN  # noqa: RUF071
    return (f"…{texts[0][start:]}", f"…{texts[1][start:]}") if start > _LEAD_IN else texts


def show(
    context: JobContext, template: str, key: Sequence[str], query: dict[str, Any], **values: Any
) -> Answer:
    """`query` is what the page was asked for, which its links keep."""
    job_url = f"{context.visit.root}/jobs/{context.job}"

    def link(path: str = "", **changed: Any) -> str:
        fields = {name: value for name, value in (query | changed).items() if value}
        return f"{context.url}/{path}?{urlencode(fields)}".removesuffix("?")

    def record_url(name: Name, **more: str) -> str:
        named = {f"key.{field}": text for field, text in zip(key, name.key, strict=False) if text is not None}
        return f"{job_url}/record?{urlencode((named or {'url': str(name.url)}) | more)}"

    values |= {each.__name__: each for each in (link, record_url, where_they_differ, brief, plain)}
    values |= {"name_of": Name.of, "size": PAGE_SIZE}
    return context.page(template, here=context.url, key=key, query=query, **values)
