import csv
import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.sources import workbook
from metered_fetch.sources.cell_text import cell_text
from metered_fetch.sources.url_file import read_url_file

A, B = "https://shop.example/a", "https://shop.example/b"


def read(content, path="urls.csv", **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    entries = [(entry.url, entry.carried) for entry in read_url_file(stream, UrlFile(path=path, **options))]
    assert not stream.closed
    return entries


def xlsx(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


TABLES = {
    "bom and crlf": f"\ufeffurl,sku\r\n{A},007\r\n{B},8\r\n",
    "excel's unicode text": f"sku\tURL\r\n007\t{A}\r\n8\t{B}\r\n".encode("utf-16"),
    "semicolons and padding": f" url ; sku ;;\r {A} ; 007;;\r;;;\r\r{B};8;;",
    "sep line": f"sep=|\nSeite|sku\n{A}|007\n{B}|8",
    "title": f"Prices, March; all\n\nSeite,sku\n{A},007\n{B},8",
    "title with a url": f"Source,{B}/x\nurl,sku\n{A},007\n{B},8",
    "title that reads as a header": f"URLs\nurl,sku\n{A},007\n{B},8",
    "comments": f"# from the shop, March\nurl,sku\n{A},007\n#{A}/x,9\n{B},8\n# end",
    "joined exports": f"url,sku\n{A},007\nurl,sku\n{B},8",
    "pasted": f'```csv\n"url", "sku"\n"{A}", "007"\n{B},8\n```',
}


@pytest.mark.parametrize("content", TABLES.values(), ids=TABLES)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert read(content) == [(A, {"sku": "007"}), (B, {"sku": "8"})]


@pytest.mark.parametrize("path", ["urls.txt", "urls.csv"])
@pytest.mark.parametrize("top", ["", "url\n", "# pages, by hand\n", "Pages, March\n\n"])
def test_a_plain_list_keeps_its_commas_and_semicolons(path, top):
    urls = [f"{A},1", B, f"{A};v=2", f"{A}?to={A},{B}", f"{B}/x"]
    assert read(top + "\n".join(urls) + f'\n"{B},2" \n{A} # why', path) == [
        (u, None) for u in [*urls, f"{B},2", A]
    ]


def test_a_list_whose_every_url_holds_a_comma():
    urls = [f"{A}?ids=1,2", f"{B}/@52.5,13.4"]
    assert read("\n".join(urls), "urls.txt") == read("\n".join(["url", *urls])) == [(u, None) for u in urls]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_needs_no_header(delimiter):
    assert read(f"{A},x\n{B},y".replace(",", delimiter)) == [(A, {"column_2": "x"}), (B, {"column_2": "y"})]
    assert read(f"#1,{A}".replace(",", delimiter), "urls.txt") == [(A, {"column_1": "#1"})]


def test_every_entry_has_the_same_distinct_keys():
    first, second = read(f"url,n,N,,n_2,\n{A},1\n{B},1,2,3,4,")
    assert first[1] == {"n": "1", "N_3": "", "column_4": "", "n_2": ""}
    assert second[1] == {"n": "1", "N_3": "2", "column_4": "3", "n_2": "4"}


def test_the_url_column_is_the_named_one_else_the_one_headed_url():
    assert read(f"image,URL\n{B},{A}") == [(A, {"image": B})]
    assert read(f"Our Image,URL\n{B},{A}", column=" our image") == [(B, {"URL": A})]


def test_a_legacy_encoding_can_be_named():
    assert read(f"url,n\n{A},\xe9".encode("cp1252"), encoding="cp1252") == [(A, {"n": "\xe9"})]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "holds no URLs"),
        (f"url\n{A}\n\nsoon", {}, "row 4: 'soon' is not a URL"),
        (f"shop.example/a\n{B}", {}, "row 1: 'shop.example/a' is not a URL"),
        (f"url\nshop.example\n{B}", {}, "row 2"),
        (f"shop.example\n{B}", {}, "row 1"),
        (f"Seite,n\n,1\n{B},2", {}, "row 2"),
        (f"Seite,n\nsoon,1\n{B},2", {}, "row 2"),
        (f"url\n{A}\n#N/A", {}, "row 3"),
        ("url\nwww.shop.example", {}, "row 2"),
        (f"url,n\n{A},1\n,2", {}, "row 3: the URL is missing"),
        (f"{A} {B}", {}, "more than a URL"),
        (f"{A}\n{A},{B}", {}, "row"),
        (f"ours,theirs\n{A},{B}", {}, "'ours', 'theirs'.*discover.file.column"),
        (f"url,n\n{A},1", {"column": "link"}, "'url', 'n'"),
        (f"{A}?ids=1,2\n{B}?ids=3,4", {}, "row 1.*header row"),
        (f"url,n\n{A}?ids=1,2,x", {}, "row 2 has 3 cells"),
        (f'url,n\n{A},"x\n{B},y', {}, "row 2: a double quote"),
        (f'url,n\n{A},1\n{A},"x\n' + f"{B},y\n" * 9000, {}, "row 3"),
        (f'url,n\n{A},"x\n' + f"{B},y\n" * 9000, {}, "row 2"),
        (f"url,n\n{A},\xe9".encode("cp1252"), {}, "row 2.*discover.file.encoding"),
        (A, {"encoding": "ansi!"}, "no encoding"),
        ("https://me:hunter2@shop.example/", {}, "^(?!.*hunter2).*password"),
        (A + "a" * 2**20, {}, "limit"),
        (b"\xd0\xcf\x11\xe0\0\0", {}, r"\.xls"),
        (b"PK\x03\x04 cut short", {}, "xlsx"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_doubtful_file_is_refused_with_the_cause(content, options, message):
    with pytest.raises(JobError, match=message) as refusal:
        read(content, **options)
    assert "urls.csv" in str(refusal.value)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(
        st.tuples(st.text("a1,;|=", max_size=4), st.text('a1,;|\t"\n# \xe9', max_size=6)),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([1, -1]),
)
def test_what_a_csv_library_writes_is_read_back(rows, delimiter, encoding, order):
    text = io.StringIO()
    table = [["url", "note"], *([A + path, note] for path, note in rows)]
    csv.writer(text, delimiter=delimiter).writerows(row[::order] for row in table)
    entries = read(text.getvalue().encode(encoding))
    assert entries == [(A + path, {"note": note.strip()}) for path, note in rows]


def test_a_workbook_with_a_title_and_a_sheet_of_notes():
    def pad(book):
        book["Pages"]["C4"].number_format = "00000"

    rows = [
        ["Prices"],
        [],
        [None, "URL", "zip", "day"],
        [None, A, 1067, date(2026, 3, 1)],
        [None, B, "007", None, "x"],
    ]
    assert read(xlsx(pad, Notes=[["Read me"]], Pages=rows)) == [
        (A, {"zip": "01067", "day": "2026-03-01", "column_5": ""}),
        (B, {"zip": "007", "day": "", "column_5": "x"}),
    ]


def test_hyperlinks_count_unless_the_cell_shows_a_url():
    def link(book):
        book["S"]["A2"].hyperlink = A
        book["S"]["A4"].hyperlink = f"{B}/stale"

    rows = [["Product"], ["Bolt"], [f'=HYPERLINK("{B}","Nut")'], [A]]
    assert [url for url, _ in read(xlsx(link, S=rows))] == [A, B, A]


def test_a_formula_without_a_result_is_no_blank_row():
    with pytest.raises(JobError, match="sheet 'S', row 2 has a formula"):
        read(xlsx(S=[[A], ['=A1&"x"']]))


def test_one_of_several_sheets_must_be_named():
    book = xlsx(One=[[A]], Two=[[B]])
    assert read(book, sheet="two") == [(B, None)]
    for options in ({}, {"sheet": "Three"}):
        with pytest.raises(JobError, match="'One', 'Two'"):
            read(book, **options)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 2**20)
    book = io.BytesIO(xlsx(S=[[A]]))
    with zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**20))
    with pytest.raises(JobError, match="limit of 1 MB"):
        read(book.getvalue())


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (4006381333931.0, "General", "4006381333931"),
        (0.1 + 0.2, "General", "0.3"),
        (9.5, "0.00", "9.50"),
        (2.675, "0.00", "2.68"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, "#,##0.00\\ [$\u20ac-407]", "-1,234.50 \u20ac"),
        (-5, "0_);[Red](0)", "(5)"),
        (7, '"A0-"000', "A0-007"),
        (12345678, "00000\\-0000", "01234-5678"),
        (12345, "0.00E+00", "12345"),
        (True, "General", "TRUE"),
        (datetime.fromisoformat("2026-03-01T09:30"), "d/m/yy h:mm", "2026-03-01 09:30:00"),
    ],
)
def test_cells_read_as_they_are_shown(value, number_format, text):
    assert cell_text(value, number_format) == text
