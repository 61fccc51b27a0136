import pytest

from tests.support.dashboard import Dashboard


@pytest.fixture(scope="package")
def shared_dashboard(tmp_path_factory):
    with Dashboard(tmp_path_factory.mktemp("dashboard")) as made:
        yield made.start()


@pytest.fixture
def dashboard(shared_dashboard):
    """Mark its tests `slow` and `airflow`. A page that breaks its own security policy fails the test."""
    yield shared_dashboard
    shared_dashboard.end_test()
