"""The heading that names a page's subject."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice, pairwise

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto.layout import is_hidden, lineage, names_of
from metered_fetch.parsing.html import select, text_of

_LESSER = "h2, h3, [itemprop=name], [class*=title i], [class*=name i], [id*=title i], [id*=name i]"
_PLAIN = "h4, h5, b, strong, font, td, span, p"
_NAMED = ":is(h2, h3):is([class*=product i], [itemprop=name])"
_SEPARATOR = re.compile(r"\s+[-\u2013\u2014\xb7\xbb:/]+\s+|\s*[|\uff5c]\s*")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_SITE_HEADING = re.compile(r"\b(logo|site (title|name)|navbar brand)\b")
_LONGEST = 300


def find_title(body: LexborNode, names: list[str], site: str | None) -> LexborNode | None:
    """Return the heading most like one of the names that the page gives itself, or else its likeliest `h1`."""
    wanted = [_pairs(name) for name in names]
    tops = [node for node in select(body, "h1")[:30] if not _names_the_site(node, site)]
    shown = [node for node in tops[:4] if text_of(node) and not _is_set_aside(node)]
    # A title of one short word may be only the site's name, which an h1 outweighs.
    telling = [pairs for pairs in wanted if len(pairs) > 9 or not shown]
    found = _most_alike(tops, wanted, 0.5) or _most_alike(select(body, _LESSER)[:400], telling, 0.7)
    found = found or max(
        shown, key=lambda node: ("product" in names_of(node), len(text_of(node))), default=None
    )
    return found or _most_alike(select(body, _PLAIN)[:1500], wanted, 0.8) or body.css_first(_NAMED)


def _most_alike(
    nodes: list[LexborNode], wanted: list[set[tuple[str, str]]], least: float
) -> LexborNode | None:
    scores = ((_best_likeness(node, wanted), node) for node in nodes)
    alike = [(round(score, 1) - 0.3 * _is_set_aside(node), node) for score, node in scores if score >= least]
    score, node = max(alike, key=lambda each: each[0], default=(0, None))
    return node if node and (node.tag == "h1" or score >= least) else None


def without_site(title: str, site: str | None) -> str:
    """Return the part of `Kettle | Shop` that is about the page."""
    parts = [part for part in _SEPARATOR.split(title) if part and likeness(part, site or "") < 0.8]
    return (parts[0] if len(parts[0]) * 3 > max(map(len, parts)) else max(parts, key=len)) if parts else title


def likeness(one: str, other: str) -> float:
    """From 0 to 1. It compares pairs of letters, since not every script has spaces."""
    return _overlap(_pairs(one), _pairs(other))


def share_of(name: str, text: str) -> float:
    """How much of a name is in a text, or of the text in the name if that is not far longer."""
    one, other = _pairs(name), _pairs(text)
    return len(one & other) / max(min(len(one), max(len(other), len(one) / 2)), 1)


def _pairs(text: str) -> set[tuple[str, str]]:
    letters = _NOT_A_LETTER.sub("", text[:_LONGEST].casefold())
    return set(pairwise(letters))


def _overlap(one: set[tuple[str, str]], other: set[tuple[str, str]]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def _best_likeness(node: LexborNode, wanted: Iterable[set[tuple[str, str]]]) -> float:
    if len(text := node.text(strip=True)) > _LONGEST:
        return 0
    pairs = _pairs(text)
    # A heading often adds badges and buttons to the name.
    holds = (0.7 for name in wanted if node.tag == "h1" and len(name) > 5 and name <= pairs)
    return max((*(_overlap(pairs, name) for name in wanted), *holds), default=0)


def _names_the_site(node: LexborNode, site: str | None) -> bool:
    links = select(node, "a[href]")
    return (
        any(_SITE_HEADING.search(names_of(each)) for each in islice(lineage(node), 2))
        or any(re.fullmatch(r"(https?://[^/]+)?/?", link.attributes.get("href") or "#") for link in links)
        or likeness(text_of(node), site or "") > 0.9
    )


def _is_set_aside(node: LexborNode) -> bool:
    around = list(lineage(node))
    is_trail = any(each.tag in ("nav", "footer") or "breadcrumb" in names_of(each) for each in around[:4])
    return is_trail or any(map(is_hidden, around))
