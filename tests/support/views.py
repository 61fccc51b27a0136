"""Holds a job's changes against its views."""

from collections import Counter, defaultdict

import pyarrow.parquet as pq

from metered_fetch.job.model import RECORD_COLUMNS
from metered_fetch.runs.view.spelling import plain

_NOT_FIELDS = {*RECORD_COLUMNS, "confirmed_at", "failed_since"}


def values_by(table, key):
    """Each record's fields as text. A page with several rows has a set of them."""
    records = defaultdict(set)
    for row in table.to_pylist():
        fields = (
            (name, plain(value))
            for name, value in row.items()
            if value is not None and name not in _NOT_FIELDS
        )
        records[row[key]].add(frozenset(fields))
    return records


def published_dates(data):
    return data._files.published_stamps()


def assert_changes_fold(data, key="url", *, as_sets=False, last=None):
    """Each run's changes, applied to the view before it, give the view after it, and the last is the current one."""
    dates = published_dates(data)
    start = max(0, len(dates) - (last or len(dates)))
    folded = values_by(data.current(as_of=dates[start - 1]), key) if start else defaultdict(set)
    for date in dates[start:]:
        view, changes = values_by(data.current(as_of=date), key), data.changes(date).to_pylist()
        if as_sets:
            expected = Counter({(name, "added"): len(rows - folded[name]) for name, rows in view.items()})
            expected.update(
                {(name, "removed"): len(rows - view.get(name, set())) for name, rows in folded.items()}
            )
            assert Counter((row[key], row["change"]) for row in changes) == +expected
            folded = view
            continue
        for row in changes:
            name = row[key]
            if row["change"] == "added":
                assert name not in folded
                folded[name] = view[name]
            elif row["change"] == "removed":
                del folded[name]
            elif row["field"] != "url":
                (fields,) = map(dict, folded[name])
                assert fields.pop(row["field"], None) == row["old"] != row["new"]
                folded[name] = {
                    frozenset((fields | ({} if row["new"] is None else {row["field"]: row["new"]})).items())
                }
        assert folded == view
    assert {name: rows for name, rows in folded.items() if rows} == values_by(data.current(), key)


def stored_changes(project, job="shop"):
    paths = sorted((project.output / job / "changes").glob("*/*"))
    return [row for path in paths for row in pq.ParquetFile(path).read().to_pylist()]
