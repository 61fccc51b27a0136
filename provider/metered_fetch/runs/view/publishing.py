"""Keeps the stored changes and views true as runs are published, in whatever order."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.keys import fingerprint
from metered_fetch.runs.run import Run
from metered_fetch.runs.view.entries import ENTRY
from metered_fetch.runs.view.identity import Identity
from metered_fetch.runs.view.pages import DEPARTURES_FILE, Step
from metered_fetch.runs.view.timeline import VIEW_FILE, State, Timeline
from metered_fetch.store.files.layout import CHANGES, FORMAT_VERSION, JobFiles
from metered_fetch.store.files.migrations import VERSION_KEY

# The views of the last two runs are kept, and of about one in so many before them.
_KEPT_EVERY = 16


def begin_publishing(run: Run) -> int:
    """Mark what the run's records will outdate, before they are put in place. Return their revision."""
    state, identity = State.load(run.job_files), Identity.of(run.job)
    state.rebuilding |= state.identity != identity
    state.identity = identity
    state.revision += 1
    state.note_if_early(run.files)
    state.publishing = [*(stamp for stamp in state.publishing if stamp != run.stamp), run.stamp]
    state.save(run.job_files)
    # No reader of the files may find new records beside the changes of the old.
    run.job_files.changes(run.stamp).remove(CHANGES)
    return state.revision


def finish_publishing(run: Run) -> dict[str, int]:
    """Write the run's changes, and those of the later runs that it bears on. Return its counts."""
    files, counts = run.job_files, {}
    timeline = Timeline(files, is_taken_in=True)
    state, stamps = timeline.state, timeline.stamps
    is_alone = state.publishing == [run.stamp] and not state.rebuilding
    for step in timeline.steps(timeline.settled):
        changes = timeline.changes_of(step)
        schema = changes.schema.with_metadata({VERSION_KEY: str(FORMAT_VERSION)})
        # The draft stays out of changes/, where a reader's glob could find it.
        with files.changes(step.stamp).row_writer(CHANGES, schema, drafts=run.files.folder) as writer:
            for batch in changes:
                writer.add_batch(batch)
        if step.stamp == run.stamp:
            counts = changes.counts
        elif is_alone and _is_as_before(timeline, step, run.logical_date.timestamp()):
            break
        _keep(files, step, stamps)
    for stamp in stamps[-3:-2]:
        if not _is_kept(stamp):
            files.run(stamp).folder.remove(VIEW_FILE)
    state.publishing, state.rebuilding = [], False
    state.save(files)
    return counts


def _is_as_before(timeline: Timeline, step: Step, moment: float) -> bool:
    """Once the run has left no trace in a view, the later ones stand."""
    if any(pc.any(pc.equal(part["run"], int(moment))).as_py() for part in step.view()):
        return False
    if (stored := timeline.stored_view(step.stamp)) is None:
        return False
    before, after = (pa.concat_tables([ENTRY.empty_table(), *parts]) for parts in (stored, step.view()))
    return bool(before.equals(after))


def _keep(files: JobFiles, step: Step, stamps: list[str]) -> None:
    folder = files.run(step.stamp).folder
    if step.stamp == stamps[-1]:
        folder.write_table(DEPARTURES_FILE, step.departures)
    if step.stamp in stamps[-2:] or _is_kept(step.stamp):
        with folder.row_writer(VIEW_FILE, ENTRY, varied=["id", "page", "digest", "row"]) as writer:
            for part in step.view():
                for batch in part.to_batches():
                    writer.add_batch(batch)
    else:
        folder.remove(VIEW_FILE)


def _is_kept(stamp: str) -> bool:
    return fingerprint(stamp.encode()) % _KEPT_EVERY == 0
