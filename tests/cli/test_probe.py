"""`check --live --probe`, judged by the sandbox's books."""

import re

import pytest

from metered_fetch.sandbox.api.scrapingbee import _CREDITS
from metered_fetch.vendors.roamingproxy import RoamingProxy


def verdicts(done):
    return {each["subject"]: each["verdict"] for each in done.json["probe"]["observations"]}


def probe(cli, job, url, code=0):
    return cli("check", job, "--live", "--probe", url, "--json", code=code)


@pytest.mark.parametrize(
    ("vendor", "confirmed"),
    [
        ("roamingproxy", {"region", "key replay"}),
        ("zyte", set()),
        ("scrapingbee", {"cost"}),
        ("scraperapi", {"cost"}),
        ("scrapfly", {"cost", "region"}),
        ("zenrows", {"cost"}),
    ],
)
def test_a_vendor_that_behaves_passes_within_the_quote(cli, project, box, vendor, confirmed):
    project.connect("api", vendor)
    url = box.route("/old", status=301, headers={"Location": "/product/1"})
    done = probe(cli, project.job(), url)
    requests, most = map(int, re.search(r"with (\d+) requests, for at most (\d+) units", done.err).groups())

    assert {name for name, verdict in verdicts(done).items() if verdict == "ok"} == {
        "status",
        "final URL",
        *confirmed,
    }
    assert box.bill().calls == requests
    assert done.json["probe"]["units"] == box.bill().total <= most


def test_another_region_and_a_lacking_replay_are_found(cli, project, box, monkeypatch):
    box.set(failover_region="asia")
    monkeypatch.setattr(RoamingProxy, "is_replay", lambda self, response: False)
    found = verdicts(probe(cli, project.job(fetch={"region": "europe"}), f"{box.site_url}/product/1", code=1))
    assert (found["region"], found["key replay"], found["final URL"]) == ("differs", "differs", "unknown")


def test_a_higher_price_is_found(cli, project, box, monkeypatch):
    project.connect("api", "scrapingbee")
    monkeypatch.setitem(_CREDITS, (False, False), 3)
    assert verdicts(probe(cli, project.job(), f"{box.site_url}/product/1", code=1))["cost"] == "differs"


def test_a_failing_page_is_not_bought_again(cli, project, box):
    box.fail("/product/1", 503, times=None)
    done = probe(cli, project.job(), f"{box.site_url}/product/1", code=1)
    assert (verdicts(done), box.bill().calls) == ({"status": "differs"}, 3)


def test_nothing_is_sent_without_live_or_over_budget(cli, project, box):
    url = f"{box.site_url}/product/1"
    assert "--live" in cli("check", project.job(), "--probe", url, code=2).err
    assert "budget" in probe(cli, project.job(budget={"per_day": 1}), url, code=1).err
    assert box.bill().calls == 0
