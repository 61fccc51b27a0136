"""`trace`: every attempt behind one URL, and its stored page."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc

from metered_fetch.cli.console import Console, counted, facts, iso, note
from metered_fetch.cli.lookup import deployed, existing_run, open_job, typed_url
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.model import Job
from metered_fetch.job.values import format_duration
from metered_fetch.policy.urls import param_dropper
from metered_fetch.store.files.attempts import JOINED, Attempt, AttemptLog, PageStore
from metered_fetch.store.files.layout import moment_of

_TIMES = "at", "scheduled_at", "sent_at", "down_since"


class _Trace(NamedTuple):
    occasion: str
    """A run's stamp, or the longer name of a plan, a trial or a poll."""
    log: AttemptLog
    attempt: Attempt

    @property
    def run(self) -> str | None:
        return None if "-" in self.occasion else iso(moment_of(self.occasion))

    @property
    def has_page(self) -> bool:
        segment = self.attempt.attempt_id.rpartition(":")[0]
        return self.attempt.bytes is not None and self.log.pages.exists(f"{segment}.parquet")

    def data(self) -> dict[str, Any]:
        row = self.attempt._asdict()
        times = {name: row[name] and iso(row[name], "milliseconds") for name in _TIMES}
        return {"run": self.run, "occasion": self.occasion, **row, **times, "has_page": self.has_page}


def trace(
    console: Console, name: str, text: str, date: str | None, attempt_id: str | None, save: Path | None
) -> None:
    job, url = open_job(name), typed_url(text)
    wanted = pc.field("url").isin([url, param_dropper(job.extract.drop_params)(url)]) | (
        pc.field("final_url") == url
    )
    if job.discover.steps:
        # A request with a body has its digest as the fragment.
        digest = text.partition("#")[2]
        alike = pc.starts_with(pc.field("url"), f"{url}#{digest}")
        wanted = (alike if digest else wanted | alike) & (pc.field("outcome") != JOINED)
    elif job.discover.crawl:
        wanted &= pc.field("outcome") != JOINED
    if attempt_id is not None:
        wanted &= pc.field("attempt_id") == attempt_id
    with deployed() as deployment:
        run = existing_run(job, deployment, date)[0] if date is not None else None
        logs = [(run.stamp, run.files.log)] if run else deployment.files(job).logs()
        traces = [_Trace(occasion, log, row) for occasion, log in logs for row in log.rows(wanted)]
    if not traces:
        narrowed = " that matches" if date or attempt_id else ""
        raise MeteredFetchError(
            f"{job.id} has made no attempt at {url}{narrowed}. `metered-fetch plan` shows what it fetches, and "
            "what it leaves out."
        )
    traces.sort(key=lambda each: each.attempt.at)
    if save is not None:
        _save_page(traces, save)
    rows = [each.data() for each in traces]
    console.report(
        {"job": job.id, "url": url, "attempts": rows}, _lines(job, url, rows, saved=save is not None)
    )


def _save_page(traces: list[_Trace], path: Path) -> None:
    latest = next((each for each in reversed(traces) if each.has_page), None)
    if latest is None:
        raise MeteredFetchError(
            "None of these attempts has a stored page. Only runs keep pages, and only for as long as keep_pages says."
        )
    page = PageStore(latest.log).envelope(latest.attempt)
    path.write_bytes(page.body)
    note(f"Wrote the {page.bytes:,} bytes of attempt {latest.attempt.attempt_id} to {path}")


def _lines(job: Job, url: str, rows: list[dict[str, Any]], *, saved: bool) -> Iterator[str]:
    yield f"{url}: {counted(len(rows), 'attempt')}"
    for row in rows:
        yield f"\nRun {row['run']}" if row["run"] else f"\nOutside any run ({row['occasion']})"
        answer = (
            row["status"],
            row["content_type"],
            row["bytes"] is not None and counted(row["bytes"], "byte"),
        )
        verdict = (row["check"] and f"failed on {row['check']}", row["detail"])
        yield from facts(
            [
                ("Attempt", row["attempt_id"] + ", a retry" * row["is_retry"]),
                ("URL", row["url"] if row["url"] != url else None),
                ("Outcome", ", ".join(str(each) for each in (row["outcome"], *answer, *verdict) if each)),
                ("Final URL", row["final_url"] if row["final_url"] != row["url"] else None),
                ("Task", f"{row['task']} on {row['worker']}"),
                (
                    "Account",
                    f"{row['account']}, {counted(row['units'], 'unit')}" + ", replayed" * row["replayed"],
                ),
                ("Region", row["region_used"]),
                ("Exit", row["exit"]),
                ("Key", row["key"] and f"{row['key']} (generation {row['generation']})"),
                ("Scheduled", row["scheduled_at"]),
                ("Sent", row["sent_at"]),
                ("Latency", None if row["latency"] is None else format_duration(row["latency"])),
                ("Backoff", format_duration(row["backoff"]) if row["backoff"] else None),
                ("Retry policy", row["retry_policy"]),
            ]
        )
    if not saved and (stored := [row["attempt_id"] for row in rows if row["has_page"]]):
        command = shlex.join(["metered-fetch", "trace", str(job.path), url, "--attempt", stored[-1]])
        yield f"\nTo write out the stored page: {command} --save page.html"
