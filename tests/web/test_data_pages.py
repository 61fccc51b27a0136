"""The pages that show a job's data, over real runs. test_data_in_browser.py puts them behind a real Airflow."""

import csv
import io
import json
import shutil
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from metered_fetch import Dataset
from metered_fetch.dataset import lookup
from metered_fetch.errors import ChecksFailed
from metered_fetch.sandbox.messages import Page
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.web import record
from metered_fetch.web.pages import respond
from metered_fetch.web.visit import Visit
from tests.store.releases import unpack
from tests.support.project import later
from tests.web.test_pages import ROOT, SCRIPT, Person, visit, words

pytestmark = pytest.mark.slow

JOB = "jobs/shop"
FIELDS = {
    "id": {"json": "id", "type": "integer"},
    "name": {"json": "name"},
    "price": {"json": "price", "type": "decimal"},
}


class Feed:
    """A JSON list of items, and a job that reads it once an hour."""

    def __init__(self, project, id="shop", **settings):
        self.project, self.id, self.items, self.hours = project, id, [], 0
        headers = {"Content-Type": "application/json"}
        project.box.route(f"/{id}.json", lambda hit: Page(json.dumps({"items": self.items}), headers=headers))
        self.settings = {
            "discover": {"urls": f"{project.box.site_url}/{id}.json"},
            "items": {"json": "items"},
            "fields": FIELDS,
            "key": "id",
            "expect": {"max_drop": "100%"},
        } | settings

    def publish(self, items):
        """Return the path of the run's page."""
        self.items, self.hours = items, self.hours + 1
        self.project.run(self.project.job(self.id, **self.settings), later(hours=self.hours))
        return f"jobs/{self.id}/runs/{stamp_of(later(hours=self.hours))}"


def priced(prices):
    return [{"id": id, "name": f"Thing {id}", "price": price} for id, price in prices.items()]


def cells(page, table):
    return [words(row, "td") for row in page.css(f"{table} tr")[1:]]


def column(page, number=0, table="#records"):
    return [row[number] for row in cells(page, table)]


def follow(project, link, **how):
    url = urlsplit(link.attrs["href"])
    fields = dict(parse_qsl(url.query, keep_blank_values=True))
    return visit(project, url.path.removeprefix(f"{ROOT}/"), **how, **fields)


def fetch(project, path, **fields):
    return respond(Visit(Person(), "GET", path, ROOT, fields), project.deployment, "secret")


def csv_rows(answer):
    return list(csv.DictReader(io.StringIO(b"".join(answer.body).decode("utf-8-sig"), newline="")))


def parquet_table(answer):
    return pq.ParquetFile(pa.BufferReader(b"".join(answer.body))).read()


def test_paging_shows_each_record_once_and_keeps_the_search_and_the_order(project):
    Feed(project).publish(priced({n: None if n == 7 else n % 60 for n in range(130)}))

    def everything(**query):
        pages = [visit(project, f"{JOB}/records", **query)]
        while link := pages[-1].css_first("[rel=next]"):
            pages.append(follow(project, link))
        return [int(id) for page in pages for id in column(page)]

    assert everything() == list(range(130))
    assert everything(q="thing 1") == [n for n in range(130) if str(n).startswith("1")]
    assert everything(q="59", **{"in": "price"}) == [59, 119]
    assert everything(q="thing", sort="price", desc="1") == [
        *sorted((n for n in range(130) if n != 7), key=lambda n: -(n % 60)),
        7,
    ]
    assert everything(empty="price") == [7]
    assert everything(q=".*") == everything(skip="900") == []
    assert everything(sort="nothing", skip="-1", empty="nothing", **{"in": "nothing"}) == list(range(130))


