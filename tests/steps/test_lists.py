"""Paginated lists, judged by the shop's log and the published files."""

import json

import pytest

from metered_fetch.dataset import Dataset
from metered_fetch.errors import ChecksFailed, JobError
from metered_fetch.sandbox.messages import json_page
from tests.support.project import NOW, later

STYLES = {
    "cursor": ({"params": {"after": "{{ cursor }}"}, "paginate": {"cursor": {"json": "meta.cursor"}}}, 10),
    "next": ({"paginate": {"next": {"json": "meta.next"}}}, 10),
    "link": ({"paginate": {"next": {"header": "Link"}, "total": {"header": "X-Total-Count"}}}, 10),
    "page": ({"params": {"page": "{{ page }}"}, "paginate": {"first_page": 1}}, 11),
    "offset": (
        {
            "json": {"offset": "{{ page * 5 }}"},
            "paginate": {"first_page": 0, "total": {"json": "meta.count"}},
        },
        10,
    ),
}


def ids(project, job, date=NOW):
    return sorted(record["id"] for record in project.records(job, date))


@pytest.mark.parametrize("style", STYLES)
def test_ten_pages_cost_ten_requests_and_a_rerun_none(project, box, shop, style):
    settings, requests = STYLES[style]
    job = shop.api({"url": f"{box.site_url}/api/products", **settings})
    for _ in range(2):
        summary = project.run(job)
        assert (ids(project, job), summary.coverage) == (list(range(1, 51)), "full")
        assert shop.asked().total() == requests


def test_graphql_pages_by_a_cursor_in_its_variables(project, box, shop):
    step = {
        "url": f"{box.site_url}/graphql",
        "json": {
            "query": "query($after: String) { products(after: $after) { id }}",
            "variables": {"after": "{{ cursor }}"},
        },
        "paginate": {"cursor": {"json": "data.products.pageInfo | hasNextPage && endCursor"}},
    }
    job = shop.api(step, items={"json": "data.products.nodes"})
    project.run(job)
    assert (ids(project, job), shop.asked().total()) == (list(range(1, 51)), 10)
    assert json.loads(project.page_visits()[0].body)["variables"] == {}


@pytest.mark.parametrize(
    ("fault", "check", "fetched_again"),
    [
        ("challenge", "cut_short", 8),
        ("error", "cut_short", 8),
        ("loop", "loop", 10),
        ("short", "total", 10),
        (500, "cut_short", 8),
    ],
)
def test_a_list_that_ends_early_is_refused_and_a_replay_completes_it(
    project, box, shop, command, fault, check, fetched_again
):
    if fault == 500:
        box.fail("/api/products?after=Pj4%2BMTA%3D", 500, times=None)
    else:
        box.set(list_fault=fault)
    job = shop.api(shop.cursor)
    with pytest.raises(ChecksFailed) as refusal:
        project.run(job)
    assert check in [finding.check for finding in refusal.value.findings] and not project.published(job)

    box.set(list_fault=None), box.heal(), box.reset_books()
    project.run(job, replay="again")
    assert (ids(project, job), shop.asked().total()) == (list(range(1, 51)), fetched_again)


@pytest.mark.parametrize("fault", ["challenge", "login"])
@pytest.mark.parametrize("paginate", [{"next": {"css": "a[rel=next]"}}, {"first_page": 1}])
def test_a_wall_in_a_list_of_html_is_not_its_end(project, box, shop, fault, paginate):
    box.set(categories=1, list_fault=fault)
    params = {"page": "{{ page }}"} if "first_page" in paginate else {}
    step = {"url": f"{box.site_url}/category/1", "params": params, "paginate": paginate}
    with pytest.raises(ChecksFailed, match="on page 3"):
        project.run(shop.job(step, items={"css": "li.product"}, fields={"name": {"css": "a"}}))


@pytest.mark.slow
def test_one_broken_list_of_many_is_published_as_partial_and_without_its_first_pages(project, box, shop):
    box.set(pages=400, categories=40)
    box.fail("/api/products?category=7&page=2", 403, times=None)
    step = {
        "url": f"{box.site_url}/api/products",
        "for_each": {"category": {"from": 1, "to": 40}},
        "params": {"category": "{{ row.category }}", "page": "{{ page }}"},
        "paginate": {"first_page": 1, "total": {"json": "meta.count"}},
    }
    job = shop.api(step, fetch={"workers": 2})
    summary, records = project.run(job), project.records(job)
    assert (summary.coverage, summary.dead_letters, summary.records) == ("partial", 1, 390)
    assert {record["coverage"] for record in records} == {"partial"}
    assert all(record["category"] == (record["id"] - 1) % 40 + 1 != 7 for record in records)


