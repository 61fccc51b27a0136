"""What one page can and cannot do to a run."""

import csv
import io
import json

import pytest

from metered_fetch.dataset import Dataset
from metered_fetch.errors import ChecksFailed
from metered_fetch.parsing import worker
from metered_fetch.policy import checks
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


def test_a_body_is_searched_once_and_again_only_when_the_job_changes(project, box, monkeypatch):
    searched, find = [], checks.find_stand_in
    monkeypatch.setattr(
        checks, "find_stand_in", lambda page, **how: searched.append(page.url) or find(page, **how)
    )
    box.set(pages=5)
    project.run(project.job(fields=NAME))
    assert len(searched) == 5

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
