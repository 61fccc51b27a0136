import os
from unittest import mock

import pytest

from tests.support.cluster import object_store


@pytest.fixture(scope="session")
def store_server(tmp_path_factory):
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        mock.patch.dict(os.environ, others, clear=True),
        object_store(tmp_path_factory.mktemp("s3")) as server,
        mock.patch.dict(os.environ, server.env),
    ):
        yield server


@pytest.fixture
def s3(store_server):
    store_server.relay.requests.clear()
    yield store_server
    store_server.relay.mend()
