"""Stored rows are read by their columns' names, whichever release wrote them."""

from typing import NamedTuple

import pyarrow as pa
import pytest

from metered_fetch.errors import SetupError
from metered_fetch.store.files import migrations
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.rows import schema_of


class Row(NamedTuple):
    url: str
    tries: int = 3
    tags: list[str] | None = None
    size: int = 0


@pytest.fixture
def folder(tmp_path):
    folder = Folder.local(tmp_path)
    folder.write_table("old.parquet", pa.table({"size": [1, 2], "dropped": [7, 8], "url": ["a", "b"]}))
    return folder


def test_columns_may_be_added_dropped_and_moved(folder):
    assert list(folder.rows("old.parquet", Row)) == [Row("a", size=1), Row("b", size=2)]
    assert folder.row_table("old.parquet", Row, ["tries"]).to_pydict() == {"tries": [3, 3]}


def test_a_step_upgrades_the_files_of_its_version_and_no_later_ones(folder, monkeypatch):
    def step(batch):
        return batch.append_column("tries", batch["dropped"])

    monkeypatch.setitem(migrations.ROW_STEPS, "Row", {1: step})
    with folder.row_writer("new.parquet", schema_of(Row)) as writer:
        writer.add(Row("c", tries=1))
    assert folder.row_table("old.parquet", Row, ["tries"]).to_pydict() == {"tries": [7, 8]}
    assert list(folder.rows("new.parquet", Row)) == [Row("c", tries=1)]


def test_rows_of_a_newer_format_are_refused(folder):
    newer = {migrations.VERSION_KEY: str(migrations.FORMAT_VERSION + 1)}
    folder.write_table("newer.parquet", pa.table({"url": ["a"]}, metadata=newer))
    with pytest.raises(SetupError, match=r"newer\.parquet was written in format.*Upgrade"):
        folder.rows("newer.parquet", Row)
