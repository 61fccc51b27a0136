"""With `key`, a run has one row for each key. This picks it."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import JobError
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.tables import DEAD_LETTERS_FILE, Result


def rejected_urls(folder: Folder) -> pa.Array:
    """Pages that only the whole run, or a later page of their list, showed to be bad still have records in the lanes."""
    letters = folder.row_table(DEAD_LETTERS_FILE, Result, ["url", "body_hash"])
    return letters.filter(pc.field("body_hash").is_valid())["url"].combine_chunks()


class KeyedRows:
    """Of rows with one key, the first by URL stays, so that every run picks the same. A null is no key."""

    def __init__(self, folder: Folder, names: Sequence[str], key: Sequence[str], rejected: pa.Array) -> None:
        """`names` are the lanes' files of records, and `rejected` the URLs whose records are not published."""
        if missing := [name for name in key if name not in folder.parquet(names[0]).schema_arrow.names]:
            raise JobError(f"key: the records have no column {missing[0]!r}.")
        table = pa.concat_tables(
            folder.read_table(name, list(dict.fromkeys(["url", *key]))) for name in names
        )
        is_published = pc.invert(pc.is_in(table["url"], rejected)).combine_chunks()
        has_key = pa.repeat(False, len(table))
        for name in key:
            has_key = pc.or_(has_key, pc.is_valid(table[name]).combine_chunks())
        keyed = pc.indices_nonzero(pc.and_(is_published, has_key))
        in_order = keyed.take(pc.sort_indices(table["url"].take(keyed)))
        columns = {f"key{number}": table[name].take(in_order) for number, name in enumerate(key)}
        groups = pa.table({**columns, "row": in_order}).group_by(list(columns), use_threads=False)
        firsts = groups.aggregate([("row", "first")])["row_first"].combine_chunks()
        rows = pc.indices_nonzero(pa.repeat(True, len(table)))
        self.kept = pc.or_(pc.is_in(rows, firsts), pc.and_(is_published, pc.invert(has_key)))
        """For each row of the files, one after the other."""
        self.repeats = table.filter(pc.and_not(is_published, self.kept))
        """The URL and the key of each row that is left out."""
        self.keyless = (pc.sum(is_published).as_py() or 0) - len(keyed)
