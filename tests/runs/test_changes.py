"""What each run says has changed, and the views that go with it."""

import json
import random
from datetime import timedelta
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from metered_fetch import Dataset
from metered_fetch.actions.reparse import reparse
from metered_fetch.errors import MeteredFetchError
from metered_fetch.runs.view.timeline import Timeline
from metered_fetch.sandbox.messages import Page
from metered_fetch.store.files.folder import BATCH_BYTES
from tests.stages.test_histories import killed_after
from tests.support.project import later
from tests.support.site import FIELDS, ITEMS, Site, number_of
from tests.support.views import assert_changes_fold, stored_changes

LENIENT = {"min_success": "10%", "max_drop": "100%"}
BY_ID = {
    "items": {"json": "items"},
    "fields": {"id": {"json": "id", "type": "integer"}, "price": {"json": "price", "type": "decimal"}},
    "key": "id",
    "connection": "direct",
}


@pytest.fixture
def site(project):
    return Site(project, 8)


@pytest.fixture
def data(project):
    return Dataset(project.output, "shop")


@pytest.fixture
def api(box):
    """Lists of prices by id, at /list/NAME. None fails."""
    api = SimpleNamespace(lists={}, url=f"{box.site_url}/list")

    def answer(name):
        if (prices := api.lists.get(name, {})) is None:
            return Page("No", 403)
        items = [{"id": id, "price": price} for id, price in prices.items()]
        return Page(json.dumps({"items": items, "list": name}), headers={"Content-Type": "application/json"})

    for name in "abc":
        box.route(f"/list/{name}", lambda hit, name=name: answer(name))
    return api


def told(data, date, by="url"):
    name = number_of if by == "url" else lambda value: value
    rows = data.changes(date).to_pylist()
    return sorted(
        (*filter(None, (row["change"], row["field"], row["old"], row["new"])), name(row[by])) for row in rows
    )


def prices(data, **how):
    return {row["id"]: float(row["price"]) for row in data.current(**how).to_pylist()}


@pytest.mark.parametrize("select", ["all", "changed"])
def test_an_edit_a_deletion_and_a_new_page_are_told_and_a_failure_is_not(project, site, data, select):
    job = project.job(fields=FIELDS, expect=LENIENT, extract={"select": select})
    assert project.run(job, later(hours=1)).changes == {"added": 8, "changed": 0, "removed": 0}
    site.edit([1, 3, 8])
    site.delete([2])
    site.broken.add(3)
    site.padding = 50

    summary = project.run(job, later(hours=2))

    assert told(data, later(hours=2)) == [
        ("added", 8),
        ("changed", "price", "1 EUR", "8 EUR", 1),
        ("removed", 2),
    ]
    assert (summary.changes, summary.published_again) == ({"added": 1, "changed": 1, "removed": 1}, False)
    assert data.changes().column_names == ["url", "logical_date", "change", "field", "old", "new"]
    rows = {number_of(row["url"]): row for row in data.current().to_pylist()}
    assert {n: row["failed_since"] for n, row in rows.items() if row["failed_since"]} == {3: later(hours=2)}
    assert rows[3]["confirmed_at"] < rows[1]["confirmed_at"]
    then = data.current(as_of=later(hours=1, minutes=30))
    assert sorted(then["price"].to_pylist()) == [f"{n} EUR" for n in range(8)]
    assert then["failed_since"].null_count == 8
    with pytest.raises(MeteredFetchError, match="no published run up to"):
        data.current(as_of=later(days=-2).date())


@pytest.mark.slow
def test_a_page_that_returns_unfetched_is_added_again(project, site, data):
    job = project.job(fields=FIELDS, extract={"select": "changed"})
    for hour, unlisted in enumerate([(), (4,), (), ()]):
        site.unlisted = set(unlisted)
        project.run(job, later(hours=hour))
    assert reparse(project.pipeline(job, later(hours=0))).published_again

    assert [told(data, later(hours=hour)) for hour in (1, 2, 3)] == [[("removed", 4)], [("added", 4)], []]
    assert [len(data.current(as_of=later(hours=hour))) for hour in range(4)] == [8, 7, 8, 8]


