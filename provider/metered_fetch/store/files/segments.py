"""The names of the files that fetching adds every few seconds."""

from __future__ import annotations

import time
import uuid


def new_segment_name() -> str:
    return f"{time.time_ns() // 1_000_000}-{uuid.uuid4().hex[:8]}"


def segment_time(name: str) -> float:
    """Return when a segment was begun, or a merged file written."""
    return int(name.partition("-")[0]) / 1000
