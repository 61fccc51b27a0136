"""Logins, cookies and secrets."""

import re
from urllib.parse import urlencode

import pytest

from metered_fetch.actions.run import Pipeline
from metered_fetch.errors import ChecksFailed, FetchStopped
from metered_fetch.sandbox.messages import Page, json_page
from tests.support.project import NOW

BEARER = {"headers": {"Authorization": "Bearer {{ row.token }}"}}


def run_as_separate_tasks(project, job):
    for stage in ("discover", "extract", "fetch", "from_stored_pages"):
        result = getattr(Pipeline(project.deployment.run(job, NOW), project.deployment), stage)()
    return result


@pytest.mark.parametrize("by", ["header", "cookie"])
def test_a_token_that_expires_is_renewed_and_no_secret_is_stored(project, box, shop, caplog, by):
    box.set(needs_login=True, token_uses=4)
    caplog.set_level("DEBUG")
    job = shop.api(shop.login, shop.cursor | (BEARER if by == "header" else {}))
    assert run_as_separate_tasks(project, job).records == 50
    assert [visit.status for visit in project.page_visits() if "login" not in visit.path].count(200) == 10
    assert shop.asked()["/login"] == 3
    assert not re.search("token-[0-9a-f]|sandbox-password", shop.stored() + caplog.text)


def test_requests_that_wait_their_turn_are_not_sent_with_a_token_that_has_expired(project, box, shop):
    box.set(needs_login=True, token_uses=25, pages=300)
    pages = {
        "url": f"{box.site_url}/api/products",
        "for_each": {"n": {"from": 1, "to": 60}},
        "params": {"page": "{{ row.n }}"},
    }
    assert project.run(shop.api(shop.login, pages | BEARER, fetch={"concurrency": 4})).records == 300
    assert shop.asked()["/login"] == 3
    assert [visit.status for visit in box.log()].count(401) <= 2 * 4


def test_a_login_that_fails_stops_the_run_and_one_that_is_corrected_goes_on(project, box, shop):
    box.set(needs_login=True, password="another")
    job = shop.api(shop.login, shop.cursor | BEARER)
    with pytest.raises(FetchStopped, match=r"Step 1 .* 401"):
        project.run(job)
    assert shop.asked() == {"/login": 1}
    box.set(password="sandbox-password")
    assert project.run(job).records == 50


def test_a_token_that_the_site_never_takes_is_not_renewed_for_ever(project, box, shop):
    box.set(needs_login=True)
    with pytest.raises(FetchStopped, match="401 to each new login"):
        project.run(
            shop.api(shop.login, shop.cursor | {"headers": {"Authorization": "Token {{ row.token }}"}})
        )
    assert shop.asked()["/login"] <= 5


@pytest.mark.parametrize("apart", [False, True])
def test_a_forms_token_and_cookie_reach_the_login_in_any_task(project, box, shop, apart):
    sessions = []

    def form(hit):
        sessions.append(f"cookie-{len(sessions)}-value")
        return Page(
            f'<input name="csrf" value="{len(sessions) - 1}">', headers={"set-cookie": f"s={sessions[-1]}"}
        )

    def enter(hit):
        is_ours = hit.headers.get("Cookie") == f"s=cookie-{hit.body.decode()[5:]}-value"
        return Page(status=302 if is_ours else 403, headers={"set-cookie": "in=yes", "location": "/"})

    data = box.route(
        "/data",
        lambda hit: json_page({"items": [{"id": 1}]}, 200 if "in=yes" in hit.headers["Cookie"] else 403),
    )
    job = shop.api(
        {
            "url": box.route("/form", form),
            "fields": {"csrf": {"css": "input", "attr": "value", "keep": False}},
        },
        {"url": box.route("/enter", enter), "form": {"csrf": "{{ row.csrf }}"}, "secret": True},
        {"url": data},
    )
    assert (run_as_separate_tasks(project, job) if apart else project.run(job)).records == 1
    assert (len(sessions), project.records(job)[0]["url"]) == (1 + apart, data)
    assert "-value" not in shop.stored()