def test_the_current_view_a_view_as_of_a_date_and_a_runs_own_records(project, box):
    box.set(pages=4)
    job = project.job(fields={"price": {"css": ".price", "type": "decimal"}}, extract={"select": "changed"})
    project.run(job, later(hours=1))
    box.change([1], lastmod="2026-02-01T00:00:00Z")
    box.remove([2])
    project.run(job, later(hours=2))
    first, second = (stamp_of(later(hours=n)) for n in (1, 2))

    def shown(path=JOB, **query):
        page = visit(project, f"{path}/records", **query)
        assert words(page, "#total")[0].startswith(str(len(column(page))))
        assert len(csv_rows(fetch(project, f"{path}/records.csv", **query))) == len(column(page))
        return sorted(int(url.rpartition("/")[2]) for url in column(page))

    everything = shown(as_of=first)
    assert len(everything) == 4 and shown(unlisted="1") == everything == shown(f"{JOB}/runs/{first}")
    assert shown() == [n for n in everything if n != 2]
    assert shown(f"{JOB}/runs/{second}") == [1]
    assert "The first run is of" in visit(project, f"{JOB}/records", status=400, as_of="2001-01-01").text()
    visit(project, f"{JOB}/records.csv", status=400, as_of="some day")


def test_each_type_of_column_is_shown_searched_and_described(project):
    fields = FIELDS | {
        "tags": {"json": "tags", "all": True},
        "sizes": {"json": "sizes", "all": True, "type": "decimal"},
        "seller": {"json": "seller", "type": "json"},
        "day": {"json": "day", "type": "date"},
        "at": {"json": "at", "type": "datetime"},
        "sold": {"json": "sold", "type": "boolean"},
    }
    full = {
        "name": "Öl",
        "tags": ["red", "big"],
        "sizes": [1.5, 40],
        "seller": {"city": "Oslo"},
        "sold": True,
    }
    full |= {"day": "2026-03-04", "at": "2026-03-05T06:07:08Z"}
    items = [{"id": 1, "price": "$1,299.50", **full}, {"id": 2, "price": -3, "tags": [], "sold": False}]
    Feed(project, fields=fields).publish(items)

    assert cells(visit(project, f"{JOB}/records"), "#records")[0][:9] == [
        "1", "Öl", "1299.5", '["red", "big"]', "[1.5, 40]", '{"city": "Oslo"}',
        "2026-03-04", "2026-03-05 06:07:08 UTC", "true",
    ]  # fmt: skip
    for text in ("öL", "1299.5", "BIG", "oslo", "2026-03-04", "05T06:07:08Z", "2026-03-05 06:07", "true"):
        assert column(visit(project, f"{JOB}/records", q=text)) == ["1"], text
    assert column(visit(project, f"{JOB}/records", q="40", **{"in": "sizes"})) == ["1"]
    for name in fields:
        assert len(column(visit(project, f"{JOB}/records", sort=name))) == 2

    page = visit(project, f"{JOB}/columns")
    described = {row[0]: row[1:5] for row in cells(page, "#fields")}
    assert described["price decimal"] == ["100%", "0", "-3 to 1299.5", "2"]
    assert described["tags list of text"] == ["50%", "1", "3 characters", "2"]
    assert described["sizes list of decimal"] == ["50%", "1", "1.5 to 40", "2"]
    assert described["sold boolean"] == ["100%", "0", "false to true", "2"]
    assert described["day date"][2] == "2026-03-04" and "seller json" in described
    assert column(follow(project, page.css_first("#fields a"))) == ["2"]
    assert (
        parquet_table(fetch(project, f"{JOB}/records.parquet")) == Dataset(project.output, "shop").current()
    )


def test_a_runs_changes_have_old_and_new_values_and_whole_records(project):
    feed = Feed(project)
    feed.publish(priced({1: 10, 2: 20, 3: 30, 4: 0}))
    run = feed.publish(priced({1: 7.5, 3: None, 4: 1, 5: 50}))

    assert fetch(project, f"{JOB}/changes").headers["Location"] == f"{ROOT}/{run}/changes"
    assert f"{ROOT}/{run}/changes" in visit(project, run).html and "/records" in visit(project, JOB).html
    page = visit(project, f"{run}/changes")
    assert cells(page, "#changes") == [
        ["5", "added", "name Thing 5 price 50"],
        ["1", "changed", "price 10 7.5 -25.0%"],
        ["3", "changed", "price 30 null"],
        ["4", "changed", "price 0 1"],
        ["2", "removed", "name Thing 2 price 20"],
    ]
    assert words(page, ".chips a") == ["all 5", "added 1", "removed 1", "price changed 3"]
    assert column(follow(project, page.css(".chips a")[2]), table="#changes") == ["2"]
    assert column(visit(project, f"{run}/changes", q="7.5"), table="#changes") == ["1"]
    assert [row["new"] for row in csv_rows(fetch(project, f"{run}/changes.csv", field="price"))] == [
        "7.5",
        "",
        "1",
    ]
    assert "changed nothing" in visit(project, f"{feed.publish(feed.items)}/changes").text()


