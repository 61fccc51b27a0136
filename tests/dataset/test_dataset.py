import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import fsspec
import pyarrow as pa
import pytest

from metered_fetch import Dataset
from metered_fetch.errors import MeteredFetchError
from tests.support.project import NOW, later

PRICE = {"price": {"css": ".price", "type": "decimal", "scale": 2}}


@pytest.fixture
def data(project, box):
    box.set(pages=4)
    return Dataset(project.output, "shop")


def latest(table):
    """The hours after NOW of each product's record."""
    rows = table.to_pylist()
    hours = {
        int(row["url"].rpartition("/")[2]): (row["logical_date"] - NOW) // timedelta(hours=1) for row in rows
    }
    assert len(hours) == len(rows)
    return hours


def test_records_by_run_day_and_range_across_an_added_field(project, data):
    for days in range(3):
        project.run(project.job(fields=PRICE if days else {}), later(days=days))

    assert [run.logical_date for run in data.runs(start=later(hours=1))] == [later(days=1), later(days=2)]
    assert data.records(NOW).num_rows == data.records(str(NOW.date())).num_rows == 4
    assert data.records(start=NOW.date(), end=later(days=1).date()).num_rows == 8
    assert data.records(end="2020-01-01").num_rows == 0
    prices = data.records(columns=["price"])["price"].to_pylist()
    assert prices[:4] == [None] * 4 and Decimal("84.19") in prices[4:8]
    assert pa.Table.from_batches(data.stream()) == data.records()


def test_a_field_whose_type_has_changed_loses_nothing(project, data):
    before = {"a": PRICE["price"], "b": PRICE["price"], "c": {"css": "button"}}
    after = {"a": {**PRICE["price"], "scale": 4}, "b": {"css": ".price"}, "c": {"css": "button", "all": True}}
    for hours, fields in enumerate((before, after)):
        project.run(project.job(fields=fields, extract={"include": "/1$"}), later(hours=hours))

    assert data.records(columns=["a", "b", "c"]).to_pydict() == {
        "a": [Decimal("84.19")] * 2,
        "b": ["84.19", "$84.19"],
        "c": [["Add to basket"]] * 2,
    }


def test_the_current_view_follows_changes_failures_and_removals(project, box, data):
    box.set(pages=8)
    job = project.job(extract={"select": "changed"})
    project.run(job)
    box.change([1, 2, 3, 4], lastmod="2026-02-01")
    box.fail("/product/2", 403, times=None)
    box.fail("/product/3", 410, times=None)
    box.remove(8)
    project.run(job, later(hours=1))
    assert latest(data.current()) == {1: 1, 2: 0, 4: 1, 5: 0, 6: 0, 7: 0}

    box.remove(3)
    project.run(job, later(hours=2))

    assert latest(data.current(keep_unlisted=True)) == {1: 1, 2: 0, 4: 1, 5: 0, 6: 0, 7: 0, 8: 0}


def test_the_current_view_takes_backfills_and_all_of_a_page_s_items(project, box, data):
    urls = [f"{box.site_url}/archive/{{{{ ds }}}}", f"{box.site_url}/archive/2026-01-01"]
    job = project.job(
        discover={"urls": urls}, backfill="live", items={"json": "items"}, fields={"n": {"json": "id"}}
    )
    for days in (0, -3, -2):
        project.run(job, later(days=days))

    rows = data.current().to_pylist()

    assert len(rows) == len({row["n"] for row in rows}) == 20
    assert {row["logical_date"] for row in rows if row["url"] == urls[1]} == {NOW}


def test_the_current_view_falls_back_when_parsing_again_drops_a_record(project, box, data):
    project.run(project.job())
    box.route("/product/1", "<h1>Sold out</h1>")
    project.run(project.job(), later(hours=1))
    project.run(project.job(expect={"contains": "basket"}), later(hours=1))

    assert latest(data.current()) == {1: 0, 2: 1, 3: 1, 4: 1}


def test_pages_of_records_and_dead_letters(project, box, data):
    box.route("/product/1", b"caf\xe9", headers={"content-type": "text/html; charset=latin1"})
    box.route("/product/2", "Go away", status=403)
    project.run(project.job(connection="direct"))

    pages = {record["url"]: data.page(record) for record in data.records().to_pylist()}
    (letter,) = data.dead_letters(NOW).to_pylist()

    assert pages[f"{box.site_url}/product/1"].text.endswith("café")
    assert all(page.url == url and page.status == 200 for url, page in pages.items())
    assert (letter["check"], data.page(letter).body) == ("status", b"Go away")
    sent = [row for row in data.attempts(NOW).to_pylist() if row["sent_at"]]
    assert len(sent) == len(box.log())
    assert abs(sent[0]["sent_at"] - NOW) < timedelta(hours=1)


def test_what_is_not_there_is_named(project, data):
    with pytest.raises(MeteredFetchError, match="Nothing has been published"):
        data.records()
    for hours in (0, 1):
        project.run(project.job(keep_pages="0"), later(hours=hours))
    with pytest.raises(MeteredFetchError, match="no published run of 2020-01-01"):
        data.records("2020-01-01")
    with pytest.raises(MeteredFetchError, match="keep_pages"):
        data.page(data.records(NOW).to_pylist()[0])


def test_a_job_file_or_a_url_opens_the_same_data(project, data, monkeypatch):
    job = project.job()
    project.run(job)
    monkeypatch.setenv("AIRFLOW__METERED_FETCH__OUTPUT", str(project.output))
    fsspec.filesystem("memory").put(str(project.output), "/copy", recursive=True)

    for other in (Dataset.of(job.path), Dataset.named("shop"), Dataset("memory://copy", "shop")):
        assert other.current().drop_columns(["confirmed_at", "failed_since"]) == data.records()


@pytest.mark.slow
def test_reading_needs_no_airflow(project, data):
    project.run(project.job())
    script = (
        "import sys; sys.modules['airflow'] = None; from metered_fetch import Dataset\n"
        "assert Dataset(sys.argv[1], 'shop').current().num_rows == 4"
    )
    subprocess.run([sys.executable, "-c", script, project.output], check=True)
