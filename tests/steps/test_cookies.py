"""A row's requests carry the cookies of the requests that led to it, and no others."""

from http.cookies import SimpleCookie

import pytest

from metered_fetch.sandbox.messages import Page, json_page
from tests.steps.test_logins import run_as_separate_tasks

REGIONS = ["east", "north", "south"]


def cookie(hit, name):
    found = SimpleCookie(hit.headers.get("Cookie", "")).get(name)
    return found.value if found else "none"


def setting(line, text):
    return Page(text, headers={"set-cookie": line})


@pytest.mark.parametrize("apart", [False, True])
def test_a_lists_cookie_goes_to_its_own_products_only(project, box, shop, apart):
    def region(hit):
        name = hit.query["r"]
        return setting(f"region={name}", f'<a href="/item?p=common">1</a><a href="/item?p={name}">2</a>')

    box.route("/item", lambda hit: f"<h1>{hit.query['p']}</h1><p>{cookie(hit, 'region')}</p>")
    lists = {
        "url": box.route("/region", region) + "?r={{ row.region }}",
        "for_each": {"region": REGIONS},
        "items": {"css": "a"},
        "fields": {"link": {"css": "a", "type": "url", "keep": False}},
    }
    job = shop.job(lists, {"url": "{{ row.link }}"}, fields={"priced_in": {"css": "p"}})
    for _ in range(2):
        run_as_separate_tasks(project, job) if apart else project.run(job)
        records = project.records(job)
        assert sorted((each["region"], each["priced_in"]) for each in records) == sorted(
            2 * [(name, name) for name in REGIONS]
        )
        assert shop.asked().total() == 3 * (1 + apart) + 6
        if apart:
            break
    assert f"{box.site_url}/item?p=north" in [each["url"] for each in records]


def test_lists_that_link_to_one_second_page_each_get_their_own(project, box, shop):
    box.route("/more", lambda hit: f"<li>{cookie(hit, 'region')} 2</li>")
    first = box.route(
        "/first",
        lambda hit: setting(f"region={hit.query['r']}", f"<li>{hit.query['r']} 1</li><a href=/more>on</a>"),
    )
    step = {"url": first + "?r={{ row.r }}", "for_each": {"r": REGIONS}, "paginate": {"next": {"css": "a"}}}
    project.run(job := shop.job(step, items={"css": "li"}, fields={"text": {"css": "li"}}))
    assert sorted((each["r"], each["text"]) for each in project.records(job)) == [
        (name, f"{name} {page}") for name in REGIONS for page in (1, 2)
    ]
    assert shop.asked().total() == 6


def test_a_login_is_renewed_under_lists_with_cookies_of_their_own(project, box, shop):
    logins, served = [], []

    def login(hit):
        logins.append(f"session-{len(logins)}")
        return setting(f"s={logins[-1]}", "<p>in</p>")

    def item(hit):
        if cookie(hit, "s") != logins[-1] or (len(served) == 2 and len(logins) == 1):
            return json_page({}, 401)
        served.append(cookie(hit, "region"))
        return json_page({"items": [{"id": 1, "name": served[-1]}]})

    lists = {
        "url": box.route("/region", lambda hit: setting(f"region={hit.query['r']}", "<a href=/item>1</a>")),
        "params": {"r": "{{ row.r }}"},
        "for_each": {"r": REGIONS},
        "items": {"css": "a"},
        "fields": {"link": {"css": "a", "type": "url", "keep": False}},
    }
    box.route("/item", item)
    job = shop.api({"url": box.route("/in", login), "secret": True}, lists, {"url": "{{ row.link }}"})
    project.run(job)
    assert sorted((each["r"], each["name"]) for each in project.records(job)) == [(r, r) for r in REGIONS]
    assert len(logins) == 2


def test_a_listing_may_set_cookies(project, box, shop):
    url = box.route(
        "/all", lambda hit: setting("seen=1", f'<a href="{box.route("/one", "<h1>One</h1>")}">1</a>')
    )
    job = project.job(connection="direct", discover={"listing": {"url": url, "links": "a"}})
    assert project.run(job).good == 1


def test_lists_that_only_repeat_a_cookie_share_their_products(project, box, shop):
    home = box.route("/home", lambda hit: setting("s=1", "<p>Welcome</p>"))
    lists = {
        "url": box.route("/aisle", lambda hit: setting("s=1", "<a href=/item>1</a>")) + "?a={{ row.a }}",
        "for_each": {"a": [1, 2, 3]},
        "items": {"css": "a"},
        "fields": {"link": {"css": "a", "type": "url", "keep": False}},
    }
    box.route("/item", lambda hit: f"<p>{cookie(hit, 's')}</p>")
    job = shop.job({"url": home}, lists, {"url": "{{ row.link }}"}, fields={"s": {"css": "p"}})
    run_as_separate_tasks(project, job)
    assert [each["s"] for each in project.records(job)] == ["1"] * 3
    assert shop.asked().total() == 2 + 3 + 1
