"""A job of steps under a real scheduler, whose tasks share nothing but the stored files."""

import json
import re
import shutil

import pyarrow.parquet as pq
import pytest

from tests.support.airflow import Airflow
from tests.support.project import ROOT


@pytest.mark.slow
@pytest.mark.airflow
def test_a_login_a_list_and_its_pages_run_as_tasks_that_log_no_secret(project, box):
    box.set(pages=30, listing_size=5, needs_login=True, token_uses=4)
    project.env["AIRFLOW_CONN_SHOP"] = json.dumps({"conn_type": "generic", "password": "sandbox-password"})
    login = {"url": f"{box.site_url}/login", "form": {"password": "{{ conn.shop.password }}"}, "secret": True}
    products = {
        "url": f"{box.site_url}/api/products",
        "paginate": {"next": {"header": "Link"}},
        "items": {"json": "items"},
        "fields": {"url": {"json": "url"}, "category": {"json": "category", "type": "integer"}},
    }
    job = project.job(
        connection="direct",
        schedule="@yearly",
        discover={"steps": [login, products, {"url": "{{ row.url }}"}]},
        fetch={"workers": 2, "jitter": 0},
        fields={"name": {"css": "h1"}},
    )
    shutil.copy(ROOT / "dags" / "metered_fetch_jobs.py", job.path.parent)

    with Airflow(project.env["AIRFLOW_HOME"], project.env, dags=job.path.parent) as airflow:
        (run,) = airflow.start(web=False).wait_for_runs(job.id, 1)

    assert run["state"] == "success"
    (records,) = project.published(job)
    assert set(pq.ParquetFile(records).read()["category"].to_pylist()) == {1, 2, 3, 4}
    assert sum("/product/" in visit.path for visit in box.log()) == 30
    logs = [path.read_text() for path in (project.folder / "airflow").rglob("*.log")]
    assert logs and not re.search("token-[0-9a-f]|sandbox-password", "".join(logs))
