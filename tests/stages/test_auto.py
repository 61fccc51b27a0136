"""`auto` in whole runs."""

import pytest

from metered_fetch.errors import ChecksFailed
from tests.support.project import later


def test_the_summary_names_the_fields_that_are_null_on_every_page(project, box):
    box.set(pages=3)
    job = project.job(auto="product", fields={"colour": {"css": ".colour"}, "heading": {"css": "h1"}})

    own, auto = project.run(job).notes

    assert "`colour`" in own and "heading" not in own and "gtin" not in own
    assert "`gtin`" in auto and "`price`" not in auto


def test_adding_auto_reads_the_stored_pages_again(project, box):
    box.set(pages=3)
    project.run(project.job(fields={"heading": {"css": "h1"}}))
    box.reset_books()

    project.run(job := project.job(auto="product", fields={"heading": {"css": "h1"}}))

    assert all(row["price"] and row["name"] == row["heading"] for row in project.records(job))
    assert not box.log()


def test_a_column_of_auto_that_vanishes_is_drift(project, box):
    paths, code = [f"/cup-{n}" for n in range(30)], ["<p>SKU: C-1</p>"]
    urls = [
        box.route(
            path,
            lambda hit: (
                f'<h1>Cup {hit.path}</h1><p class="price">\u20ac3</p><button>Buy now</button>{code[0]}'
            ),
        )
        for path in paths
    ]
    job = project.job(auto="product", discover={"urls": urls})
    project.run(job)
    code[0] = "<p>Made of clay</p>"

    with pytest.raises(ChecksFailed, match="sku"):
        project.run(job, later(hours=1))
