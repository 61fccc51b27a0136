"""Finds a phrase as people copy it from a page, where `&amp;` reads `&` and any white space is a space.

The phrase is turned into a pattern of its spellings, as unescaping a whole page costs more than parsing it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from html.entities import html5

from metered_fetch.policy.byte_search import Pattern, holds

_has_escaped_letters = Pattern(
    rb"&#(?:0*(?:4[89]|5[0-7]|[6-9]\d|1[0-2]\d)(?!\d)|[xX]0*[3-7][\da-fA-F](?![\da-fA-F]))", b"&#"
).search
_plain_words = re.compile(rb"[A-Za-z0-9]+").findall
_SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace()]


def found_in(utf8: bytes, phrases: Iterable[str]) -> Iterator[bool]:
    """Yield whether a text holds each phrase."""
    text = cache(lambda: utf8.decode(errors="replace"))
    # Few pages do this, and plain letters are found much faster.
    hides_letters = cache(lambda: bool(_has_escaped_letters(utf8)))
    for phrase in phrases:
        words = sorted(_plain_words(phrase.encode(errors="replace")), key=len, reverse=True)
        found = all(holds(utf8, word) for word in words) and _pattern(phrase, letters_too=False).search(
            text()
        )
        yield bool(found or (hides_letters() and _pattern(phrase, letters_too=True).search(text())))


@lru_cache(maxsize=1024)
def _pattern(phrase: str, *, letters_too: bool) -> re.Pattern[str]:
    def spelled(character: str) -> str:
        is_plain = character.isascii() and character.isalnum() and not letters_too
        return character if is_plain else f"(?:{re.escape(character)}|{_entities([character])})"

    space = rf"(?:\s|{_entities(_SPACES)})+"
    return re.compile(space.join("".join(map(spelled, word)) for word in phrase.split()))


def _entities(characters: list[str]) -> str:
    codes = [ord(each) for each in characters]
    for each in characters:
        # Browsers read &#128; to &#159; as Windows-1252.
        with suppress(UnicodeError):
            codes += [code for code in each.encode("cp1252") if 128 <= code < 160]
    names = [name for each in characters for name in _names().get(each, ())]
    decimal, hexadecimal = "|".join(map(str, codes)), "|".join(f"{code:x}" for code in codes)
    numbers = [rf"#0*(?:{decimal})(?:;|(?![\d;]))", rf"#(?i:x0*(?:{hexadecimal})(?:;|(?![\da-f;])))"]
    return f"&(?:{'|'.join([*names, *numbers])})"


@cache
def _names() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, character in html5.items():
        names.setdefault(character, []).append(name if name.endswith(";") else f"{name}(?!;)")
    return names