def test_a_change_deep_in_a_long_text_is_in_view(project):
    feed = Feed(project)
    feed.publish([{"id": 1, "name": f"{'word ' * 200}cheap"}])
    page = visit(project, f"{feed.publish([{'id': 1, 'name': 'word ' * 200 + 'dear'}])}/changes")
    assert words(page, "del")[0].endswith("word cheap") and words(page, "ins")[0].endswith("word dear")


def test_items_with_no_key_have_their_own_values_on_every_page_of_the_changes(project):
    feed = Feed(project, key=[])
    feed.publish(priced(dict.fromkeys(range(100), 1)))
    run = feed.publish(priced({n: 2 if n % 3 else 1 for n in range(99)}))

    pages = [visit(project, f"{run}/changes", skip=str(skip)) for skip in (0, 50, 100)]
    edited = [n for n in range(99) if n % 3]
    assert [row[2] for page in pages for row in cells(page, "#changes")] == [
        *(f"id {n} name Thing {n} price 2" for n in edited),
        *(f"id {n} name Thing {n} price 1" for n in [*edited, 99]),
    ]
    history = follow(project, pages[0].css_first("#changes a"))
    assert cells(history, "#history")[0][1:] == ["changed", "1", "Thing 1", "1 2"]
    assert "This page has 99 records" in history.text() and not history.css(".plot")


def test_a_page_with_too_many_items_to_compare_shows_no_false_change(project, monkeypatch):
    monkeypatch.setattr(lookup, "MOST_ROWS", 5)
    feed = Feed(project, key=[])
    first = feed.publish(priced(dict.fromkeys(range(20), 1)))
    second = feed.publish(priced({0: 2, **dict.fromkeys(range(10, 40), 1)}))

    assert column(visit(project, f"{first}/changes"), 2, "#changes")[0] == "id 0 name Thing 0 price 1"
    page = visit(project, f"{second}/changes")
    assert set(column(page, 2, "#changes")) == {""}
    history = follow(project, page.css_first("#changes a"))
    changed, rest, *_ = cells(history, "#history")
    assert changed[1:] == ["changed", "0", "Thing 0", "1 2"] and "too many items" in rest[1]
    assert "over 5 records" in history.text()


def test_a_records_history_and_its_plot_break_where_it_was_away(project, monkeypatch):
    feed = Feed(project)
    for price in (10, 10, 30, "away", 20, 20):
        run = feed.publish(priced({1: price, 2: 5} if price != "away" else {2: 5}))

    page = follow(project, visit(project, f"{run}/records").css_first("#records td a"))

    history = [
        ["added", "Thing 1", "20"],
        ["removed", "Thing 1", "30"],
        ["changed", "Thing 1", "10 30"],
        ["added", "Thing 1", "10"],
    ]
    assert [row[1:] for row in cells(page, "#history")] == history
    assert words(page, "figcaption") == ["price"] and words(page, ".ends") == ["30 10"]
    assert page.css_first(".plot .line").attrs["d"] == "M0.00 100.00H40.00V0.00H60.00M80.00 50.00H100.00"
    visit(project, f"{JOB}/record", status=404, **{"key.id": "9"})
    visit(project, f"{JOB}/record", status=404)

    monkeypatch.setattr(record, "SECONDS", -1)
    pages = [visit(project, f"{JOB}/record", **{"key.id": "1"})]
    while link := pages[-1].css_first("[rel=next]"):
        pages.append(follow(project, link))
    assert len(pages) == 6 and [row[1:] for each in pages for row in cells(each, "#history")] == history


