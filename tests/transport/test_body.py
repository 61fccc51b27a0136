"""Unpacking a body as it arrives."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.transport.body import Body, TooLarge


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.binary(max_size=60), min_size=1, max_size=3),
    st.sampled_from([b"", b"\n\n\0"]),
    st.integers(1, 40),
)
def test_a_gzip_body_is_the_same_however_it_arrives(members, junk, step):
    packed, expected = b"".join(map(gzip.compress, members)) + junk, b"".join(members)

    def read(limit):
        body = Body("gzip", limit)
        for start in range(0, len(packed), step):
            body.add(packed[start : start + step])
        return body.whole()

    assert read(len(expected)) == expected
    if expected:
        with pytest.raises(TooLarge):
            read(len(expected) - 1)
