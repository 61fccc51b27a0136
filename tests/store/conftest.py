import uuid

import pytest

from tests.store.releases import RELEASES
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=[pytest.mark.slow, pytest.mark.airflow])])
def postgres_url(request):
    """An empty database, or None where the test is to use SQLite."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").database(f"state_{uuid.uuid4().hex}")
    return None


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param
