"""`changes`, views as of a date, and the ways to fetch more than `select: changed` would."""

import csv
import io

import pyarrow.parquet as pq
import pytest

from tests.support.project import later
from tests.support.site import FIELDS, Site


@pytest.fixture
def site(project):
    return Site(project, 6)


def test_changes_are_listed_and_exported_and_so_is_an_earlier_view(cli, project, site):
    job = project.job(fields=FIELDS)
    project.run(job, later(hours=1))
    site.edit([1, 6])
    site.delete([2])
    assert "1 added, 1 changed, 1 removed" in cli.ahead("run", job, "--date", later(hours=2)).out

    assert "price  1 EUR  6 EUR" in cli("changes", job).out
    assert [row["change"] for row in cli("changes", job, "--json").json] == ["added", "changed", "removed"]
    assert (
        len(list(csv.DictReader(io.StringIO(cli("changes", job, "--from", later(), "--format", "csv").out))))
        == 9
    )
    cli("export", job, "--as-of", later(hours=1), "-o", "then.parquet")
    then = pq.read_table(project.folder / "then.parquet")
    assert sorted(then["price"].to_pylist()) == [f"{n} EUR" for n in range(6)]
    assert "--output" in cli("export", job, "--format", "parquet", code=1).err
    assert "no published run up to" in cli("export", job, "--as-of", "2020-01-01", code=1).err


def test_a_full_run_fetches_every_page_once(cli, project, site):
    job = project.job(fields=FIELDS, extract={"select": "changed", "limit": 4})
    for hours in (1, 2):
        project.run(job, later(hours=hours))
    site.bought()

    assert cli("plan", job, "--full", "--json").json["planned"] == 6
    assert cli.ahead("run", job, "--full", "--date", later(hours=3), "--json").json["coverage"] == "full"
    assert site.bought() == list(range(6))
    assert project.run(job, later(hours=4)).planned == 0
    assert "give no date" in cli.ahead("run", job, "--full", "--date", later(hours=4), code=1).err
    assert project.summary(job, later(hours=4)).state == "published"


def test_max_age_catches_an_edit_that_lastmod_hides(project, site):
    job = project.job(fields=FIELDS, extract={"select": "changed", "max_age": "3h"})
    project.run(job, later(hours=0))
    site.edit([1], lastmod=site.lastmods[1])
    site.edit([2])
    bought = []
    for hours in (2, 3, 4):
        site.bought()
        project.run(job, later(hours=hours))
        bought.append(site.bought())

    assert bought == [[2], [0, 1, 3, 4, 5], []]
    assert site.current() == site.truth()


def test_a_sitemap_with_no_lastmod_is_said_to_save_nothing(cli, project, site):
    site.lastmods = dict.fromkeys(site.lastmods, "")
    job = project.job(fields=FIELDS, extract={"select": "changed"})

    for done in (cli("plan", job), cli("run", job)):
        assert "saves nothing. `select: adaptive`" in done.out + done.err
