import io

import pytest

from metered_fetch.errors import JobError
from metered_fetch.sources.value_file import ValueFile


def rows(data):
    return list(ValueFile(io.BytesIO(data), "values.csv").rows())


@pytest.mark.parametrize("value", ["Washington, DC", "12 Main St # 4", "#ff0000", "02134"])
def test_a_value_in_a_file_of_one_column_stays_whole(value):
    assert rows(f"place\n{value}\n".encode()) == rows(f'"place"\r\n"{value}"'.encode()) == [{"place": value}]


@pytest.mark.parametrize(
    "data",
    [
        "city,zip\nKöln,02134\n".encode("utf-8-sig"),
        "city\tzip\r\nKöln\t02134\r\n\r\n".encode("utf-16"),
        'sep=;\ncity;zip\n"Köln"; 02134\n'.encode(),
    ],
)
def test_files_as_spreadsheets_save_them_give_the_same_rows(data):
    assert rows(data) == [{"city": "Köln", "zip": "02134"}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"a,a\n1,2", "same header"),
        (b"city,zip\nA, B,1", "row 2 has more cells"),
        ("city\nKöln".encode("cp1252"), r"CSV UTF-8\)\.$"),
    ],
)
def test_a_doubtful_file_says_why(data, cause):
    with pytest.raises(JobError, match=cause):
        rows(data)
