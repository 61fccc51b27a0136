"""Compares a page of HTML that has no items with one that had some, to tell a list's end from a wall."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl, urlsplit

from metered_fetch.parsing.page import Page, text_of
from metered_fetch.policy.paging import EmptyPage
from metered_fetch.policy.stand_ins.replies import says_no_results
from metered_fetch.sources.entry import locate

_DIGITS = re.compile(r"\d+")
_says_nothing_is_left = re.compile(
    r"\bnothing (?:was )?(?:found|here|to|match)|\bend of (?:the )?(?:list|results)|\bno \w+s (?:match|to|in)\b",
    re.IGNORECASE,
).search
_is_about_the_visitor = re.compile(r"\b(?:requests?|attempts?|access)\b", re.IGNORECASE).search
# A page of the same site shares most of the smaller one's frame, and a wall next to none.
_LEAST_SHARED = 1 / 3


def compare(empty: Page, full: Page, holder: str | None) -> EmptyPage:
    """`holder` selects the element that held the items of `full`."""
    known = {text_of(node) for node in full.css("p, h1, h2, h3")}
    texts = [node.text(deep=False).strip() for node in empty.css("body, body :not(script, style)")]
    news = [text for text in texts if text and text not in known]
    says_so = any(
        (says_no_results(text) or _says_nothing_is_left(text)) and not _is_about_the_visitor(text)
        for text in news
    )
    counter = _parts(empty.envelope.url) - _parts(full.envelope.url)
    pager = _pager_links(full, counter)
    is_linked = any(counter <= link for link in pager) or bool(full.css("a[rel~=next], link[rel~=next]"))
    has_holder = bool(holder and len(empty.css(holder)) >= len(full.css(holder)))
    return EmptyPage(
        is_foreign=not says_so and _is_foreign(empty, full, has_words=any(" " in text for text in news)),
        is_explained=says_so or has_holder or bool(_pager_links(empty, counter)),
        is_linked=is_linked,
        is_past_the_pager=bool(pager) and not is_linked,
    )


def _is_foreign(empty: Page, full: Page, *, has_words: bool) -> bool:
    if not full.css("title"):
        # A list of fragments has no frame, so a whole document among them is something else.
        return bool(empty.css("title, form, iframe, script[src]"))
    ours, theirs = _landmarks(empty), _landmarks(full)
    if not ours:
        return has_words or bool(empty.css("script, iframe, form"))
    return len(ours & theirs) < _LEAST_SHARED * min(len(ours), len(theirs))


def _landmarks(page: Page) -> set[str]:
    """The words of its title, and the names and addresses in its markup."""
    marks = {word for node in page.css("title")[:1] for word in re.findall(r"[^\W\d]+", node.text().lower())}
    for node in page.css("[id], [class], [href], [src]"):
        values = ((name, node.attrs.get(name)) for name in ("id", "class", "href", "src"))
        marks.update(f"{name}={_DIGITS.sub('', value)}" for name, value in values if value)
    return marks


def _parts(url: str) -> set[str]:
    address = urlsplit(url)
    return {address.path.rstrip("/"), *(f"{name}={value}" for name, value in parse_qsl(address.query))}


def _pager_links(page: Page, counter: set[str]) -> list[set[str]]:
    """Return the parts of each link that numbers a page as `counter` does."""
    shapes = {_DIGITS.sub("0", part) for part in counter}
    urls = (locate(node.attrs.get("href") or "", page.base_url) for node in page.css("a[href]"))
    links = (_parts(url) for url in urls if url)
    return [link for link in links if shapes and shapes <= {_DIGITS.sub("0", part) for part in link}]
