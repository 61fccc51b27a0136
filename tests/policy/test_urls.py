import ada_url
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.policy.urls import (
    host_of,
    hostname_of,
    normalise,
    origin_of,
    param_dropper,
    path_of,
    with_params,
)

BASE = "https://shop.example/dir/page"
PIECES = [*"/.?#%&=:@-_~'\\ ^|[]{}`\"aZ0\xe9", "..", "%2e", "%2F", "xn--", "0x", "//"]
HOSTS = [
    "shop.example",
    "a-.b",
    "xn--a.example",
    "a.xn--p1ai",
    "1.2.3",
    "a.0x",
    "A.example",
    "a.example:443",
    "[::1]",
]
URLISH = st.builds(
    "{}://{}/{}".format,
    st.sampled_from(["http", "https", "HTTP"]),
    st.sampled_from(HOSTS),
    st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: "".join(pieces).strip()),
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HTTPS://Shop.Example:443/a/../b#top", "https://shop.example/b"),
        ("\ufeff\xa0https://shop.example\u200b\u3000", "https://shop.example/"),
        ("https://b\xfccher.example/\xf6 x", "https://xn--bcher-kva.example/%C3%B6%20x"),
        ("https://shop.example/%c3%b6?b=1&a=%7e+&&", "https://shop.example/%c3%b6?b=1&a=%7e+&&"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("../a", "https://shop.example/a"),
        ("//cdn.example/@a", "https://cdn.example/@a"),
        *((text, None) for text in ["", " ", "mailto:a@b.example", "ftp://a.example/", "http://", "/\ud800"]),
        ("https://user:pw@shop.example/", None),
        pytest.param("https://shop.example/" + "a" * 8192, None, id="long"),
        pytest.param("/" + "\xe9" * 2000, None, id="long once escaped"),
    ],
)
def test_normalise(text, expected):
    assert normalise(text, BASE) == expected


def test_a_relative_url_needs_a_base():
    assert [normalise(text) for text in ("/a", "shop.example/a", "#a")] == [None] * 3


@settings(derandomize=True, max_examples=400, deadline=None)
@given(URLISH)
def test_normalise_and_the_slicers_agree_with_the_whatwg_parser(text):
    url = normalise(text)
    if not ada_url.check_url(text):
        assert url is None
        return
    parsed = ada_url.URL(text)
    assert url == parsed.href.partition("#")[0] == normalise(url)
    parts = (origin_of(url), host_of(url), hostname_of(url), path_of(url))
    assert parts == (parsed.origin, parsed.host, parsed.hostname, parsed.pathname)


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("?utm_source=a&id=%7e+1&&flag&utm_x", "?id=%7e+1&&flag"),
        ("?utm_source=a", ""),
        ("?x_utm_a=1&q=utm_b&refs=1", "?x_utm_a=1&q=utm_b&refs=1"),
        ("?f%5Ba%5D=1&fa=2&ref=3", "?fa=2"),
        ("?", "?"),
    ],
)
def test_only_the_named_parameters_are_dropped(query, left):
    assert param_dropper(["utm_*", "ref", "f[a]"])(BASE + query) == BASE + left


def test_added_parameters_are_encoded_and_replace_their_namesakes():
    assert with_params(f"{BASE}?c=1&k=%7e&c=2", {"c": "a&b #\xe9"}) == f"{BASE}?k=%7e&c=a%26b%20%23%C3%A9"
    assert with_params(BASE, {"c": ""}) == f"{BASE}?c="
    assert with_params(BASE, {}) == BASE
