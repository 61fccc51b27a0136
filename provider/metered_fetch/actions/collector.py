"""The garbage collector's pace while a stage works."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# A run makes short-lived objects by the million. At Python's default, collecting takes 7% of a command's CPU, and
# more of a task's, which has all of Airflow's objects to go through.
THRESHOLDS = 10_000, 20, 50


@contextmanager
def collecting_seldom() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(*THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
