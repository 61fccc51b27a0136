import gc
import os
import tempfile

import pytest
from hypothesis import settings

from metered_fetch.sandbox import Sandbox
from tests.support.project import Project

# Before anything imports Airflow, which would otherwise write to ~/airflow.
_HOME = tempfile.TemporaryDirectory(prefix="airflow-home-")
os.environ["AIRFLOW_HOME"] = _HOME.name
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting imports lasts the whole session. Going through it again and again takes each worker seconds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def box():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def project(tmp_path, box):
    made = Project(tmp_path, box)
    yield made
    made.close()
