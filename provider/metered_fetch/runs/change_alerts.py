"""Tells a job's notifiers of the changes that match its rules, in one message a run."""

from __future__ import annotations

from collections import Counter

from metered_fetch.policy.change_rules import matches
from metered_fetch.runs.incidents import announce
from metered_fetch.runs.run import Run
from metered_fetch.runs.view.spelling import brief
from metered_fetch.runs.view.timeline import Timeline
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.folder import to_rows
from metered_fetch.store.state.database import Database
from metered_fetch.traffic.runner import Incident, Observer

_LISTED = 15


def announce_changes(run: Run, summary: Summary, database: Database, observer: Observer) -> None:
    rules = run.job.alerts.changes
    if not (rules and observer.takes_incidents) or summary.past:
        return
    timeline = Timeline(run.job_files)
    # To the first run everything is new, and what an overtaken run saw is old news.
    if timeline.stamps[1:][-1:] != [run.stamp]:
        return
    counts, lines = Counter[str](), list[str]()
    for batch in timeline.changes([run.stamp]):
        for url, *key, _, change, field, old, new in to_rows(batch):
            if any(matches(rule, change, field, old, new) for rule in rules):
                counts[change] += 1
                if len(lines) < _LISTED:
                    what = f"{field} {brief(old) or 'null'} -> {brief(new) or 'null'}" if field else change
                    lines.append(f"{what}: {' '.join([*map(brief, key), url])}")
    if not (total := counts.total()):
        return
    if total > len(lines):
        lines.append(f"and {total - len(lines):,} more")
    subject = f"{run.job.id}: {', '.join(f'{count:,} {change}' for change, count in counts.items())}"
    text = "\n".join([*lines, f"\nAll of the run's changes: metered-fetch changes {run.date_option}"])
    announce(
        database, observer, f"changes {run.stamp}", Incident("changes", run.job.id, run.stamp, subject, text)
    )
