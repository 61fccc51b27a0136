import json

import pytest

from tests.support.airflow import Airflow

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

REVIEW = """
import json
from metered_fetch.airflow.connections import find_account
from metered_fetch.job.loader import job_from_mapping
from metered_fetch.airflow.pools import review_pools
jobs = [
    job_from_mapping({"id": pool, "discover": {"site": "https://shop.example"}, "fetch": {"pool": pool}})
    for pool in ("metered_fetch", "missing", "small")
]
reviews = [review_pools(jobs, apply) for apply in (False, True, True)]
print(json.dumps([[(pool.slots, pool.created, pool.problem) for pool in review] for review in reviews]))
print(find_account("stored").vendor)
"""


def test_the_command_finds_pools_and_connections_in_airflows_database(tmp_path, python):
    airflow = Airflow(tmp_path / "home")
    airflow.migrate()
    airflow.cli("pools", "set", "small", 4, "")
    airflow.cli(
        "connections", "add", "stored", "--conn-type", "metered_fetch", "--conn-extra", '{"vendor": "zyte"}'
    )
    assert "airflow-provider-metered-fetch" in airflow.cli("providers", "list", "-o", "plain").stdout

    reviews, vendor = python(REVIEW).stdout.splitlines()
    before, applied, again = json.loads(reviews)
    assert [(slots, bool(problem)) for slots, _, problem in before] == [
        (None, False),
        (None, True),
        (4, True),
    ]
    assert [(slots, created) for slots, created, _ in applied] == [(64, True), (8, True), (4, False)]
    assert [created for _, created, _ in again] == [False] * 3
    assert "airflow pools set small 8" in again[2][2]
    assert vendor == "zyte"
