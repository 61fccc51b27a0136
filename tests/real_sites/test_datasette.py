import pyarrow.parquet as pq
import pytest

from metered_fetch import Dataset
from metered_fetch.sandbox.messages import Page, error_page, json_page
from tests.real_sites.software import Datasette
from tests.support.project import NOW

pytestmark = pytest.mark.slow

IDS = list(range(10, 9510, 10))
TOWNS = ["a&b=c#d", "../admin", "{{ 7*7 }}", "Köln", "50% + 1"]
RECORDS = """
items: {json: rows}
fields: {id: {json: id, type: integer}, name: {json: name}}
"""
BY_LINK = f"""
discover:
  steps:
    - url: SITE/data/shops.json?_shape=objects&_size=100
      paginate: {{next: {{json: next_url}}, total: {{json: filtered_table_rows_count}}}}{RECORDS}"""
BY_OFFSET = """
discover:
  steps:
    - url: SITE/data.json?_shape=objects
      params:
        sql: select *, count(*) over () as n from shops order by id limit 100 offset {{ page * 100 }}
      paginate: {first_page: 0, total: {json: "rows[0].n"}}
items: {json: rows}
fields: {id: {json: id, type: integer}}
key: id
"""
BY_TOWN = """
connection: api
discover:
  steps:
    - url: SITE/data.json?_shape=array&sql=select+distinct+town+from+shops
      items: {json: "@"}
      fields: {town: {json: town}}
    - url: SITE/data/shops.json?_shape=objects&_size=100&town={{ row.town }}
      params: {_next: "{{ cursor }}"}
      paginate: {cursor: {json: next}, total: {json: filtered_table_rows_count}}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    datasette = Datasette(tmp_path_factory.mktemp("datasette"))
    with datasette.serving():
        yield datasette


@pytest.fixture
def site(server, front):
    server.sql("delete from shops")
    server.sql("insert into shops values (?, ?, ?)", [(n, f"Shop {n}", TOWNS[n // 10 % 5]) for n in IDS])
    return front(server.port)


def ids(project):
    return sorted(Dataset(project.output, "trial").records()["id"].to_pylist())


def test_rows_that_are_inserted_meanwhile_make_no_others_vanish(server, site, write, cli, project):
    job = write(BY_LINK)
    site.on_request(4, lambda: server.sql("insert into shops (id) values (1), (2), (3), (9999)"))

    assert "Coverage   full" in cli("run", job, "--date", NOW).out
    cli("run", job, "--date", NOW)
    cli("reparse", job, "--date", NOW)

    assert ids(project) == [*IDS, 9999]
    assert list(site.asked().values()) == [1] * 10


@pytest.mark.parametrize(
    "change", ["insert into shops (id) values (1), (2), (3)", "delete from shops where id < 40"]
)
def test_rows_that_move_between_offsets_are_never_lost(server, site, write, cli, project, change):
    job = write(BY_OFFSET)
    site.on_request(4, lambda: server.sql(change))

    if change.startswith("delete"):
        assert "950 items that the site states" in cli("run", job, "--date", NOW, code=1).err
        cli("replay", job, "--date", NOW)
    else:
        cli("run", job, "--date", NOW)

    assert ids(project) == (IDS[3:] if change.startswith("delete") else IDS)


@pytest.mark.parametrize(
    "fault",
    [
        error_page(404),
        json_page({"ok": False, "error": "SQL query took too long", "status": 400}),
        Page("<title>Just a moment...</title><p>Checking your browser</p>"),
        json_page({"rows": [], "next_url": None}),
    ],
    ids=["404", "error", "challenge", "empty"],
)
def test_a_fault_in_the_midst_is_refused_and_replayed(site, write, cli, project, fault):
    job = write(BY_LINK)
    site.on_request(6, lambda: fault)

    cli("run", job, "--date", NOW, code=1)
    assert not (project.output / "trial/records").exists()
    cli("replay", job, "--date", NOW)

    assert ids(project) == IDS
    # A list that fell short of its total may have changed anywhere.
    assert site.asked().total() == (16 if fault.body.startswith('{"rows') else 11)


@pytest.mark.parametrize("at", [1, 7])
def test_a_kill_costs_nothing_more_and_values_stay_text(site, write, cli, project, box, at):
    job = write(BY_TOWN + RECORDS)
    site.on_request(at, lambda: process.kill())
    process = cli.spawn("run", job, "--date", NOW)
    cli.finish(process, code=-9)

    cli("run", job, "--date", NOW)

    records = Dataset(project.output, "trial").records().to_pylist()
    assert sorted((each["id"], each["town"]) for each in records) == [(n, TOWNS[n // 10 % 5]) for n in IDS]
    assert list(site.asked().values()) == [1] * 11 and box.bill().pages == 11


def test_a_budget_stops_a_list_which_goes_on_when_it_is_raised(site, write, cli, project):
    cli("run", write(BY_LINK + "budget: {per_run: 5}"), "--date", NOW, code=1)
    assert 0 < site.asked().total() < 5

    cli("run", write(BY_LINK + "budget: {per_run: 50}"), "--date", NOW)

    assert ids(project) == IDS and site.asked().total() == 10


def test_a_lists_pages_keep_the_pace(site, write, cli, box):
    job = write(BY_LINK)
    job.write_text(job.read_text().replace("unlimited", "5/s"))

    cli("run", job)

    moments = [visit.at for visit in box.log()]
    assert len(moments) == 11 and moments[-1] - moments[0] > 1.5


def test_one_jobs_records_are_the_next_ones_urls(site, write, cli, project):
    link = "id: {json: id, type: integer, where: value < 40}, "
    link += "link: {value: '/data/shops/{{ record.id }}.json', type: url}"
    cli("run", write(BY_LINK.replace("id: {json: id, type: integer}", link)))
    shops = Dataset(project.output, "trial").records().select(["link"]).rename_columns(["url"])
    pq.write_table(shops, project.folder / "dags/shops.parquet")

    cli("run", write("discover: {file: shops.parquet}\nfields: {name: {json: 'rows[0][1]'}}", "details"))

    names = Dataset(project.output, "details").records()["name"].to_pylist()
    assert sorted(names) == ["Shop 10", "Shop 20", "Shop 30"]
