from metered_fetch.parsing.lists import links_in
from metered_fetch.parsing.page import Page
from metered_fetch.policy.envelope import Envelope

LINKS = "/a", "//cdn.example/b", "https://other.example/c", "d", "?e", "https:f"


def links_on(url):
    body = "".join(f'<a href="{link}">x</a>' for link in LINKS).encode()
    return links_in(Page(Envelope(url, 200, content_type="text/html", body=body)))


def test_the_same_links_are_resolved_against_each_page():
    assert links_on("https://shop.example/x/y?q=/z") == [
        "https://shop.example/a", "https://cdn.example/b", "https://other.example/c", "https://shop.example/x/d",
        "https://shop.example/x/y?e", "https://shop.example/x/f",
    ]  # fmt: skip
    assert links_on("https://shop.example/z/")[3:5] == [
        "https://shop.example/z/d",
        "https://shop.example/z/?e",
    ]
    assert links_on("http://shop.example:81/")[:2] == ["http://shop.example:81/a", "http://cdn.example/b"]
