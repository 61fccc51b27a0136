"""What `plan` says of a job's steps, and of a size that it can only bound."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from metered_fetch.actions.plan import Preview
from metered_fetch.actions.plan_steps import open_size
from metered_fetch.cli.console import counted, facts, indented, priced, table
from metered_fetch.runs.run import Run


def figures(run: Run, seen: Preview) -> dict[str, Any]:
    size, money = open_size(run, seen.draft.plan), seen.draft.account.money
    counts = [count for count in seen.found.steps[:-1] if count.requests or count.rows]
    return {
        "steps": [
            count.model_dump(include={"name", "requests", "pages", "rows", "failed", "gone"})
            for count in counts
        ],
        "open_size": size
        and size._asdict() | {"most_cost": money(size.most_units), "last_cost": money(size.last_units or 0)},
    }


def lines(data: dict[str, Any]) -> Iterator[str]:
    if steps := data["steps"]:
        rows = [
            (
                each["name"].title(),
                each["requests"],
                each["pages"],
                each["rows"],
                each["failed"] + each["gone"],
            )
            for each in steps
        ]
        yield from indented(table(rows, ("", "Requests", "Pages", "Rows", "Failed")))
        yield ""
    if size := data["open_size"]:
        last = (
            size["last_run"]
            and f"{counted(size['last_requests'], 'request')} in all, {priced(size['last_units'], size['last_cost'])}"
        )
        most = priced(size["most_units"], size["most_cost"])
        yield "How many pages there are is known only once they are fetched. The figures below count first pages only."
        yield from facts(
            [
                ("Known", f"at least {counted(size['at_least'], 'page')}"),
                ("Last run", last or "none yet"),
                (
                    "Bound",
                    f"at most {counted(size['at_most'], 'page')}, {most} ({size['bound']})",
                ),
            ]
        )
        yield ""
