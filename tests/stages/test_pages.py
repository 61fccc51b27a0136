"""What one page can and cannot do to a run."""

import csv
import io
import json
import random

import pytest

from metered_fetch.dataset import Dataset
from metered_fetch.errors import ChecksFailed
from metered_fetch.parsing import worker
from metered_fetch.policy import checks
from metered_fetch.stages.parse import examiner
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.pages import PageFiles
from tests.support.command import Command

NAME = {"name": {"css": "h1"}}


def test_each_kind_of_bad_page_costs_only_itself(project, box, monkeypatch):
    monkeypatch.setattr(worker, "SECONDS", 0.5)
    monkeypatch.setattr(worker, "SECONDS_PER_MB", 0)
    box.set(pages=8)
    box.route("/product/1", "<h1>Page introuvable</h1>")
    box.route("/product/2", "", 302, {"Location": "/"})
    box.route("/product/3", "<div>" * 400_000)
    box.route("/product/4", "<title>Access denied</title><p>Reference 18.4</p>")
    job = project.job(fields=NAME, expect={"min_success": "60%"})

    assert project.run(job).unpublished == {"gone": 2, "unreadable": 1, "challenge": 1}
    assert sorted(record["url"][-1] for record in project.records(job)) == list("5678")
    assert box.bill().pages == 8


def test_pages_of_one_template_take_little_room_and_each_gives_its_own_record(project, box, monkeypatch):
    monkeypatch.setattr(examiner, "_BATCH_BYTES", 100_000)
    draw = random.Random(0)
    menus = ["".join(f'<a href="/c/{draw.randbytes(20).hex()}">More</a>' for _ in range(1000)) for _ in "ab"]
    pages = {f"/product/{n}": f"{menus[n % 2]}<h1>Lamp {n}</h1>{menus[n % 2]}" for n in range(1, 31)}
    box.set(pages=len(pages))
    for path, page in pages.items():
        box.route(path, page)
    job = project.job(fields=NAME)
    project.run(job)

    records, data = project.records(job), Dataset(project.output, "shop")
    assert sorted(each["name"] for each in records) == sorted(f"Lamp {n}" for n in range(1, 31))
    for each in records:
        assert data.page(each).text == pages[each["url"].removeprefix(box.site_url)]
    assert sum(path.stat().st_size for path in project.output.rglob("pages/*")) < 120_000


def test_a_damaged_page_stops_a_reparse_and_is_no_dead_letter(project, box):
    box.set(pages=3)
    project.run(job := project.job(fields=NAME))
    before = project.records(job)
    files = PageFiles(Folder.local(project.output / "shop" / "runs"))
    for segment in files.segments(files.runs.names()[0]):
        rows = files.read(segment).values()
        files.write(
            segment, [row._replace(body=row.body and row.body.replace(b"<h1", b"<h2")) for row in rows]
        )

    project.job(fields={**NAME, "title": {"css": "title"}})
    assert "is damaged" in Command(project)("reparse", "shop", code=1).err
    assert project.records(job) == before


def test_a_body_is_searched_once_and_again_only_when_the_job_changes(project, box, monkeypatch, tmp_path):
    searched, find = tmp_path / "searched", checks.find_stand_in

    def noting(page, **how):
        with searched.open("a") as notes:  # Parse searches in a child.
            print(page.url, file=notes)
        return find(page, **how)

    monkeypatch.setattr(checks, "find_stand_in", noting)
    box.set(pages=5)
    project.run(project.job(fields=NAME))
    assert len(searched.read_text().split()) == 5

    with pytest.raises(ChecksFailed, match="contains on 5 URLs"):
        project.run(project.job(fields=NAME, expect={"not_contains": "Add to basket"}))
    assert box.bill().pages == 5


def test_json_html_markdown_and_headers_reach_the_dataset_and_its_exports(project, box):
    page = '<main><h1>Guide</h1><pre>a\n  b</pre></main><script>s = {n: 1.50, tags: ["x", {}]}</script>'
    url = box.route("/guide", page, 200, {"X-Edition": "4"})
    fields = {
        "state": {"within": {"css": "script"}, "json": "@", "type": "json"},
        "tags": {"within": {"css": "script"}, "json": "tags", "type": "json", "all": True},
        "heading": {"css": "h1", "type": "html"},
        "text": {"css": "main", "type": "markdown"},
        "edition": {"header": "x-edition", "type": "integer"},
    }
    project.connect("direct", "direct", allow_private=True)
    job = project.job(connection="direct", discover={"urls": url}, fields=fields)
    project.run(job)
    stored = {
        "state": '{"n": 1.50, "tags": ["x", {}]}',
        "tags": ['"x"', "{}"],
        "heading": "<h1>Guide</h1>",
        "text": "# Guide\n\n```\na\n  b\n```",
        "edition": 4,
    }

    assert Dataset(project.output, job.id).current(columns=list(fields)).to_pylist() == [stored]
    cli, columns = Command(project), ("--columns", ",".join(fields))
    for which in ((), ("--current",)):
        line = cli("export", job, "--format", "jsonl", *columns, *which).out
        assert json.loads(line) == stored | {"state": {"n": 1.5, "tags": ["x", {}]}, "tags": ["x", {}]}
    (row,) = csv.DictReader(io.StringIO(cli("export", job, *columns).out))
    assert (row["state"], row["text"]) == (stored["state"], stored["text"])
