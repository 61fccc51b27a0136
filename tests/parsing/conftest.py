import pyarrow as pa
import pytest

from metered_fetch.job.loader import job_from_mapping
from metered_fetch.parsing import check_selectors
from metered_fetch.parsing.columns import field_columns
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope


def _read(body, fields, content_type="text/html; charset=utf-8", host=None, **keys):
    job = job_from_mapping(
        {"id": "a", "discover": {"site": "https://shop.example"}, "fields": fields, **keys}
    )
    check_selectors(job)
    envelope = Envelope(
        "https://shop.example/old",
        200,
        final_url="https://shop.example/shop/item",
        content_type=content_type,
        body=body if isinstance(body, bytes) else body.encode(),
    )
    reading = PageReader(job).read(envelope, host)
    if fields:
        # Whatever is read must fit its column unchanged.
        assert pa.Table.from_pylist(reading.rows, pa.schema(field_columns(job))).to_pylist() == reading.rows
    return reading


@pytest.fixture(scope="session")
def read():
    return _read


@pytest.fixture(scope="session")
def value():
    """One field's value, or its Problem."""

    def value(body, content_type="text/html; charset=utf-8", **spec):
        reading = _read(body, {"x": spec}, content_type)
        assert reading.failure is None
        if reading.problems:
            assert reading.rows == [{"x": None}]
            return reading.problems[0]
        return reading.rows[0]["x"]

    return value
