"""`dead-letters`: the URLs that failed in a run."""

from __future__ import annotations

from metered_fetch.cli.console import Console, table
from metered_fetch.cli.lookup import deployed, existing_run, open_job
from metered_fetch.dataset import Dataset
from metered_fetch.policy.reasons import Remedy
from metered_fetch.store.files.tables import DEAD_LETTERS_FILE


def dead_letters(console: Console, name: str, date: str) -> None:
    job = open_job(name)
    with deployed() as deployment:
        run, summary = existing_run(job, deployment, date)
        letters = Dataset(run.files.job.output, job.id).dead_letters(run.logical_date).to_pylist()
        is_judged = run.files.folder.exists(DEAD_LETTERS_FILE)
    columns = "url", "check", "attempts", "expected", "actual"
    lines = [
        *table(
            ([letter[name] for name in columns] for letter in letters), ("URL", *map(str.title, columns[1:]))
        ),
        f"\n{Remedy.REPLAY.advice(run.date_option)}",
    ]
    unjudged = f"That run has not been verified, so it has no dead letters yet. It is {summary.state} at {summary.stage}."
    console.report(letters, lines if letters else ["No dead letters." if is_judged else unjudged])
