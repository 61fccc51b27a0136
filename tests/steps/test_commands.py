"""What `check`, `try`, `plan` and `trace` say of steps."""

import json

import pytest

from tests.support.project import NOW

BEARER = {"headers": {"Authorization": "Bearer {{ row.token }}"}}


@pytest.fixture
def logging_in(project, box, shop):
    box.set(needs_login=True)
    project.env["AIRFLOW_CONN_SHOP"] = json.dumps(
        {"conn_type": "generic", "login": "ada", "password": "sandbox-password"}
    )
    return shop.api(shop.login, shop.cursor | BEARER)


def test_try_shows_each_steps_request_rows_and_next_page(shop, command):
    tried = command("try", shop.shelf(), "--count", 1, "--json").json
    first, second, last = tried["steps"]
    assert (first["rows"][0]["aisle"], len(second["rows"])) == ("Category 1", 5)
    assert second["next"]["url"].endswith("/category/1?page=2")
    assert last["request"]["url"] == tried["pages"][0]["url"] == second["rows"][0]["link"]
    assert shop.asked().total() == 3


def test_try_shows_no_secret(shop, command, logging_in):
    done = command("try", logging_in)
    assert "Step 1: POST" in done.out and "cursor Pj4+NQ==" in done.out
    assert "token-" not in done.out + done.err and "sandbox-password" not in done.out + done.err


def test_try_fails_when_no_row_reaches_the_last_step(box, shop, command):
    first = {"url": f"{box.site_url}/categories", "items": {"css": "li"}, "fields": {"link": {"css": "b"}}}
    done = command("try", shop.job(first, {"url": "{{ row.link }}"}), code=1)
    assert "row.link is null" in done.out and "No row reached" in done.err


def test_plan_gives_what_is_known_the_last_run_and_the_bound(project, shop, command):
    job = shop.api(shop.cursor)
    size = command("plan", job, "--json").json["open_size"]
    assert (size["at_least"], size["last_requests"], size["at_most"]) == (1, None, 100) and not shop.asked()
    project.run(job)
    assert command("plan", job, "--json").json["open_size"]["last_requests"] == 11
    exact = command("plan", shop.shelf(id="shelf"), "--json").json
    assert (exact["planned"], exact["open_size"], exact["steps"][1]["pages"]) == (50, None, 12)


def test_plan_does_not_crawl(project, box, shop, command):
    job = project.job(
        discover={"crawl": {"start": box.site_url, "max_pages": 70}}, extract={"include": "/product/"}
    )
    assert command("plan", job, "--json").json["open_size"]["most_units"] == 70 and not shop.asked()


def test_trace_finds_the_requests_of_any_step_and_saves_their_pages(project, box, shop, command, tmp_path):
    url = f"{box.site_url}/api/products"
    job = shop.api({"url": url, "json": {"after": "{{ cursor }}"}, "paginate": shop.cursor["paginate"]})
    project.run(job)
    assert len(command("trace", job, url, "--json").json["attempts"]) == 10
    command("trace", job, project.records(job)[0]["url"], "--date", NOW, "--save", tmp_path / "page")
    assert json.loads((tmp_path / "page").read_text())["items"][0]["id"] == 1


def test_check_refuses_a_step_that_the_vendor_cannot_send(project, shop, command):
    done = command("check", shop.api(shop.login, shop.cursor | BEARER, connection="api"), code=1)
    assert "discover.steps[" in done.out + done.err and "roamingproxy cannot" in done.out + done.err


@pytest.mark.parametrize("vendor", ["zyte", "scrapingbee"])
@pytest.mark.slow
def test_a_vendor_sends_a_steps_method_and_body(project, box, shop, vendor):
    project.connect("api", vendor)
    step = {
        "url": f"{box.site_url}/api/products",
        "json": {"after": "{{ cursor }}"},
        "paginate": shop.cursor["paginate"],
    }
    assert project.run(shop.api(step, connection="api")).records == 50
    assert [visit.method for visit in project.page_visits()] == ["POST"] * 10
