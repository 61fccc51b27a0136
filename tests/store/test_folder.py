"""A file appears whole or not at all."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from metered_fetch.store.files.folder import BATCH_BYTES, Folder, to_rows

SCHEMA = pa.schema([("number", pa.int64())])


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    folder = Folder.local(tmp_path)
    folder.write_json("a.json", 1)
    with pytest.raises(KeyboardInterrupt), folder.writing("a.json") as draft:
        draft.write_text("{")
        raise KeyboardInterrupt
    assert folder.read_json("a.json") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def test_a_file_under_way_is_invisible_to_a_listing_and_to_a_glob(tmp_path):
    folder = Folder.local(tmp_path)
    with folder.row_writer("a.parquet", SCHEMA) as writer:
        for number in range(5000):
            writer.add((number,))
        writer.flush()
        assert (folder.names(), list(tmp_path.glob("*.parquet"))) == ([], [])
    assert list(to_rows(folder.read_table("a.parquet"))) == [(number,) for number in range(5000)]


def test_with_drafts_elsewhere_not_even_the_folder_appears_early(tmp_path):
    root = Folder.local(tmp_path)
    with (root / "records").writing("a", drafts=root / "run") as draft:
        draft.write_text("whole")
        assert not (tmp_path / "records").exists()
    assert (root / "records").read_bytes("a") == b"whole"


def test_a_reader_among_rival_writers_sees_only_whole_files(tmp_path):
    folder, values = Folder.local(tmp_path), [[writer] * 5000 for writer in range(3)]
    folder.write_json("a.json", values[0])
    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(folder.write_text, "a.json", json.dumps(value)) for value in values * 10]
        while not all(write.done() for write in writes):
            assert folder.read_json("a.json") in values
    assert not any(write.exception() for write in writes)
    assert len(list(tmp_path.iterdir())) == 1


def test_what_is_not_there_is_empty_and_reading_does_not_create_it(tmp_path):
    folder = Folder.local(tmp_path / "absent")
    folder.remove("a")
    assert (folder.names(), folder.read_json("a"), folder.exists("a")) == ([], None, False)
    assert not list(tmp_path.iterdir())


def test_wide_rows_are_written_and_read_a_few_megabytes_at_a_time(tmp_path):
    folder, schema = Folder.local(tmp_path), pa.schema([("text", pa.string())])
    # The same text compresses to nothing, so the file's own sizes say nothing of its rows' width.
    text = "x" * 100_000
    with folder.row_writer("a.parquet", schema) as writer:
        for _ in range(600):
            writer.add((text,))
    sizes = [batch.nbytes for batch in folder.batches("a.parquet")]
    assert sum(sizes) > 600 * len(text) and max(sizes) < 2 * BATCH_BYTES


def test_a_file_that_is_one_large_group_is_read_in_parts(tmp_path):
    folder = Folder.local(tmp_path)
    folder.write_table("a.parquet", pa.table({"text": [f"{number:100000}" for number in range(600)]}))
    assert max(batch.nbytes for batch in folder.batches("a.parquet")) < 3 * BATCH_BYTES
