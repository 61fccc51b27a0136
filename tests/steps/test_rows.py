"""Steps that lead on to each other."""

from decimal import Decimal
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from metered_fetch.dataset import Dataset
from metered_fetch.errors import BudgetExceeded, ChecksFailed, DiscoveryError, Skip, Wait
from metered_fetch.sandbox.messages import json_page
from metered_fetch.traffic.runner import Runner
from tests.support.project import NOW, later, wait_for

LINKS = {"items": {"json": "@"}, "fields": {"link": {"json": "link", "keep": False}, "tag": {"json": "tag"}}}
HEADING = {"name": {"css": "h1"}}


def test_rows_hand_their_columns_on_and_each_reply_is_requested_once(project, shop):
    job = shop.shelf(fetch={"workers": 3})
    project.run(job), project.run(job)
    records = project.records(job)
    assert list(records[0])[-4:] == ["aisle", "listed", "name", "price"]
    assert len(records) == 50 and all(record["listed"] == record["price"] > 0 for record in records)
    assert all(
        record["aisle"] == f"Category {(int(record['name'].split()[-1]) - 1) % 4 + 1}" for record in records
    )
    assert (len(shop.asked()), shop.asked().total()) == (63, 63)


def test_two_rows_that_make_one_request_pay_once_and_both_get_its_record(project, box, shop):
    rows = [{"link": "/product/1", "tag": tag} for tag in ("new", "sale", "sale")] + [{"link": None}]
    url = box.route("/links", lambda hit: json_page(rows))
    job = shop.job({"url": url, **LINKS}, {"url": "{{ row.link }}"}, fields=HEADING)
    assert project.run(job).unpublished == {"invalid": 1}
    assert [record["tag"] for record in project.records(job)] == ["new", "sale"]
    assert shop.asked() == {"/links": 1, "/product/1": 1}


def test_a_reply_that_two_steps_ask_for_is_requested_once(project, box, shop):
    url = f"{box.site_url}/api/products"
    counting = {
        "url": url,
        "params": {"page": 1},
        "fields": {"count": {"json": "meta.count", "type": "integer"}},
    }
    job = shop.api(counting, {"url": url, "for_each": {"n": [1, 2]}, "params": {"page": "{{ row.n }}"}})
    assert (project.run(job).records, shop.asked().total()) == (10, 2)


@pytest.mark.parametrize("text", ["a&b=c#d", "../admin", "{{ 7*7 }}"])
def test_a_value_from_a_site_stays_text(project, box, shop, text):
    url = box.route("/links", lambda hit: json_page([{"tag": text}, {"tag": ".."}]))
    last = {"url": box.site_url + "/private-not/{{ row.tag }}".replace("private-not", "p"), "params": {"q": "{{ row.tag }}"},
            "form": {"f": "{{ row.tag }}"}, "headers": {"X-Tag": "{{ row.tag }}"}}  # fmt: skip
    project.run(shop.job({"url": url, **LINKS}, last, expect={"status": 404}))
    (visit,) = project.page_visits()[1:]
    parts = urlsplit(visit.path)
    assert [unquote(each) for each in parts.path.split("/")] == ["", "p", text]
    assert (parse_qs(parts.query), parse_qs(visit.body)) == ({"q": [text]}, {"f": [text]})
    assert visit.headers["X-Tag"] == text


def test_links_obey_the_jobs_sites_and_robots_txt_in_every_step(project, box, shop):
    (elsewhere,) = box.add_hosts(1)
    links = [{"link": link} for link in ("/more", "/private/list", f"{elsewhere}/more")]
    onward = [{"link": link} for link in ("/product/1", "/private/page", f"{elsewhere}/product/2")]
    box.route("/more", lambda hit: json_page(onward))
    first = {
        "url": box.route("/links", lambda hit: json_page(links)),
        "items": {"json": "@"},
        "fields": {"url": {"json": "link"}},
    }
    summary = project.run(
        shop.job(first, first | {"url": "{{ row.url }}"}, {"url": "{{ row.url }}"}, fields=HEADING)
    )
    assert shop.asked() == {"/links": 1, "/more": 1, "/product/1": 1}
    assert summary.unpublished == {"robots": 2, "off_site": 2}


def test_a_failed_request_of_an_earlier_step_is_a_dead_letter_and_a_replay_goes_on_from_it(
    project, box, shop, command
):
    box.fail("/category/2?page=2", 500, times=None)
    job = shop.shelf(fetch={"workers": 2})
    with pytest.raises(ChecksFailed, match="on page 2"):
        project.run(job)
    assert f"{box.site_url}/category/2" in command("dead-letters", job, "--date", NOW).out

    box.heal(), box.reset_books()
    summary = project.run(job, replay="again")
    assert (summary.records, summary.coverage, summary.dead_letters) == (50, "full", 0)
    assert shop.asked().total() == 2 + 8
    assert len({record["url"] for record in project.records(job)}) == 50


@pytest.mark.slow
def test_an_accepted_gap_is_partial_and_removes_nothing_from_the_current_view(project, box, shop):
    job = shop.shelf()
    project.run(job)
    box.fail("/category/2", 403, times=None), box.remove(1)
    with pytest.raises(ChecksFailed):
        project.run(job, later(seconds=1))
    assert project.run(job, later(seconds=1), accept=True).coverage == "partial"
    assert len(Dataset(project.output, job.id).current()) >= 49
    box.heal()
    project.run(job, later(seconds=2))
    assert len(Dataset(project.output, job.id).current()) == 49


