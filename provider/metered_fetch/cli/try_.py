"""`try`: a few pages with their envelopes, checks and fields, for writing a job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from decimal import Decimal
from typing import Any

from metered_fetch.actions.repair import from_examples
from metered_fetch.actions.try_pages import Trial, Tried, fetch_sample, try_steps
from metered_fetch.cli.console import Console, counted, facts, indented, priced, table
from metered_fetch.cli.lookup import deployed, logical_date, open_job, typed_url
from metered_fetch.cli.plan import warn_of_gaps
from metered_fetch.cli.progress import watching
from metered_fetch.cli.repair import example_lines, typed_examples
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.model import Job
from metered_fetch.job.step_templates import as_text
from metered_fetch.parsing.reader import PageReader, Reading
from metered_fetch.policy.secrets import MASK, is_secret_name, mask
from metered_fetch.policy.urls import host_of
from metered_fetch.runs.session_config import check_job
from metered_fetch.runs.view.spelling import plain
from metered_fetch.steps.outcomes import left_out_notes
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Runner

_FAILED = "FAILED {check}: expected {expected}, got {actual}"
_UNREAD = "  Could not read {field}: {raw!r} {why}"
_MOST_ROWS_SHOWN = 3
_MOST_RECORDS_SHOWN = 5
_LONGEST_VALUE = 200
_ENVELOPE = "status", "final_url", "content_type", "bytes", "region_used", "exit"


def try_pages(
    console: Console, name: str, urls: list[str], count: int, date: str | None, typed: list[str]
) -> None:
    job, urls = open_job(name), [typed_url(url) for url in urls]
    examples = typed_examples(typed)
    check_job(job, None)
    reader = PageReader(job, traces=True)
    with deployed() as deployment, watching() as watcher:
        run = deployment.run(job, logical_date(job, deployment, date))
        runner, trial = Runner(observer=watcher), Trial()
        if job.discover.follows_replies and not urls:
            trial = try_steps(run, deployment, runner, count)
            results = trial.pages
        else:
            results = fetch_sample(run, deployment, runner, urls or count, warn_of_gaps)
        cost = deployment.account(job.connection).money(units := watcher.units)
    pages = [_described(each, reader, job.host_key(host_of(each.queued.url))) for each in results]
    data = {"job": job.id, "pages": pages, "requests": watcher.requests, "units": units, "cost": cost}
    if trial.counts or trial.requests:
        data["steps"] = [_described_step(job, each) for each in trial.requests]
        data["left_out"] = [note for count in trial.counts for note in left_out_notes(count)]
    fetched = [each.envelope for each in results if each.envelope]
    found = from_examples(job, fetched, examples) if examples and fetched else {}
    if examples:
        data["examples"] = {name: list(map(asdict, options)) for name, options in found.items()}
    console.report(data, _lines(data, example_lines(found, examples)))
    trial.raise_failure()
    if failed := [page["failure"]["check"] for page in pages if page["failure"]]:
        raise MeteredFetchError(
            f"{len(failed):,} of {counted(len(pages), 'page')} failed ({', '.join(dict.fromkeys(failed))}). "
            "A run would not publish them. See whether the site or the job's `expect` and `fields` are at fault."
        )
    if unfound := [name for name in examples if not found.get(name)]:
        raise MeteredFetchError(f"No selector is proposed for {', '.join(unfound)}.")


def _described(settled: FetchResult, reader: PageReader, host_key: str | None) -> dict[str, Any]:
    page = settled.envelope
    # Fields are read from a page that failed a check too, as both may need mending.
    reading = reader.read(page, host_key) if page else Reading([])
    failure = settled.miss or reading.failure
    if page is None and failure is None:
        failure = settled.attempt.check or "refused", "a page", settled.why
    return {
        "url": settled.queued.url,
        "envelope": page and {name: getattr(page, name) for name in _ENVELOPE},
        "failure": failure and dict(zip(("check", "expected", "actual"), failure, strict=True)),
        "records": [{name: _exact(value) for name, value in row.items()} for row in reading.rows if row],
        "sources": [_sources(reading, number) for number, row in enumerate(reading.rows) if row],
        "problems": [{"field": each.field, "raw": each.raw, "why": each.why} for each in reading.problems],
    }


def _sources(reading: Reading, row: int) -> dict[str, str]:
    """Where each of a record's values came from."""
    places = {name: each[row if each[1:] else 0] for name, each in (reading.sources or {}).items() if each}
    return {
        name: place for name, place in places.items() if place and reading.rows[row].get(name) is not None
    }


