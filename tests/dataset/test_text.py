import csv
import io
import json

import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from metered_fetch.dataset.text import write_csv, write_jsonl
from metered_fetch.runs.view.schemas import conformed, unified

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text("=+-@\t\r\n '\",a1")
NUMBERS = st.decimals(min_value=-(10**28), max_value=10**28, places=9)


def written(write, text, number):
    table = pa.table({"text": [text], "number": pa.array([number], pa.decimal128(38, 9))})
    write(table.to_reader(), file := io.StringIO(newline=""))
    return file.getvalue()


@given(TEXTS, NUMBERS)
def test_csv_loses_nothing_and_holds_no_formula(text, number):
    _, (cell, digits) = csv.reader(io.StringIO(written(write_csv, text, number), newline=""))

    assert not cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    assert cell in (text, f"'{text}") and (cell == text or not text[:1].isalnum())
    assert type(number)(digits) == number
    assert "E" not in digits and not ("." in digits and digits.endswith(("0", ".")))


@given(TEXTS, NUMBERS)
def test_json_lines_lose_nothing(text, number):
    (line,) = written(write_jsonl, text, number).splitlines()

    assert json.loads(line, parse_float=type(number)) == {"text": text, "number": number}


@given(st.lists(st.none() | st.lists(st.integers(-9, 9))), st.lists(st.none() | st.text("ab")))
@example([[1], None, [2, 3]], ["a", None, "b"])
def test_lists_and_single_values_share_a_column(lists, singles):
    batches = [
        pa.record_batch({"x": pa.array(lists, pa.list_(pa.int64()))}).slice(1),
        pa.record_batch({"x": pa.array(singles, pa.string())}),
    ]
    schema = unified(batch.schema for batch in batches)

    first, second = (conformed(batch, schema)["x"].to_pylist() for batch in batches)

    assert first == [each and list(map(str, each)) for each in lists[1:]]
    assert second == [None if each is None else [each] for each in singles]
