"""The snippets of docs/reference/output.md, as they stand there, over a month of runs with a field added half way."""

import re
import shutil
from datetime import timedelta
from decimal import Decimal

import duckdb
import pytest

from metered_fetch.sandbox import Sandbox
from metered_fetch.store.files.layout import stamp_of
from tests.support.project import NOW, ROOT, Project, later

DOCS = (ROOT / "docs/reference/output.md").read_text(encoding="utf-8")
NAME = {"name": {"css": "h1"}}
PRICE = {"price": {"css": ".price", "type": "decimal"}}


def snippet(language, holding):
    (found,) = (code for code in re.findall(rf"```{language}\n(.*?)```", DOCS, re.DOTALL) if holding in code)
    return found


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """Two real runs, the second with a price, and copies of each under the 14 days that follow it."""
    with Sandbox(pages=3) as box:
        project = Project(tmp_path_factory.mktemp("month"), box)
        for days, fields in ((0, NAME), (15, NAME | PRICE)):
            job, moment = project.job("shop_prices", fields=fields), later(days=days)
            project.run(job, moment)
            folder = project.published(job)[-1].parent
            for more in range(1, 15):
                shutil.copytree(folder, folder.with_name(f"run={stamp_of(moment + timedelta(more))}"))
        project.close()
    return project.folder


def run(code):
    exec(code, names := {})
    return names


def test_duckdb(month, monkeypatch):
    monkeypatch.chdir(month)

    rows = duckdb.connect().sql(snippet("sql", "read_parquet")).select("run, price").fetchall()

    assert len(rows) == 90 and len({run for run, _ in rows}) == 30
    assert sorted(run for run, price in rows if price == Decimal("84.19"))[0] == stamp_of(later(days=15))


def test_pandas(month, monkeypatch):
    monkeypatch.chdir(month)

    frame = run(snippet("python", "pd.read_parquet"))["df"]

    assert (len(frame), frame["price"].count(), frame["name"].count()) == (90, 45, 90)
    assert frame["logical_date"].min() == NOW


def test_dataset(month, monkeypatch):
    monkeypatch.chdir(month)

    names = run(snippet("python", "Dataset("))

    assert (len(names["df"]), names["df"]["price"].count()) == (90, 45)
    assert names["record"]["name"] in names["html"]
