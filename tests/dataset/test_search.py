"""Searching, paging, describing and downloading rows, however they are cut into batches."""

import io
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.dataset import search
from metered_fetch.dataset.download import pieces
from metered_fetch.dataset.profile import MOST_DISTINCT, profile
from metered_fetch.dataset.search import containing, page_of, sorted_page_of
from metered_fetch.store.files.folder import BATCH_BYTES

SIZES = st.integers(1, 7)


def reader(size, kind, values):
    table = pa.table({"n": pa.array(range(len(values)), pa.int64()), "value": pa.array(values, kind)})
    return table.to_reader(max_chunksize=size)


@settings(max_examples=40)
@given(st.lists(st.none() | st.integers(-3, 3), max_size=30), SIZES, st.integers(0, 32), st.booleans())
def test_a_page_is_a_slice_of_all_the_rows(values, size, skip, descending):
    page = page_of(reader(size, pa.int64(), values), skip, 5)
    assert (page.rows["value"].to_pylist(), page.total) == (values[skip : skip + 5], len(values))
    assert page_of(reader(size, pa.int64(), values), skip, 5, total=len(values)) == page

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "BATCH_BYTES", 1)
        page = sorted_page_of(reader(size, pa.int64(), values), skip, 5, "value", descending=descending)
    ranks = [9 if value is None else -value if descending else value for value in values]
    assert page.rows["n"].to_pylist() == sorted(range(len(values)), key=ranks.__getitem__)[skip : skip + 5]


@settings(max_examples=40)
@given(
    st.lists(st.none() | st.lists(st.none() | st.text("aB.é", max_size=3), max_size=3), max_size=15), SIZES
)
def test_lists_are_searched_and_described_by_their_items(values, size):
    kind = pa.list_(pa.string())
    found = [
        each
        for batch in reader(size, kind, values)
        for each in containing(batch, "b.", ["value"]).to_pylist()
    ]
    assert found == [any("B." in (item or "") for item in value or ()) for value in values]

    _, column = profile(reader(size, kind, values))
    items = [item for value in values for item in value or () if item is not None]
    assert (column.rows, column.filled) == (len(values), sum(map(bool, values)))
    assert (column.most, column.counts.total()) == (max(map(len, items), default=None), len(items))


@pytest.mark.parametrize("distinct", [MOST_DISTINCT, MOST_DISTINCT + 1])
def test_a_range_is_exact_and_values_are_counted_only_while_they_are_few(distinct):
    values = [Decimal(10**25 + n) + Decimal("0.01") for n in range(distinct)]
    _, column = profile(reader(150, pa.decimal128(38, 9), [None, *values, *values]))
    assert (column.least, column.most) == (values[0], values[-1])
    assert column.counts == (dict.fromkeys(values, 2) if distinct == MOST_DISTINCT else None)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_download_begins_before_its_rows_are_all_read(form):
    batch, read = pa.record_batch({"text": [random.Random(0).randbytes(50).hex() * 100] * 100}), []
    count = 2 + BATCH_BYTES // batch.nbytes if form == "parquet" else 2
    rows = pa.RecordBatchReader.from_batches(batch.schema, (read.append(n) or batch for n in range(count)))

    body, held = pieces(rows, form), b""
    while len(held) < 100:
        held += next(body)
    assert len(read) < count

    whole = held + b"".join(body)
    size = len(pq.ParquetFile(io.BytesIO(whole)).read()) if form == "parquet" else whole.count(b"\r\n") - 1
    assert size == count * len(batch)