def test_a_first_step_that_fails_says_why(project, box, shop):
    box.fail("/categories", 403, times=None)
    with pytest.raises(DiscoveryError, match=r"/categories.*403"):
        project.run(shop.shelf())
    box.heal()
    assert project.run(shop.shelf()).records == 50


def test_reparse_reads_an_earlier_steps_fields_again(project, box, shop, command):
    project.run(shop.shelf(listed=".cost"))
    box.reset_books()
    command("reparse", job := shop.shelf(), "--date", NOW)
    assert all(record["listed"] == record["price"] for record in project.records(job)) and not box.log()


@pytest.mark.slow
def test_a_sitemap_step_lets_a_run_fetch_only_what_changed(project, box, shop):
    last = {"url": "{{ row.url }}", "params": {"view": "full"}}
    job = shop.job({"site": box.site_url}, last, fields=HEADING, extract={"select": "changed"})
    project.run(job)
    box.change(7, lastmod="2026-06-01T00:00:00Z"), box.reset_books()
    project.run(job, later(seconds=1))
    assert [visit.path for visit in project.page_visits()] == ["/product/7?view=full"]


@pytest.mark.parametrize("text", ["id,note\n1,a\n2,\n", "\ufeffid;note\r\n1;a\r\n2;\r\n\r\n"])
def test_for_each_takes_a_file_and_check_knows_its_columns(project, box, shop, command, text):
    def job(name):
        return shop.job(
            {"url": f"{box.site_url}/product/{{{{ row.{name} }}}}", "for_each": {"file": "ids.csv"}},
            fields=HEADING,
        )

    wrong = job("ids")
    (wrong.path.parent / "ids.csv").write_text(text, newline="")
    done = command("check", wrong, code=1)
    assert "the row has no 'ids'" in done.out + done.err
    project.run(job("id"))
    assert {(record["id"], record["note"]) for record in project.records(job("id"))} == {
        ("1", "a"),
        ("2", None),
    }


@pytest.mark.slow
def test_a_past_run_fetches_what_carries_its_date_and_nothing_else(project, box, shop):
    past = later(days=-30)
    archive = {
        "url": box.site_url + "/archive/{{ ds }}",
        "items": {"json": "items"},
        "fields": {"was": {"json": "price", "type": "decimal"}},
    }
    job = shop.job(archive, {"url": f"{box.site_url}/product/1"}, fields=HEADING, schedule="@daily")
    assert project.run(job, past).coverage == "dated"
    assert all(isinstance(record["was"], Decimal) for record in project.records(job, past))
    box.reset_books()
    with pytest.raises(Skip):
        project.run(shop.shelf(id="undated", schedule="@daily"), past)
    assert not shop.asked()


@pytest.mark.parametrize("cap", [4, 10, 40])
def test_the_budget_holds_in_every_step_and_nothing_is_bought_twice_when_it_is_raised(
    project, box, shop, cap
):
    with pytest.raises(BudgetExceeded):
        project.run(shop.shelf(connection="api", budget={"per_run": cap}))
    assert box.bill().total <= cap
    assert project.run(shop.shelf(connection="api", budget={"per_run": 70})).records == 50
    assert max(shop.asked().values()) == 1


def test_the_budget_holds_in_a_list_of_unknown_length(project, box, shop):
    with pytest.raises(BudgetExceeded):
        project.run(shop.api(shop.cursor, connection="api", budget={"per_run": 6}))
    assert box.bill().total == 6
    assert project.run(shop.api(shop.cursor, connection="api", budget={"per_run": 11})).records == 50
    assert box.bill().total == 11


@pytest.mark.parametrize("after", [6, 30])
@pytest.mark.slow
def test_with_keys_a_kill_in_any_step_costs_nothing_more(project, box, shop, after):
    job = shop.shelf(connection="api", fetch={"concurrency": 2})
    box.set(latency=0.05)
    worker = project.spawn(job)
    wait_for(lambda: len(box.log()) >= after)
    worker.kill(), worker.wait(), box.set(latency=0)
    assert project.run(job).records == 50
    assert (box.bill().total, max(box.bill().by_url.values())) == (64, 1)


@pytest.mark.slow
@pytest.mark.slow
def test_tasks_that_give_their_worker_back_in_any_step_repeat_no_request(project, box, shop):
    box.set(latency=0.02, pages=12)
    job, waits = shop.shelf(fetch={"concurrency": 1}), 0
    while not project.published(job):
        try:
            project.run(job, runner=Runner(slice=0.05, longest_wait=5))
        except Wait:
            waits += 1
    assert (waits > 1, len(project.records(job)), max(shop.asked().values())) == (True, 12, 1)


@pytest.mark.slow
def test_a_list_that_is_empty_once_keeps_its_pages_in_the_current_view(project, box, shop):
    project.run(job := shop.shelf())
    box.route("/category/2", '<h1>Category 2</h1><ul class="products"></ul>')
    project.run(job, later(seconds=1))
    assert len(Dataset(project.output, job.id).current()) == 50
