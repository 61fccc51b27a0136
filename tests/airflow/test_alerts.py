"""Incidents reach Airflow's own notifiers once. A real mail server and a real webhook are the judges."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.airflow.alerts import check_notifiers
from metered_fetch.airflow.factory import load_dags
from metered_fetch.errors import ChecksFailed, JobError
from metered_fetch.operators.observer import TaskObserver
from metered_fetch.runs.incidents import check_freshness
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.traffic.runner import Incident, Runner
from tests.support.mail import MAIL, SMTP, mail_server
from tests.support.project import NOW, later, wait_for

pytestmark = pytest.mark.airflow

SLACK = "airflow.providers.slack.notifications.slack_webhook.SlackWebhookNotifier"
HOSTILE = "<b>{{ 7*7 }}</b> <!channel>\r\nBcc: thief@example.com"


@pytest.fixture
def project(project):
    project.box.set(pages=300)
    return project


@pytest.fixture
def inbox(monkeypatch):
    for section in ("API", "WEBSERVER"):
        monkeypatch.setenv(f"AIRFLOW__{section}__BASE_URL", "https://airflow.example/ops")
    with mail_server() as (received, connection):
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", connection)
        yield received


@pytest.fixture
def webhook(monkeypatch):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        connection = {"conn_type": "slackwebhook", "password": f"http://127.0.0.1:{server.server_port}/hook"}
        monkeypatch.setenv("AIRFLOW_CONN_TEAM", json.dumps(connection))
        # Slack's client sends everything to a proxy named here, loopback too.
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield received


def observer(job):
    return TaskObserver(job, {"dag": None})


def run(project, job, date=NOW):
    return project.run(job, date, runner=Runner(observer=observer(job)))


def body(message):
    return LexborHTMLParser(message.get_body().get_content())


def test_runs_that_fail_alike_are_one_incident_until_one_is_published(project, box, inbox):
    box.set(pages=5, challenge=True)
    job = project.job(expect={"contains": "Add to basket"}, alerts={"notify": MAIL})
    for hours in (0, 1):
        with pytest.raises(ChecksFailed):
            run(project, job, later(hours=hours))

    (message,) = inbox
    assert message["Subject"] == "shop failed in verify: contains, min_success"
    assert "expected the text 'Add to basket'" in body(message).text()
    link = f"https://airflow.example/ops/metered-fetch/jobs/shop/runs/{stamp_of(NOW)}"
    assert body(message).css_first("a").attrs["href"] == link

    box.set(challenge=False)
    run(project, job, later(hours=2))
    box.set(challenge=True)
    with pytest.raises(ChecksFailed):
        run(project, job, later(hours=3))
    assert len(inbox) == 2


def test_the_alert_of_a_redesign_carries_the_selector_that_repairs_it(project, box, inbox):
    box.set(pages=30)
    job = project.job(fields={"price": {"css": ".price", "type": "decimal"}}, alerts={"notify": MAIL})
    run(project, job)
    box.set(price_moved=True)
    with pytest.raises(ChecksFailed):
        run(project, job, later(hours=1))

    (message,) = inbox
    assert "gives the last value on 30 of 30 pages" in body(message).text()
    assert "metered-fetch repair" in body(message).text()


def test_the_changes_that_match_a_rule_are_one_message_a_run(project, box, inbox):
    prices = {"a": 100, "b": 100, "c": 100}
    items = lambda hit: json.dumps([{"id": name, "price": price} for name, price in prices.items()])  # noqa: E731
    job = project.job(
        discover={"urls": box.route("/prices", items)},
        items={"json": "@"},
        fields={"id": {"json": "id"}, "price": {"json": "price", "type": "decimal"}},
        key="id",
        alerts={"notify": MAIL, "changes": ["added", {"field": "price", "falls_by": "10%"}]},
    )
    run(project, job)
    prices |= {"a": 90, "b": 95, "<b>{{ 7*7 }}</b>": 1}
    for hours in (1, 1, 2):
        run(project, job, later(hours=hours))

    (message,) = inbox
    assert message["Subject"] == "shop: 1 added, 1 changed"
    text = body(message).text()
    assert "price 100 -> 90: a http" in text and "added: <b>{{ 7*7 }}</b>" in text and "-> 95" not in text


def test_a_blip_sends_nothing_and_a_nearly_spent_budget_one_message(project, box, inbox):
    box.set(pages=8)
    box.fail("/product/3", 503, times=2)
    job = project.job(budget={"per_month": 44}, alerts={"notify": MAIL, "budget_at": "50%"})
    run(project, job)
    assert not inbox
    for hours in (1, 2):
        run(project, job, later(hours=hours))
    assert [each["Subject"] for each in inbox] == ["shop: budget.per_month of job shop is nearly spent"]


def test_a_long_outage_is_told_once_while_it_lasts(project, box, inbox):
    urls = [f"{box.site_url}/product/{number}" for number in range(1, 31)]
    job = project.job(discover={"urls": urls}, alerts={"notify": MAIL, "outage_after": "0.3s"})
    box.set(outage="503", outage_spares_robots=True)
    (thread := threading.Thread(target=run, args=(project, job))).start()
    try:
        wait_for(lambda: inbox)
    finally:
        box.set(outage=None)
        thread.join()
    (message,) = inbox
    assert "has been down for" in message["Subject"] and "503" in body(message).text()
    assert len(project.records(job)) == 30


def test_the_watchdog_tells_once_of_a_stale_feed_and_of_one_that_never_ran(project, box, inbox, monkeypatch):
    for name in project.env.keys() - {"AIRFLOW_HOME"}:
        monkeypatch.setenv(name, project.env[name])
    box.set(pages=3)
    folder, namespace = project.job("unwatched").path.parent, {}
    load_dags(namespace, folder)
    assert len(namespace) == 1

    run(project, project.job("fresh", schedule="@daily", backfill="live", alerts={"notify": MAIL}))
    run(
        project,
        project.job("old", schedule="@daily", backfill="live", alerts={"notify": MAIL}),
        later(days=-4),
    )
    alerts = {"notify": MAIL, "stale_after": "1s"}
    project.job("not_yet_due", start_date="2100-01-01", alerts=alerts)
    project.job("never", alerts=alerts)
    load_dags(namespace, folder)
    (dag,) = (dag for dag in namespace.values() if "watchdog" in dag.dag_id)
    assert dag.is_paused_upon_creation is False

    for pause in (1, 0, 0):
        dag.tasks[0].execute({"dag": dag})
        time.sleep(pause)

    assert sorted(each["Subject"].split()[0] for each in inbox) == ["never", "old"]


def test_a_sites_text_stays_text_in_mail(project, inbox):
    own_subject = {
        "notifier": SMTP,
        "args": {**MAIL["args"], "subject": "{{ alert.kind }}: {{ alert.text }}"},
    }
    job = project.job(alerts={"notify": [MAIL, own_subject]})

    observer(job).incident(Incident("failed", "shop", None, HOSTILE, HOSTILE))

    on_one_line = HOSTILE.replace("\r\n", " ")
    assert [each["Subject"] for each in inbox] == [on_one_line, f"failed: {on_one_line}"]
    for message in inbox:
        assert message["Bcc"] is None and not body(message).css("b")
        assert "<b>{{ 7*7 }}</b>" in body(message).css_first("p").text()


def test_slack_needs_only_its_connection_and_gets_no_mention(project, webhook):
    job = project.job(alerts={"notify": {"notifier": SLACK, "args": {"slack_webhook_conn_id": "team"}}})

    observer(job).incident(Incident("stale", "shop", None, "shop is 3d old", HOSTILE))

    (posted,) = webhook
    assert posted["text"].startswith("shop is 3d old\n\n&lt;b&gt;{{ 7*7 }}&lt;/b&gt; &lt;!channel&gt;")
    assert posted["text"].endswith("/metered-fetch/jobs/shop") and posted["unfurl_links"] is False


def test_a_broken_notifier_neither_fails_a_run_nor_loses_or_repeats_an_alert(project, box, inbox):
    box.set(pages=3)
    broken, settings = {"notifier": "no.such.Notifier"}, {"schedule": "@daily", "backfill": "live"}
    project.run(project.job(**settings), later(days=-4))
    for notify in ([broken], [broken, MAIL], [broken, MAIL]):
        job = project.job(**settings, alerts={"notify": notify})
        assert check_freshness(job, project.deployment, observer(job))
    assert len(inbox) == 1


@pytest.mark.parametrize(
    ("notify", "message"),
    [
        ({"notifier": "airflow.providers.nope.Notifier"}, "cannot import airflow.providers.nope.Notifier"),
        ({"notifier": "json.dumps"}, "not an Airflow notifier"),
        ({"notifier": SMTP}, "'to'"),
    ],
)
def test_check_names_a_notifier_that_cannot_work(project, notify, message):
    check_notifiers(project.job(alerts={"notify": MAIL}))
    with pytest.raises(JobError, match=message) as raised:
        check_notifiers(project.job(alerts={"notify": [MAIL, notify]}))
    assert "shop.yaml:" in str(raised.value)
