import pytest

from metered_fetch import Envelope, MeteredFetchHook, PageFailed, Request
from metered_fetch.airflow.sdk import DAG, BaseOperator
from metered_fetch.errors import BudgetExceeded, JobError
from metered_fetch.sandbox import Page

pytestmark = pytest.mark.airflow


def hook(conn_id="api", **settings):
    return MeteredFetchHook(conn_id, fetch={"rate": "unlimited"}, **settings)


@pytest.mark.parametrize("conn_id", ["api", None])
def test_pages_come_in_order_and_robots_is_read_once(project, box, conn_id):
    fetcher, urls = hook(conn_id), [f"{box.site_url}/product/{number}" for number in (3, 1, 3)]
    assert [page.url for page in fetcher.fetch_many(urls)] == urls
    page = fetcher.fetch(f"{box.site_url}/product/2")
    assert isinstance(page, Envelope)
    assert "Add to basket" in page.text
    assert sorted(visit.path for visit in box.log()) == [
        "/product/1",
        "/product/2",
        "/product/3",
        "/robots.txt",
    ]


def test_it_posts_and_reads_response_headers(project, box):
    def echo(hit):
        said = f"{hit.method} {hit.target} {hit.headers.get('Content-Type')} {hit.body.decode()}"
        return Page(said, headers={"Link": "<a>\n<b>", "Set-Cookie": "sid=7"})

    fetcher, url = hook(None), box.route("/api", echo)
    page = fetcher.fetch(
        url, json={"q": "é"}, params={"api_key": "s3cret-k3y", "id": [1, 2], "all": True, "no": None}
    )
    assert page.text == 'POST /api?id=1&id=2&api_key=s3cret-k3y&all=true application/json {"q":"\\u00e9"}'
    assert (page.headers["link"], page.headers["Set-Cookie"]) == ("<a>, <b>", "sid=7")
    assert page.url == page.final_url == f"{url}?id=1&id=2&api_key=s3cret-k3y&all=true"
    pages = fetcher.fetch_many(
        [Request.of(url, form={"a": "b&c"}), Request.of(url, method="put", body=b"x"), url]
    )
    assert [page.text for page in pages] == [
        "POST /api application/x-www-form-urlencoded a=b%26c",
        "PUT /api None x",
        "GET /api None ",
    ]
    rows = [row for _, log in project.deployment.files(project.job("hook")).logs() for row in log.rows()]
    assert (len(rows), "s3cret" in repr(rows), "sid=7" in repr(rows)) == (5, False, False)


def test_a_failure_names_the_check(project, box):
    fetcher, url = hook(expect={"contains": "basket"}), f"{box.site_url}/product/1"
    with pytest.raises(PageFailed, match=r"product/1 failed the check `bytes`: expected .*9.?999") as raised:
        fetcher.fetch(url, expect={"min_bytes": 9999})
    assert raised.value.envelope.status == 200
    good, private, story = fetcher.fetch_many(
        [url, f"{box.site_url}/private/1", f"{box.site_url}/news/1"], return_failures=True
    )
    assert (good.status, private.check, story.check) == (200, "robots", "contains")
    with pytest.raises(JobError, match="did you mean 'expect'"):
        fetcher.fetch(url, expcet={})


def test_a_task_that_asks_again_is_replayed_unless_it_wants_a_fresh_page(
    project, box, context_of, monkeypatch
):
    url, task = f"{box.site_url}/product/1", BaseOperator(task_id="größe", dag=DAG("mine", schedule=None))

    def bill_after(*, index=-1, **how):
        monkeypatch.setattr(
            "metered_fetch.hooks.fetch.get_current_context", lambda: context_of(task, index=index)
        )
        hook().fetch(url, **how)
        return box.bill().pages

    assert [bill_after(), bill_after(), bill_after(fresh=True), bill_after(index=1)] == [1, 1, 2, 3]


def test_the_budget_holds(project, box):
    with pytest.raises(BudgetExceeded):
        hook(budget={"per_day": 3}).fetch_many(f"{box.site_url}/product/{number}" for number in range(1, 6))
    assert box.bill().pages == 0


@pytest.mark.parametrize("vendor", ["roamingproxy", "scrapingbee"])
def test_testing_a_connection_is_free_and_shows_no_key(project, box, vendor):
    project.connect("good", vendor)
    project.connect("bad", vendor, key="a-wrong-key")
    assert hook("good").test_connection() == (True, f"{vendor} accepts the key.")
    assert bool(hook("good").vendor_usage()) == (vendor == "scrapingbee")
    assert (hook("bad").test_connection()[0], box.bill().total) == (False, 0)
    box.stop()
    passed, message = hook("bad").test_connection()
    assert not passed
    assert "a-wrong-key" not in message


def test_wrong_extras_fail_the_test(project):
    project.connect("odd", rate="fast")
    passed, message = hook("odd").test_connection()
    assert (passed, "rate" in message) == (False, True)
    assert hook(None).vendor_usage() is None
