"""Measures a set of good pages, from rows in the history's columns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.drift import Profile
from metered_fetch.runs.columns import count_true


class Census:
    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = list(fields)
        self._sizes: list[pa.Array] = []
        self._filled: Counter[str] = Counter()
        self._records = self._with_records = self._with_values = 0

    def add(self, pages: pa.Table, prefix: str = "") -> None:
        sizes, filled, records = (pages[prefix + name] for name in ("bytes", "filled", "records"))
        self._sizes += sizes.fill_null(0).chunks
        counts = pc.value_counts(pc.list_flatten(filled))
        self._filled.update({each["values"]: each["counts"] for each in counts.to_pylist()})
        self._records += pc.sum(records, min_count=0).as_py()
        self._with_records += count_true(pc.greater(records, 0))
        self._with_values += count_true(pc.greater(pc.list_value_length(filled), 0))

    def profile(self) -> Profile:
        sizes = pa.chunked_array(self._sizes, pa.int64())
        if not (pages := len(sizes)):
            return Profile()
        # Three standard errors above the median's rank.
        middle, high = pc.quantile(sizes, [0.5, min(1.0, 0.5 + 1.5 / math.sqrt(pages))]).to_pylist()
        return Profile(
            pages=pages,
            median_bytes=middle,
            median_bytes_at_most=high,
            fill_rates={
                name: min(1.0, self._filled[name] / (self._with_records or 1)) for name in self._fields
            },
            records=self._records,
            with_records=self._with_records,
            with_values=self._with_values,
        )