def test_every_link_leads_to_its_own_record_whatever_the_key(project):
    feed = Feed(
        project, fields={"old": {"json": "a"}, "b": {"json": "b"}, "n": FIELDS["id"]}, key=["old", "b"]
    )
    keys = [("x", "y"), ("y", "x"), ("x", "x"), ("x", None), (None, "x"), ("a&b=c#/é+", SCRIPT), (None, None)]
    run = feed.publish([{"a": a, "b": b, "id": n} for n, (a, b) in enumerate(keys)])

    for path, table in (("records", "#records"), ("changes", "#changes")):
        for n, link in enumerate(links := visit(project, f"{run}/{path}").css(f"{table} td a")):
            assert [row[-1] for row in cells(follow(project, link), "#history")] == [str(n)]
        assert len(links) == len(keys)


def test_fields_that_come_go_and_change_their_type(project):
    feed = Feed(project, fields=FIELDS | {"price": {"json": "price"}})
    feed.publish(priced({1: "ten"}))
    feed.settings["fields"] = {"id": FIELDS["id"], "price": FIELDS["price"], "failed_since": {"json": "name"}}
    feed.publish(priced({1: 10}))
    run = feed.publish(priced({1: 12}))

    for path in (f"{JOB}/columns", f"{run}/changes"):
        visit(project, path)
    page = visit(project, f"{JOB}/records")
    assert "Thing 1" in cells(page, "#records")[0]
    assert words(follow(project, page.css_first("#records td a")), ".ends") == ["12 10"]


def test_a_sites_text_stays_text_in_pages_and_spreadsheets(project):
    texts = [SCRIPT, '"><img src=x>', "=cmd|' /C calc'!A0", "@SUM(A1)", "javascript:alert(1)", "{{ 7 * 7 }}"]
    feed = Feed(project, key="name")
    feed.publish([{"name": text, "price": 1} for text in texts])
    run = feed.publish([{"name": text, "price": -2} for text in texts])

    page = visit(project, f"{JOB}/records")
    assert column(page) == column(visit(project, f"{run}/changes"), table="#changes") == texts
    assert [words(follow(project, link), "h1")[0] for link in page.css("#records td a")] == [
        f"name: {each}" for each in texts
    ]
    for path in ("records", "columns", "changes"):
        assert visit(project, f"{run}/{path}", q=texts[1]).css_first("[name=q]").attrs["value"] == texts[1]
    answer = fetch(project, f"{JOB}/records.csv", q="A")
    assert answer.headers["Content-Disposition"] == 'attachment; filename="shop-current-filtered.csv"'
    assert [(row["name"], row["price"]) for row in csv_rows(answer)][1:3] == [
        (f"'{each}", "-2") for each in texts[2:4]
    ]


def test_only_those_who_may_read_the_dag_get_any_of_it(project):
    run = Feed(project).publish(priced({1: 1}))
    outsider = Person(hidden=("shop",))
    nothing = visit(project, "jobs/absent", outsider, status=404).html
    shared = ("records", "records.csv", "records.parquet", "columns", "changes")
    for base, own in ((JOB, ["record"]), (run, ["changes.csv", "changes.parquet", "accept"])):
        for path in (*shared, *own):
            assert visit(project, f"{base}/{path}", outsider, status=404, **{"key.id": "1"}).html == nothing
    assert column(visit(project, f"{JOB}/records", Person(may_trigger=False))) == ["1"]


def test_no_data_an_empty_run_and_files_out_of_reach_are_told_apart(project):
    pages = ("records", "columns", "changes")
    for path in pages:
        assert "No run of this job" in visit(project, f"{JOB}/{path}", Person(dags={"shop": "on"})).text()
    feed = Feed(project)
    empty = feed.publish([])
    for path in (f"{JOB}/records", f"{JOB}/columns", *(f"{empty}/{each}" for each in pages)):
        assert words(visit(project, path), "#total") == ["0"]
    assert csv_rows(fetch(project, f"{JOB}/records.csv")) == []
    assert "price" in parquet_table(fetch(project, f"{JOB}/records.parquet")).column_names

    run = feed.publish(priced({1: 1}))
    feed.settings["expect"] = {"contains": "Sold out"}
    with pytest.raises(ChecksFailed):
        feed.publish(feed.items)
    refused = f"{JOB}/runs/{stamp_of(later(hours=3))}"
    assert "has not been published" in visit(project, f"{refused}/records").text()
    visit(project, f"{refused}/records.csv", status=404)

    max(project.output.glob("shop/records/*/*")).write_bytes(b"damaged")
    assert "damaged" in visit(project, f"{JOB}/records.csv", status=503).text()
    shutil.rmtree(project.output)
    for path in (JOB, run):
        assert "needs access" in visit(project, f"{path}/records", status=503).text()


