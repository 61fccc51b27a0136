"""Whether a heading or a sentence is one of the stock phrases."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from metered_fetch.policy.reasons import Check
from metered_fetch.policy.stand_ins import phrases

_DROPPED = re.compile(r"['`\u2019\u0300-\u036f\u064b-\u0652]")
# In scripts that have no spaces, each character is a word.
_UNSPACED = "\u0e00-\u0e7f\u1100-\u11ff\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_is_unspaced = re.compile(f"[{_UNSPACED}]").match
_LONGEST = 400
_ASIDES = frozenset(
    (
        "leider",
        "helaas",
        "tyvarr",
        "desverre",
        "unfortunately",
        "sadly",
        "valitettavasti",
        "dessverre",
        "niestety",
        "bohuzel",
        "purtroppo",
    )
)
_NEGATIONS = frozenset(("not", "cant", "cannot", "couldnt", "non"))


class Said(NamedTuple):
    check: Check
    is_telling: bool
    other_words: int
    """How many words are neither the phrase's, nor filler, nor a number."""


def words_of(text: str) -> list[str]:
    text = text[:_LONGEST].casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).replace("\u0131", "i")
    return _WORD.findall(_DROPPED.sub("", text))


class Phrases:
    def __init__(self, lists: dict[Check, str]) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], Check]]] = {}
        for check, listed in lists.items():
            for words in map(words_of, listed.split(",")):
                self._by_first_word.setdefault(words[0], []).append((words, check))

    def first_words(self) -> Iterator[str]:
        return iter(self._by_first_word)

    def among(self, words: list[str]) -> Iterator[tuple[Check, range]]:
        for start, word in enumerate(words):
            for phrase, check in self._by_first_word.get(word, ()):
                if words[start : start + len(phrase)] == phrase:
                    yield check, range(start, start + len(phrase))


@cache
def _phrases(name: str) -> Phrases:
    listed = getattr(phrases, name)
    return Phrases(listed if isinstance(listed, dict) else {Check.GONE: listed})


@cache
def _first_words() -> frozenset[str]:
    return frozenset(word for name in ("TELLING", "SUGGESTIVE") for word in _phrases(name).first_words())


@cache
def _filler() -> frozenset[str]:
    return frozenset(
        word for line in (phrases.FILLER + phrases.ADDRESSING).splitlines() for word in words_of(line)
    )


def said_in(text: str) -> Said | None:
    words = words_of(text)
    if _first_words().isdisjoint(words):
        return None
    words = [word for word in words if word not in _ASIDES]
    telling = [
        (check, span)
        for check, span in _phrases("TELLING").among(words)
        if words[span[-1]] not in ("found", "trovata") or not _NEGATIONS.isdisjoint(words) or len(span) == 1
    ]
    if not (found := [*telling, *_phrases("SUGGESTIVE").among(words)]):
        return None
    covered = {position for _, span in found for position in span}
    others = [word for position, word in enumerate(words) if position not in covered]
    # "Page 404" and "Item 12 error" are names, where "Product 12 not found" is not.
    others = [word for word in others if word not in _filler() and not (telling and re.search(r"\d", word))]
    # A word of an unspaced script is about three of its characters.
    characters = sum(bool(_is_unspaced(word)) for word in others)
    return Said(found[0][0], bool(telling), len(others) - characters + (characters + 2) // 3)


def addresses_visitor(text: str) -> bool:
    words = words_of(text)
    return words[0] not in words_of(phrases.EXPLAINING) and any(_phrases("ADDRESSING").among(words))


def is_filler(text: str) -> bool:
    return _filler().issuperset(words_of(text))


def hints_at(check: Check, text: str) -> bool:
    words = words_of(text)
    return any(each == check for name in ("HINTS", "TELLING") for each, _ in _phrases(name).among(words))


def offers_to_buy(text: str) -> bool:
    return len(text) < 40 and any(_phrases("BUYING").among(words_of(text)))