def test_a_replay_moves_a_change_to_the_run_that_it_belongs_to(project, site, data):
    job = project.job(fields=FIELDS, expect=LENIENT)
    project.run(job, later(hours=1))
    site.edit([5])
    site.broken.add(5)
    project.run(job, later(hours=2))
    site.heal()
    project.run(job, later(hours=3))
    change = [("changed", "price", "5 EUR", "8 EUR", 5)]
    assert (told(data, later(hours=2)), told(data, later(hours=3))) == ([], change)

    project.run(job, later(hours=2), replay="once")

    assert (told(data, later(hours=2)), told(data, later(hours=3))) == (change, [])
    assert stored_changes(project) == data.changes().to_pylist()


def test_a_view_that_is_being_read_outlasts_a_run_that_is_published_again(project, site, data):
    job = project.job(fields=FIELDS, expect=LENIENT)
    site.broken.update([1, 4, 6])
    project.run(job)
    view = data.stream_current()
    site.heal()
    project.run(job, replay="once")

    assert sorted(map(number_of, view.read_all()["url"].to_pylist())) == [0, 2, 3, 5, 7]


@pytest.mark.slow
def test_long_texts_are_compared_a_few_at_a_time(project, box):
    for hour, word in enumerate("ab"):
        items = [{"id": n, "text": word * 100_000} for n in range(400)]
        urls = [box.route(f"/texts/{part}", json.dumps(items[part::4])) for part in range(4)]
        fields = {"id": {"json": "id"}, "text": {"json": "text"}}
        project.run(
            project.job(
                discover={"urls": urls}, items={"json": "@"}, fields=fields, key="id", connection="direct"
            ),
            later(hours=hour),
        )

    timeline = Timeline(project.deployment.files(project.job()))
    sizes = [batch.nbytes for batch in timeline.changes_of(next(timeline.steps(1)))]
    assert sum(sizes) > 400 * 200_000 and max(sizes) < 4 * BATCH_BYTES


def test_items_with_no_key_are_compared_as_a_set(project, site, data):
    job = project.job(**ITEMS)
    project.run(job, later(hours=1))
    site.items.update({1: 5, 2: 2})
    project.run(job, later(hours=2))

    assert told(data, later(hours=2)) == [("added", 1), ("removed", 2), ("removed", 2)]


def test_with_a_key_a_renamed_url_is_a_change(project, box, data):
    for path in ("/old", "/new"):
        box.route(path, lambda hit: "<h1 class=name>Kettle</h1><p class=price>5</p>")
    for hour, path in enumerate(("/old", "/new")):
        job = project.job(fields=FIELDS, key="name", discover={"urls": box.site_url + path})
        project.run(job, later(hours=hour))

    assert told(data, later(hours=1), "name") == [
        ("changed", "url", f"{box.site_url}/old", f"{box.site_url}/new", "Kettle")
    ]
    assert len(data.current()) == 1


@pytest.mark.parametrize(
    "where",
    ["params", "steps", *(pytest.param(each, marks=pytest.mark.slow) for each in ("url", "year", "header"))],
)
def test_asking_for_what_was_modified_builds_up_the_whole_table(project, api, data, where):
    url, after = f"{api.url}/a", {"modified_after": "{{ window_start }}"}
    settings = {
        "params": {"discover": {"urls": url}, "fetch": {"params": after}},
        "url": {"discover": {"urls": url + "?modified_after={{ window_start | urlencode }}"}},
        "header": {
            "discover": {"urls": url},
            "fetch": {"headers": {"X-Modified-After": "{{ window_start }}"}},
            "expect": LENIENT,
        },
        "year": {"discover": {"urls": url + "?modified_in={{ ds[:4] }}"}},
        "steps": {"discover": {"steps": [{"url": url, "params": after}]}},
    }
    job = project.job(**BY_ID, **settings[where], schedule="1h")
    for hour, modified in enumerate([dict.fromkeys(range(1, 60), 10), {7: 9.5, 8: 10}, {}, {60: 1}]):
        api.lists["a"] = modified
        project.run(job, later(hours=2 * hour))

    assert prices(data) == {**dict.fromkeys(range(1, 60), 10), 7: 9.5, 60: 1}
    assert [told(data, later(hours=hour), "id") for hour in (2, 4, 6)] == [
        [("changed", "price", "10", "9.5", 7)],
        [],
        [("added", 60)],
    ]