@pytest.mark.parametrize("fields", [{}, {"fields": {"chosen": {"css": "p"}}}])
def test_a_cookie_that_picks_a_store_stays_with_its_row(project, box, shop, fields):
    pick = box.route(
        "/pick", lambda hit: Page("<p>ok</p>", headers={"set-cookie": f"store={hit.query['store']}"})
    )
    prices = box.route("/prices", lambda hit: json_page({"items": [{"id": hit.headers["Cookie"][6:]}]}))
    job = shop.api(
        {"url": pick, "for_each": {"store": [1, 2, 3]}, "params": {"store": "{{ row.store }}"}, **fields},
        {"url": prices},
    )
    project.run(job)
    assert sorted((record["store"], record["id"]) for record in project.records(job)) == [
        (1, 1),
        (2, 2),
        (3, 3),
    ]
    assert shop.asked().total() == 6


@pytest.mark.parametrize(
    "place", [{"params": {"k": "{{ conn.shop.password }}"}}, {"url": "?k={{ conn.shop.password }}"}]
)
def test_a_key_that_the_site_repeats_in_its_next_link_is_sent_and_not_stored(project, box, shop, place):
    def api(hit):
        page = int(hit.query.get("page", 1))
        onward = f"/api?{urlencode({'k': hit.query['k'], 'page': page + 1})}" if page < 3 else None
        return json_page(
            {"items": [{"id": page}], "next": onward}, 200 if hit.query["k"] == "sandbox-password" else 403
        )

    step = {
        **place,
        "url": box.route("/api", api) + place.get("url", ""),
        "paginate": {"next": {"json": "next"}},
    }
    assert project.run(shop.api(step)).records == 3
    assert "sandbox-password" not in shop.stored()


def test_no_token_or_cookie_follows_a_link_off_the_jobs_sites(project, box, shop):
    (elsewhere,) = box.add_hosts(1)
    url = box.route("/api", lambda hit: json_page({"items": [{"id": 1}], "next": f"{elsewhere}/api?page=2"}))
    with pytest.raises(ChecksFailed, match="allow_hosts"):
        project.run(shop.api(shop.login, {"url": url, "paginate": {"next": {"json": "next"}}, **BEARER}))
    assert {visit.host for visit in box.log()} == {box.site_url[7:]}


def test_a_vendor_that_keeps_keys_bills_one_login_for_all_tasks(project, box, shop):
    login = {**shop.login, "params": shop.login["form"], "form": {}}
    listing = {
        "url": f"{box.site_url}/api/products",
        "params": {"access_token": "{{ row.token }}"},
        "items": {"json": "items"},
        "fields": {"url": {"json": "url"}},
    }
    last = {"url": "{{ row.url }}", "params": {"access_token": "{{ row.token }}"}}
    job = shop.job(login, listing, last, connection="api", fields={"name": {"css": "h1"}})
    assert run_as_separate_tasks(project, job).records == 5
    assert box.bill().total == 1 + 1 + 1 + 5 and "token-" not in shop.stored()


ENDED = {
    "403": json_page({"message": "Forbidden"}, 403),
    "200": json_page({"data": None, "errors": [{"extensions": {"code": "UNAUTHENTICATED"}}]}),
    "form": Page('<title>Sign in</title><form><input name="user"><input type="password"></form>'),
}


def _members(box, shop, answer):
    box.route("/member", answer)
    step = {
        "url": f"{box.site_url}/member",
        "for_each": {"n": {"from": 1, "to": 30}},
        "params": {"n": "{{ row.n }}"},
    }
    return shop.job(
        shop.login,
        step,
        fields={"id": {"json": "id"}},
        fetch={"concurrency": 1},
        expect={"min_success": "50%"},
    )


@pytest.mark.parametrize("ended", ENDED)
def test_a_session_that_ends_without_a_401_is_renewed(project, box, shop, ended):
    uses = []

    def answer(hit):
        uses.append(cookie := hit.headers["Cookie"])
        return ENDED[ended] if uses.count(cookie) > 12 else json_page({"id": hit.query["n"]})

    assert project.run(_members(box, shop, answer)).records == 30
    assert (shop.asked()["/login"], len(uses)) == (3, 32)


def test_pages_that_are_forbidden_to_any_login_cost_few_new_ones(project, box, shop):
    def answer(hit):
        return json_page({"id": hit.query["n"]}) if int(hit.query["n"]) % 5 else ENDED["403"]

    assert project.run(_members(box, shop, answer)).records == 24
    assert shop.asked()["/login"] <= 7 and shop.asked().total() <= 30 + 13