@pytest.mark.slow
def test_a_stated_bound_is_noted_and_the_default_one_fails_until_it_is_raised(project, box, shop):
    def job(id, **bound):
        return shop.api(shop.cursor | {"paginate": shop.cursor["paginate"] | bound}, id=id)

    summary = project.run(job("bounded", max_pages=3))
    assert (summary.records, summary.coverage, "max_pages" in summary.notes[0]) == (15, "partial", True)

    box.set(pages=103, listing_size=1), box.reset_books()
    with pytest.raises(ChecksFailed, match="set max_pages"):
        project.run(job("long"))
    assert project.run(job("long", max_pages=200), replay="again").records == shop.asked().total() == 103


@pytest.mark.slow
def test_items_that_are_corrected_afterwards_do_not_pass_one_page_for_the_list(project, box, shop):
    step = {"url": f"{box.site_url}/api/products", **STYLES["page"][0]}
    # Every page then reads the same, so the second is taken for the end.
    project.run(shop.api(step, items={"json": "[{id: meta.count}]"}))
    with pytest.raises(ChecksFailed, match="not_stored"):
        project.run(shop.api(step))
    assert project.run(shop.api(step), replay="again").records == 50
    assert shop.asked().total() == 11


def test_a_grid_may_have_many_empty_cells_and_a_key_merges_its_overlaps(project, box, shop):
    step = {
        "url": f"{box.site_url}/api/stores",
        "for_each": {"lat": {"from": 46, "to": 56, "step": 0.5}, "lon": {"from": 4, "to": 14, "keep": False}},
        "json": {"lat": "{{ row.lat }}", "lon": "{{ row.lon }}"},
    }
    job = shop.api(step, items={"json": "stores"}, key="id", fetch={"workers": 2})
    summary = project.run(job)
    assert (ids(project, job), summary.records, shop.asked().total()) == (list(range(1, 13)), 12, 231)
    assert "lon" not in project.records(job)[0]


def test_an_error_with_status_200_is_no_empty_cell_and_is_fetched_again(project, box, shop):
    broken = {"2"}
    url = box.route(
        "/cell",
        lambda hit: json_page(
            {"error": "busy"} if hit.query["n"] in broken else {"items": [{"id": hit.query["n"]}]}
        ),
    )
    job = shop.api({"url": url, "for_each": {"n": [1, 2, 3]}, "params": {"n": "{{ row.n }}"}})
    with pytest.raises(ChecksFailed, match="busy"):
        project.run(job)
    broken.clear()
    assert (project.run(job, replay="again").records, shop.asked().total()) == (3, 4)


def test_items_that_match_in_no_reply_are_refused_and_an_empty_list_is_not(project, box, shop):
    step = {"url": f"{box.site_url}/api/products", **STYLES["cursor"][0]}
    with pytest.raises(ChecksFailed, match="an empty list of them"):
        project.run(shop.api(step, items={"json": "item"}))
    box.set(pages=0)
    assert project.run(shop.api(step, id="none")).records == 0


def test_a_total_may_be_written_for_people(project, box, shop):
    url = box.route("/all", "<h3>1,002 rows</h3><ul>" + "".join(f"<li>{n}</li>" for n in range(1001)))
    step = {"url": url, "paginate": {"total": {"css": "h3"}}}
    with pytest.raises(ChecksFailed, match="the 1,002 items that the site states, got 1,001"):
        project.run(shop.job(step, items={"css": "li"}, fields={"n": {"regex": r"\d+"}}))


def test_a_next_selector_that_never_matches_is_noted(project, box, shop):
    step = {"url": f"{box.site_url}/api/products", "paginate": {"next": {"json": "meta.nxt"}}}
    assert "paginate.next" in project.run(shop.api(step)).notes[0]


@pytest.mark.slow
def test_the_current_view_takes_a_list_whole(project, box, shop):
    job = shop.api(shop.cursor)
    project.run(job), box.remove([3, 4])
    project.run(job, later(seconds=1))
    assert len(Dataset(project.output, job.id).current()) == 48


def test_a_page_with_no_record_to_keep_does_not_end_a_counted_list(project, box, shop, command):
    step = {"url": f"{box.site_url}/api/products?page={{{{ page }}}}", "paginate": {"first_page": 1}}
    with pytest.raises(JobError, match="would end the list"):
        shop.api(step, items={"json": "items[?id > `47`]"})

    job = shop.api(step, fields={"id": {"json": "id", "type": "integer", "where": "value > 47"}})
    assert project.run(job).coverage == "full"
    assert [record["id"] for record in project.records(job)] == [48, 49, 50]