def test_an_output_on_an_object_store(project, tmp_path):
    project.deployment.open_folder = lambda url, conn_id: Folder.remote(
        MemoryFileSystem(), f"/{tmp_path.name}"
    )
    feed = Feed(project)
    runs = [feed.publish(priced({1: price})) for price in (1, 2, 3)]

    assert not project.output.exists()
    page = follow(project, visit(project, f"{JOB}/records").css_first("#records td a"))
    assert column(page, 3, "#history") == ["2 3", "1 2", "1"]
    assert column(visit(project, f"{runs[1]}/changes"), 2, "#changes") == ["price 1 2 +100.0%"]
    assert parquet_table(fetch(project, f"{JOB}/records.parquet"))["price"].to_pylist() == [3]

    feed.hours -= 1
    feed.settings["fields"] = FIELDS | {"again": {"json": "name"}}
    feed.publish(feed.items)
    assert "again" in words(visit(project, f"{JOB}/records"), "#records th")


def test_a_job_of_several_steps_and_one_with_no_fields(project, box):
    box.set(pages=3)
    project.run(project.job("bare"))
    steps = [
        {"url": f"{box.site_url}/steps.json", "items": {"json": "items"}, "fields": {"n": FIELDS["id"]}},
        {"url": box.site_url + "/product/{{ row.n }}"},
    ]
    Feed(project, "steps").items += [{"id": 1}, {"id": 2}]
    project.run(project.job(discover={"steps": steps}, fields={"name": {"css": "h1"}}))

    assert sorted(column(visit(project, f"{JOB}/records"), 1)) == ["1", "2"]
    for job in (JOB, "jobs/bare"):
        visit(project, f"{job}/columns")
        link = visit(project, f"{job}/records").css_first("#records td a")
        assert column(follow(project, link), 1, "#history") == ["added"]


def test_what_the_first_release_stored_is_shown_and_left_as_it_is(project):
    seen = unpack("0.1.0", project.folder)
    reviewed, before = [], {path: path.stat().st_mtime_ns for path in project.output.rglob("*")}
    for job in ("changed", "drifted", "listed", "archive"):
        data, page = Dataset(project.output, job), visit(project, f"jobs/{job}/records")
        assert words(page, "#total") == [str(len(seen["current"][job]))]
        assert len(csv_rows(fetch(project, f"jobs/{job}/records.csv"))) == len(seen["current"][job])
        assert column(follow(project, page.css_first("#records td a")), 1, "#history")
        visit(project, f"jobs/{job}/columns")
        for summary in data.runs():
            run = f"jobs/{job}/runs/{stamp_of(summary.logical_date)}"
            if summary.state == "published":
                kinds = data.changes(summary.logical_date)["change"].to_pylist()
                assert Counter(column(visit(project, f"{run}/changes"), 1, "#changes")) == Counter(kinds[:50])
            else:
                page = visit(project, f"{run}/accept", Person(dags={job: "on"}))
                assert page.css("#compared del") and words(page, "button") == ["Accept and publish"]
                reviewed.append(job)
    assert reviewed == ["drifted"]
    assert {path: path.stat().st_mtime_ns for path in project.output.rglob("*")} == before


def test_a_columns_decimals_line_up_and_lose_no_digit(project):
    Feed(project).publish(priced({1: "12.3", 2: "97.4455", 3: "12345678901234567890", 4: None}))
    shown = column(visit(project, f"{JOB}/records", sort="id"), 2)
    assert shown == ["12.3000", "97.4455", "12345678901234567890.0000", "null"]