@pytest.mark.parametrize("by_steps", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_only_a_list_read_whole_removes_a_record(project, api, data, by_steps):
    urls = [f"{api.url}/a", f"{api.url}/b"]
    steps = [{"url": api.url + "/{{ row.name }}", "for_each": {"name": ["a", "b"]}}]
    job = project.job(**BY_ID, discover={"steps": steps} if by_steps else {"urls": urls}, expect=LENIENT)
    history = [
        ({1: 1, 2: 2, 3: 3}, {4: 4, 5: 5}),
        ({1: 1}, None),  # 2 has moved to the list that fails, and 3 is deleted.
        ({1: 1}, None),
        ({1: 1}, {2: 2, 4: 4}),
    ]
    for hour, lists in enumerate(history):
        api.lists.update(zip("ab", lists, strict=True))
        project.run(job, later(hours=hour))

    assert told(data, later(hours=1), "id") == told(data, later(hours=2), "id") == []
    assert [row for row in told(data, later(hours=3), "id") if row[0] != "changed"] == [
        ("removed", 3),
        ("removed", 5),
    ]
    assert sorted(prices(data)) == [1, 2, 4]
    assert sorted(prices(data, keep_unlisted=True)) == [1, 2, 3, 4, 5]


def test_a_list_that_is_cut_short_removes_nothing(project, box, data):
    box.set(pages=20, listing_size=5)
    for hour, most in enumerate((10, 2)):
        step = {
            "url": f"{box.site_url}/api/products",
            "params": {"after": "{{ cursor }}"},
            "paginate": {"cursor": {"json": "meta.cursor"}, "max_pages": most},
        }
        settings = BY_ID | {"fields": {"id": {"json": "id"}}}
        summary = project.run(
            project.job(**settings, discover={"steps": [step]}, expect=LENIENT), later(hours=hour)
        )

    assert (summary.records, len(data.current()), len(data.changes(later(hours=1)))) == (10, 20, 0)


@pytest.mark.slow
def test_a_key_that_is_added_later_counts_for_the_earlier_runs(project, api, data):
    settings = {**BY_ID, "discover": {"urls": f"{api.url}/a"}}
    for hour, (key, price) in enumerate([([], 1), ([], 2), ("id", 2)]):
        api.lists["a"] = {1: price, 2: 7}
        project.run(project.job(**settings | {"key": key}), later(hours=hour))

    assert told(data, later(hours=1), "id") == [("changed", "price", "1", "2", 1)]
    assert_changes_fold(data, key="id")


def test_a_backfill_goes_before_the_runs_that_are_there(project, api, data):
    job = project.job(**BY_ID, discover={"urls": api.url + "/a?day={{ ds }}"}, schedule="@daily")
    day = later(days=-9).replace(hour=0, minute=0, second=0)
    for offset, prices_then in ((2, {1: 3}), (0, {1: 1, 2: 1}), (1, {1: 2})):
        api.lists["a"] = prices_then
        project.run(job, day + timedelta(offset), kind="backfill")

    assert [told(data, day + timedelta(offset), "id") for offset in range(3)] == [
        [("added", 1), ("added", 2)],
        [("changed", "price", "1", "2", 1)],
        [("changed", "price", "2", "3", 1)],
    ]
    assert stored_changes(project) == data.changes().to_pylist()


@pytest.mark.slow
def test_a_publish_that_is_killed_at_any_write_leaves_the_changes_true(project, site, data):
    job = project.job(fields=FIELDS, extract={"select": "changed"})
    project.run(job, later(hours=0))
    for writes in range(1, 11):
        site.edit([writes % 4, 100 + writes])
        site.delete({99 + writes} & site.versions.keys())
        pipeline = project.pipeline(job, later(hours=writes))
        for stage in (pipeline.discover, pipeline.extract, pipeline.fetch, pipeline.parse, pipeline.verify):
            stage()
        with killed_after(writes):
            pipeline.publish()
        assert_changes_fold(data, last=2)
        for path in (project.output / "shop" / "changes").glob("*/*"):
            assert (project.output / "shop" / "records" / path.parent.name / "records.parquet").exists()
            assert pq.ParquetFile(path).read().num_rows
    project.run(job, later(hours=20))

    assert site.current() == site.truth()
    assert stored_changes(project) == data.changes().to_pylist()


def run_over(project, job, api, hour, **lists):
    """Change these lists, and fetch no others."""
    api.lists.update(lists)
    project.run(job, later(hours=hour), urls=[f"{api.url}/{name}" for name in lists])


@pytest.mark.parametrize("together", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_key_on_two_pages_is_removed_when_both_have_dropped_it(project, api, data, together):
    job = project.job(**BY_ID, discover={"urls": [f"{api.url}/a", f"{api.url}/b"]}, expect=LENIENT)
    run_over(project, job, api, 0, b={1: 1, 3: 3}, **({"a": {1: 1, 2: 2}} if together else {}))
    if not together:
        run_over(project, job, api, 1, a={1: 1, 2: 2})
    run_over(project, job, api, 2, a={2: 2})
    assert told(data, later(hours=2), "id") == []
    assert sorted(data.current()["id"].to_pylist()) == [1, 2, 3]

    run_over(project, job, api, 3, b={3: 3})
    assert told(data, later(hours=3), "id") == [("removed", 1)]
    assert sorted(data.current(keep_unlisted=True)["id"].to_pylist()) == [1, 2, 3]
    assert_changes_fold(data, "id")


@pytest.mark.slow
def test_a_key_outlasts_its_page_while_a_failing_one_has_it(project, api, data):
    api.lists.update(a={1: 1, 2: 2}, b={1: 1, 3: 3}, c={4: 4})
    for hour, names in enumerate(["abc", "bc", "bc", "c"]):
        job = project.job(**BY_ID, discover={"urls": [f"{api.url}/{name}" for name in names]}, expect=LENIENT)
        project.run(job, later(hours=hour))
        api.lists["b"] = None
    assert [told(data, later(hours=hour), "id") for hour in (1, 2, 3)] == [
        [("removed", 2)],
        [],
        [("removed", 1), ("removed", 3)],
    ]
    assert sorted(prices(data, as_of=later(hours=1))) == [1, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("behind", ["step", "empty list"])
def test_a_record_may_have_moved_to_a_list_that_was_not_reached(project, box, api, data, behind):
    broken = set()
    for name in "ab":
        link = f'<a href="/list/{name}">{name}</a>'
        box.route(
            f"/aisle/{name}", lambda hit, name=name, link=link: Page(link, 403 if name in broken else 200)
        )
    aisles = {
        "url": box.site_url + "/aisle/{{ row.name }}",
        "for_each": {"name": ["a", "b"]},
        "fields": {"link": {"css": "a", "type": "url", "keep": False}},
    }
    job = project.job(**BY_ID, discover={"steps": [aisles, {"url": "{{ row.link }}"}]}, expect=LENIENT)
    api.lists.update(a={1: 1, 2: 2, 3: 3}, b={4: 4} if behind == "step" else {})
    project.run(job, later(hours=0))
    api.lists.update(a={1: 1}, b={2: 2, 4: 4} if behind == "step" else None)
    broken.update("b" if behind == "step" else "")
    for hour in (1, 2):
        project.run(job, later(hours=hour))
        assert told(data, later(hours=hour), "id") == []

    broken.clear()
    api.lists["b"] = {2: 2, 4: 4}
    project.run(job, later(hours=3))
    assert [row for row in told(data, later(hours=3), "id") if row[0] == "removed"] == [("removed", 3)]
    assert_changes_fold(data, "id")


@pytest.mark.slow
def test_the_view_has_each_key_that_some_list_had_when_last_read(project, api, data):
    job = project.job(**BY_ID, discover={"urls": [f"{api.url}/{name}" for name in "abc"]}, expect=LENIENT)
    dice, held = random.Random(1), []
    for hour in range(10):
        names = dice.sample("abc", dice.randint(1, 3))
        run_over(
            project, job, api, hour, **{name: dict.fromkeys(dice.sample(range(6), 3), hour) for name in names}
        )
        held.append(sorted(set().union(*api.lists.values())))
    assert [sorted(data.current(as_of=later(hours=hour))["id"].to_pylist()) for hour in range(10)] == held
    assert_changes_fold(data, "id")
