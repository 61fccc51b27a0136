"""A page's own words, without its menus, links and hidden parts.

This runs where requests are sent, so it builds no tree, and its time is linear whatever the markup.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from html import unescape

from metered_fetch.policy.stand_ins.wording import offers_to_buy

_MOST_TAGS = 30_000
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<[!?][^>]*>?"
    r"|<(script|style|noscript|template|textarea|svg)\b([^>]*)>?(.*?)(?:</\1\s*>|\Z)"
    r"|<(/?)([a-z][a-z0-9-]*)([^>]*)>?",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(r"""(?<![\w:-])([\w:-]+)\s*=\s*(?:"([^"]*)|'([^']*)|([^\s"']+))""")
_ENTITY = re.compile(r"&#?\w{1,32};")
_INLINE = frozenset(("a", "b", "br", "code", "em", "font", "i", "img", "small", "span", "strong", "sup", "u"))
_AROUND_THE_PAGE = frozenset(("nav", "footer", "aside", "dialog", "select"))
_MAY_HIDE = frozenset(("div", "section", "form", "span", "h1", "h2", "ul"))
_is_hidden = re.compile(
    r"""\shidden(?![\w-])|display:\s*none|aria-hidden=.?true|role=.?dialog"""
    r"""|\b(?:class|id)=["']?[^"'=]{0,200}(?:cookie|consent|modal|popup|footer|newsletter)""",
    re.IGNORECASE,
).search
_is_home_link = re.compile(r"""href=["']?(?:https?://[^/"'\s>]+/?|/(?:\w\w/?)?)(?:["'\s]|$)""").search


@dataclass
class Outline:
    title: str = ""
    blocks: list[tuple[str, str]] = field(default_factory=list)
    """The text of each paragraph or heading, after `h1`, `h2` or nothing."""
    metas: dict[str, str] = field(default_factory=dict)
    jsonld: str = ""
    has_password: bool = False
    has_marked_heading: bool = False
    """An h1 is a microdata item's name."""
    times: int = 0
    buy_buttons: int = 0
    fields: int = 0
    """Boxes to type in."""
    links: int = 0
    leads_home: bool = False
    """A link to the home page follows an h1, as a logo's does not."""
    canonical: str = ""
    main: int = 0
    """The first block of `<main>`."""

    def text_of(self, level: str) -> list[str]:
        return [text for each, text in self.blocks if each == level]


def shown(text: str) -> str:
    return " ".join(_ENTITY.sub(lambda entity: unescape(entity[0]), text).split())


def attributes_in(tag: str) -> dict[str, str]:
    return {name.lower(): "".join(value) for name, *value in _ATTRIBUTE.findall(tag[:4096])}


def outline_of(markup: str) -> Outline:
    outline, pieces, level = Outline(), list[str](), ""
    position, in_link, skipped, depth = 0, False, "", 0
    is_after_heading = False

    def end_block() -> None:
        if text := shown("".join(pieces)):
            if level == "title":
                outline.title = outline.title or text
            else:
                outline.blocks.append((level, text))
        pieces.clear()

    for _, tag in zip(range(_MOST_TAGS), _TAG.finditer(markup + "<br>"), strict=False):
        text, position = markup[position : tag.start()], tag.end()
        if not skipped and text:
            outline.buy_buttons += offers_to_buy(text.strip())
            pieces.append("" if in_link else text)
        if tag[1] and "ld+json" in tag[2]:
            outline.jsonld += tag[3]
        outline.fields += tag[1] == "textarea"
        if not (name := (tag[5] or "").lower()):
            continue
        is_end, attributes = bool(tag[4]), tag[6]
        if skipped:
            depth += (name == skipped) * (-1 if is_end else 1)
            skipped = skipped if depth else ""
        elif not is_end and (name in _AROUND_THE_PAGE or (name in _MAY_HIDE and _is_hidden(attributes))):
            skipped, depth = name, 1
        elif name in _INLINE:
            if name == "a" and not is_end:
                outline.links += 1
                outline.leads_home |= is_after_heading and bool(_is_home_link(attributes))
            in_link = not is_end if name == "a" else in_link
            pieces.append(" " if name in ("br", "span") else "")
        else:
            end_block()
            is_after_heading |= (
                name == "h1" and is_end and bool(outline.blocks) and outline.blocks[-1][0] == name
            )
            if name in ("h1", "h2", "title"):
                level = "" if is_end else name
            if not is_end:
                _note(outline, name, attributes)
    end_block()
    return outline


def _note(outline: Outline, name: str, attributes: str) -> None:
    outline.times += name == "time"
    outline.has_marked_heading |= name == "h1" and "itemprop" in attributes
    if name == "main":
        outline.main = len(outline.blocks)
    elif name == "link" and "canonical" in attributes:
        outline.canonical = attributes_in(attributes).get("href", "")
    elif name == "input":
        stated = attributes_in(attributes)
        outline.fields += stated.get("type", "text").lower() not in ("hidden", "submit", "checkbox")
        outline.has_password |= stated.get("type", "").lower() == "password"
        outline.buy_buttons += offers_to_buy(stated.get("value", ""))
    elif name == "meta":
        stated = attributes_in(attributes)
        key = stated.get("http-equiv") or stated.get("name") or stated.get("property") or ""
        outline.metas.setdefault(key.lower(), stated.get("content", ""))
