"""What a run's lanes tell each other of their failures, so that together they stop as soon as one would."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from pydantic import BaseModel

from metered_fetch.store.state.database import META, Database, Transaction


class SharedScores(BaseModel):
    by_lane: dict[int, dict[str, int]] = {}
    stopped_lanes: set[int] = set()
    """Those that have stopped on these scores. When one of them begins again, the run is being resumed."""
    hosts_with_records: set[str] = set()

    def of_others(self, lane: int) -> Counter[str]:
        return sum((Counter(scores) for each, scores in self.by_lane.items() if each != lane), Counter())


def update_scores(database: Database, name: str, change: Callable[[SharedScores], None]) -> SharedScores:
    """Change the scores of the run with this name, and return them. Nothing is kept while all is well."""
    name = f"failures {name}"

    def decide(transaction: Transaction) -> SharedScores:
        row = transaction.get(META, name=name)
        shared = SharedScores.model_validate_json(row.value) if row else SharedScores()
        change(shared)
        shared.by_lane = {lane: scores for lane, scores in shared.by_lane.items() if scores}
        if shared.by_lane:
            transaction.put(META, name=name, value=shared.model_dump_json())
        elif row:
            transaction.delete(META, name=name)
        return shared

    return database.write([name], decide)
