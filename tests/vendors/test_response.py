import pytest

from metered_fetch.vendors.http import Response


@pytest.mark.parametrize(
    ("body", "read"),
    [
        (rb'{"result": "caf\u00e9 \ud83d\ude00", "at": "x"}', {"result": "café 😀".encode(), "at": "x"}),
        (rb'{"result": "half \ud83d", "at": "x"}', {"result": b"half ?", "at": "x"}),
        (b'\xef\xbb\xbf{"result": "a"}', {"result": b"a"}),
        (b'{"result": null}', {"result": None}),
        (b'{"result": 7}', {"result": 7}),
        (b'{"error": {"code": 1}}', {"error": {"code": 1}}),
        (b"[1]", {}),
        (b"<html>", {}),
    ],
)
def test_a_page_in_json_is_read_as_bytes(body, read):
    assert Response(200, {}, body).json(as_utf8="result") == read


@pytest.mark.parametrize(
    ("body", "read"),
    [
        (rb'{"result": {"content": "caf\u00e9", "at": "x"}}', {"content": "café".encode(), "at": "x"}),
        (rb'{"result": {"content": "half \ud83d"}}', {"content": b"half ?"}),
        (b'{"result": {"content": null}}', {"content": None}),
        (b'{"result": {}}', {}),
        (b'{"result": "content"}', "content"),
        (b'{"result": null}', None),
    ],
)
def test_the_page_may_lie_deeper(body, read):
    assert Response(200, {}, body).json(as_utf8="result.content") == {"result": read}
