"""What `try` says of each step: its request, its rows and its next page."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from metered_fetch.actions.try_steps import Trial, Tried
from metered_fetch.cli.console import facts, indented, table
from metered_fetch.job.model import Job
from metered_fetch.job.step_templates import as_text
from metered_fetch.policy.secrets import MASK, is_secret_name, mask
from metered_fetch.steps.outcomes import left_out_notes

_MOST_ROWS_SHOWN = 3


def described(job: Job, tried: Tried, exact: Callable[[object], object]) -> dict[str, Any]:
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
            {name: MASK if is_secret and value is not None else exact(value) for name, value in row.items()}
            for row in rows
        ],
        "problems": [
            {"field": each.field, "raw": MASK if is_secret else each.raw, "why": each.why}
            for each in (page.problems if page else ())
        ],
        "paginates": bool(step and step.paginate),
        "next": turn
        and {
            name: exact(value)
            for name, value in (("url", turn.link), ("cursor", turn.cursor), ("page", turn.page))
            if value is not None
        },
        "links": list(tried.links),
    }


def left_out(trial: Trial) -> list[str]:
    return [note for count in trial.counts for note in left_out_notes(count)]


def step_lines(data: dict[str, Any], shown: Callable[[object], str]) -> Iterator[str]:
    request, failure, rows, links = data["request"], data["failure"], data["rows"], data["links"]
    yield f"{'Step ' + str(data['step']) if data['step'] else 'Crawl'}: {request['method']} {request['url']}"
    onward = ", ".join(f"{name} {as_text(value)}" for name, value in (data["next"] or {}).items())
    yield from facts(
        [
            *((f"header {name}", shown(value)) for name, value in request["headers"].items()),
            ("body", request["body"] and shown(request["body"])),
            ("status", data["status"]),
            ("checks", failure and "FAILED {check}: expected {expected}, got {actual}".format(**failure)),
            ("items", data["items"]),
            ("total", data["total"]),
            ("next page", (onward or "none") if data["paginates"] and not failure else None),
            ("new links", f"{len(links):,}, such as {links[0]}" if links else None),
        ]
    )
    for number, row in enumerate(rows[:_MOST_ROWS_SHOWN], 1):
        yield f"  Row {number} of {len(rows):,}:"
        yield from indented(indented(table((name, shown(value)) for name, value in row.items())))
    for problem in data["problems"][:_MOST_ROWS_SHOWN]:
        yield "  Could not read {field}: {raw!r} {why}".format(**problem)
    yield ""
