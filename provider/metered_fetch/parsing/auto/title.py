"""The heading that names a page's subject."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice, pairwise

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto.layout import is_hidden, lineage, names_of
from metered_fetch.parsing.html import select, text_of

_LESSER = "h2, h3, [itemprop=name], [class*=title i], [class*=name i], [id*=title i], [id*=name i]"
_SEPARATOR = re.compile(r"\s+[-\u2013\u2014\xb7\xbb:/]+\s+|\s*[|\uff5c]\s*")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_SITE_HEADING = re.compile(r"\b(logo|site (title|name)|navbar brand)\b")
_LONGEST = 300
_ALIKE = 0.5


def find_title(body: LexborNode, names: list[str], site: str | None) -> LexborNode | None:
    """Return the heading most like one of the names that the page gives itself, or else its first `h1`."""
    wanted = [_pairs(name) for name in names]
    first = [node for node in select(body, "h1")[:30] if not _names_the_site(node, site)]
    for nodes, least in ((first, _ALIKE), (None, 0.7)):
        scored = [
            (
                score - 0.3 * any(map(is_hidden, lineage(node))) - 0.2 * _is_in_link_or_trail(node),
                -place,
                node,
            )
            for place, node in enumerate(select(body, _LESSER)[:400] if nodes is None else nodes)
            if (score := _best_likeness(node, wanted)) >= least
        ]
        if scored:
            return max(scored, key=lambda each: (round(each[0], 1), each[1]))[2]
    shown = [node for node in first[:4] if text_of(node) and not any(map(is_hidden, lineage(node)))]
    return max(
        shown, key=lambda node: ("product" in names_of(node), len(text_of(node))), default=None
    ) or next(iter(select(body, "[class*=product i]:is(h2, h3), [itemprop=name]:is(h2, h3)")), None)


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


def _is_in_link_or_trail(node: LexborNode) -> bool:
    around = islice(lineage(node), 4)
    return any(each.tag in ("a", "nav", "footer") or "breadcrumb" in names_of(each) for each in around)
