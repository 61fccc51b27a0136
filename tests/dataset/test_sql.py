"""A PostgreSQL table follows the current view."""

import pytest
import sqlalchemy as sa

from metered_fetch import Dataset
from metered_fetch.actions.reparse import reparse
from metered_fetch.errors import MeteredFetchError
from tests.support.postgres import Postgres
from tests.support.project import later
from tests.support.site import FIELDS, Site, number_of

pytestmark = pytest.mark.slow


@pytest.fixture
def engine():
    with Postgres() as server:
        yield sa.create_engine(server.database("warehouse"), poolclass=sa.pool.NullPool)


def sql(engine, query):
    with engine.begin() as connection:
        result = connection.execute(sa.text(query))
        return result.fetchall() if result.returns_rows else None


def test_the_table_follows_edits_deletions_old_runs_and_new_fields(project, engine):
    site, data = Site(project, 6), Dataset(project.output, "shop")
    job = project.job(fields=FIELDS, extract={"select": "changed"})

    def loaded():
        data.to_sql(engine, "My prices")
        return {number_of(url): price for url, price in sql(engine, 'select url, price from "My prices"')}

    project.run(job, later(hours=1))
    assert loaded() == site.truth()
    sql(engine, 'create view names as select name from "My prices"')
    site.edit([1, 6])
    site.delete([2])
    project.run(job, later(hours=2))
    assert loaded() == site.truth()
    reparse(project.pipeline(job, later(hours=1)))
    assert loaded() == site.truth()

    fields = FIELDS | {
        "price": {"css": ".price", "type": "decimal"},
        'in "%s" (all)': {"css": "li b", "all": True},
    }
    job = project.job(fields=fields, extract={"select": "changed"})
    for hours in (1, 2):
        reparse(project.pipeline(job, later(hours=hours)))
    assert loaded() == site.versions
    assert len(sql(engine, "select * from names")) == 6
    assert sql(engine, 'select * from "My prices" order by url')[0][-1] == '["0.0", "0.1", "0.2", "0.3"]'

    sql(engine, "create table customers as select 1 as id")
    with pytest.raises(MeteredFetchError, match="would be lost"):
        data.to_sql(engine, "customers")
    assert sql(engine, "select * from customers") == [(1,)]