def _exact(value: object) -> object:
    if isinstance(value, list):
        return [_exact(each) for each in value]
    return plain(value) if isinstance(value, Decimal) else value


def _lines(data: dict[str, Any], proposals: Iterable[str]) -> Iterator[str]:
    for step in data.get("steps", ()):
        yield from _step_lines(step)
    yield from (f"{text}\n" for text in data.get("left_out", ()))
    for page in data["pages"]:
        failure, records = page["failure"], page["records"]
        verdict = _FAILED.format(**failure) if failure else "passed"
        yield page["url"]
        yield from facts([*(page["envelope"] or {}).items(), ("checks", verdict)])
        for number, record in enumerate(records[:_MOST_RECORDS_SHOWN], 1):
            yield f"  Record {number} of {len(records):,}:" if records[1:] else "  Fields:"
            yield from indented(indented(_fields(record, page["sources"][number - 1])))
        for problem in page["problems"][:_MOST_RECORDS_SHOWN]:
            yield _UNREAD.format(**problem)
        yield ""
    yield from proposals
    yield f"Spent {priced(data['units'], data['cost'])} in {counted(data['requests'], 'request')}. Nothing was published."


def _fields(record: dict[str, object], sources: dict[str, str]) -> Iterator[str]:
    lines = table((name, _shown(value)) for name, value in record.items())
    return (
        f"{line}  <- {sources[name]}" if name in sources else line
        for name, line in zip(record, lines, strict=True)
    )


def _shown(value: object) -> str:
    text = "(null)" if value is None else plain(value)
    is_whole = len(text) <= _LONGEST_VALUE or text.startswith(("http://", "https://"))
    return text if is_whole else f"{text[:_LONGEST_VALUE]}... ({len(text):,} characters)"


def _described_step(job: Job, tried: Tried) -> dict[str, Any]:
    reply, page, turn = tried.reply, tried.page, tried.next_turn
    step = None if tried.step is None else job.discover.steps[tried.step]
    request = reply.queued.request
    secrets = request.secrets if request else ()
    is_secret = bool(step and step.secret)
    rows = [row for row in page.rows if row] if page else []
    return {
        "step": None if tried.step is None else tried.step + 1,
        "request": {
            "method": request.method if request else "GET",
            "url": reply.queued.url.partition("#")[0],
            "headers": {
                name: MASK if is_secret_name(name) else mask(value, secrets)
                for name, value in (request.headers.items() if request else ())
            },
            # The parameters of a form are masked by their names too, as those of a URL are.
            "body": mask(f"?{request.body.decode(errors='replace')}", secrets)[1:]
            if request and request.body
            else None,
        },
        "status": reply.attempt.status,
        "failure": tried.miss and tried.miss._asdict(),
        "items": page.leaf.size if page else None,
        "total": page.leaf.total if page else None,
        "rows": [
            {name: MASK if is_secret and value is not None else _exact(value) for name, value in row.items()}
            for row in rows
        ],
        "problems": [
            {"field": each.field, "raw": MASK if is_secret else each.raw, "why": each.why}
            for each in (page.problems if page else ())
        ],
        "paginates": bool(step and step.paginate),
        "next": turn
        and {
            name: _exact(value)
            for name, value in (("url", turn.link), ("cursor", turn.cursor), ("page", turn.page))
            if value is not None
        },
        "links": list(tried.links),
    }


def _step_lines(data: dict[str, Any]) -> Iterator[str]:
    request, failure, rows, links = data["request"], data["failure"], data["rows"], data["links"]
    yield f"{'Step ' + str(data['step']) if data['step'] else 'Crawl'}: {request['method']} {request['url']}"
    onward = ", ".join(f"{name} {as_text(value)}" for name, value in (data["next"] or {}).items())
    yield from facts(
        [
            *((f"header {name}", _shown(value)) for name, value in request["headers"].items()),
            ("body", request["body"] and _shown(request["body"])),
            ("status", data["status"]),
            ("checks", failure and _FAILED.format(**failure)),
            ("items", data["items"]),
            ("total", data["total"]),
            ("next page", (onward or "none") if data["paginates"] and not failure else None),
            ("new links", f"{len(links):,}, such as {links[0]}" if links else None),
        ]
    )
    for number, row in enumerate(rows[:_MOST_ROWS_SHOWN], 1):
        yield f"  Row {number} of {len(rows):,}:"
        yield from indented(indented(table((name, _shown(value)) for name, value in row.items())))
    for problem in data["problems"][:_MOST_ROWS_SHOWN]:
        yield _UNREAD.format(**problem)
    yield ""
