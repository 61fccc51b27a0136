"""What the names in a page say: whether a person chose them, and whether they mark a decoy."""

from __future__ import annotations

import re
from functools import lru_cache

from selectolax.lexbor import LexborNode

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.html import text_of

CURRENT = frozenset(("now", "current", "sale", "final", "special", "ins"))
"""Words that tell the price to pay from the others."""

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_is_plain = re.compile(r"[A-Za-z]+(?:[_-]+[A-Za-z]+)*").fullmatch
_is_unspeakable = re.compile(r"^[^aeiouy]{4,}$|[^aeiouy]{6}|q[^u]|[jvx][^aeiouytpc]|[^aeiounr]x").search
_is_from_a_tool = re.compile(r"(?:css|sc|jsx|jss|svelte|astro|emotion|ng|ember|styled|tw|v)[-_]").match
_is_for_looks = re.compile(
    r"(?:[mp][trblxy]?|[wh]|d|bg|col|gap|text|font|flex|grid|items|justify|align|float|pull|border|rounded|shadow)-.*"
    r"|flex|grid|block|inline|relative|absolute|clearfix|bold|left|right|active|selected|first|last|odd|even"
).fullmatch
_MODULE_CLASS = re.compile(r"([A-Za-z]+(?:[_-]+[A-Za-z]+)+?(?:__+|--))[\w-]{5,8}")
_says_other_price = re.compile(
    r"\b(?:was|old|regular|compare|rrp|msrp|uvp|original|previous|prev|before|former|strike\w*|struck|crossed"
    r"|line through|list ?price|price list|high price|statt|avant|antes|del|related|recommend\w*|similar|recent\w*|upsell)\b"
).search
_GENERAL = frozenset(("div", "span", "data", "class", "text", "value", "content", "product", "item", "main"))
_SYNONYMS = (
    {"stock", "availability", "available"}, {"name", "title", "headline"}, {"brand", "manufacturer", "vendor"},
    {"author", "byline"}, {"date", "published", "time"},
)  # fmt: skip
_LEVELS_MARKED = 4


def words_in(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def words_for(name: str, spec: FieldSpec) -> set[str]:
    """The words by which a page might call this field."""
    stated = " ".join(f"{each.expression} {each.attr or ''}" for each in spec.selectors)
    words = {word for word in words_in(f"{name} {stated}") if len(word) > 2} - _GENERAL
    return words.union(*(group for group in _SYNONYMS if group & words))


@lru_cache(maxsize=8192)
def is_stable(name: str) -> bool:
    """Whether a class, id or attribute looks written by a person. A generated one changes with the next build."""
    if len(name) > 48 or not _is_plain(name) or _is_from_a_tool(name) or _is_for_looks(name):
        return False
    for part in re.split("[_-]+", name):
        words = words_in(part)
        if len(words) > 1 and sum(len(word) < 3 for word in words) * 2 >= len(words) and words[-1] != "id":
            return False
        if any(len(word) > 3 and word != "html" and _is_unspeakable(word) for word in words):
            return False
    return True


def stable_prefix(name: str) -> str | None:
    """The part of a class like `Price_amount__x8Kq2` that outlives a build."""
    match = _MODULE_CLASS.fullmatch(name)
    return match[1] if match and is_stable(match[1].rstrip("_-")) else None


def names_a_decoy(text: str) -> bool:
    return bool(_says_other_price(" ".join(words_in(text))))


def is_decoy(element: LexborNode, *, or_holds_one: bool = False) -> bool:
    """Whether an element is marked as a former price, a list price or another product's.

    A regex sees all of an element's text, so for one it is as bad to hold such a price.
    """
    if or_holds_one and any(map(is_decoy, element.css("*")[:30])):
        return True
    node: LexborNode | None = element
    for level in range(_LEVELS_MARKED):
        if node is None or node.tag in ("body", "main", "html"):
            break
        if node.tag in ("s", "del", "strike") or names_a_decoy(_marks_of(node)):
            return True
        if level < 2 and names_a_decoy(_label_of(node)):
            return True
        node = node.parent
    return names_a_decoy(re.split(r"\d", text_of(element)[:40])[0])


def is_marked_current(element: LexborNode) -> bool:
    around = filter(None, (element, element.parent))
    return any(CURRENT.intersection(words_in(f"{node.tag} {_marks_of(node)}")) for node in around)


def _marks_of(node: LexborNode) -> str:
    marks = [
        each
        for name, value in node.attributes.items()
        if name in ("class", "id", "style", "itemprop") or name.startswith("data-")
        for each in (value or name).split()[
            : 1 if name.startswith("data-") and " " in (value or "") else None
        ]
        # A flag on a box, such as `has-old-price`, does not describe all that is in it.
        if len(each) < 48 and not each.startswith(("has-", "with-", "no-"))
    ]
    return " ".join(marks)


def _label_of(node: LexborNode) -> str:
    """The few words just before an element, unless they belong to another number."""
    before = node.prev
    while before is not None and before.tag == "-text" and not (before.text_content or "").strip():
        before = before.prev
    if before is None or before.tag == "-comment" or (before.tag or "").startswith("h"):
        return ""
    text = (before.text_content or "") if before.tag == "-text" else text_of(before)
    return text if len(text.strip()) < 20 and not re.search(r"\d", text) else ""
