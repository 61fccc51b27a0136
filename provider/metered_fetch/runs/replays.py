"""Which replay a run is on."""

from __future__ import annotations

from metered_fetch.store.files.documents import Replay
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.tables import replay_name


def current_round(files: RunFiles) -> int:
    replay = Replay.load(files)
    return replay.round if replay else 0


def replayed_positions(files: RunFiles) -> tuple[int, frozenset[int]]:
    """Return the current round, and the positions in the plan that it fetches again."""
    if not (round_number := current_round(files)):
        return 0, frozenset()
    return round_number, frozenset(files.folder.read_table(replay_name(round_number))["position"].to_pylist())


def replayed_urls(files: RunFiles) -> frozenset[str]:
    """Return the same by URL, for a run of steps, whose plan a replay may extend."""
    name = replay_name(current_round(files))
    if not files.folder.exists(name) or "url" not in (table := files.folder.read_table(name)).column_names:
        return frozenset()
    return frozenset(table["url"].to_pylist())
