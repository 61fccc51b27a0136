"""Text as words that compare equal however a site types them, and phrases found among them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

_INVISIBLE = re.compile("[\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
# Accents, points and vowel marks that writers add or leave out at will. Indic vowel signs are not among them.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u093c\u09bc\u0a3c]")
# Dotless i, and letters that Arabic and Persian keyboards, or Hindi writers, type in two ways.
_SAME_LETTERS = str.maketrans("\u0131\u06cc\u0649\u06a9\u0901", "i\u064a\u064a\u0643\u0902")
# Scripts that put no space between words. Each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0eff\u0f0c-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_INDIC = "\u0900-\u0963\u0970-\u0df3"
_WORD = re.compile(rf"[0-9]+|[{_UNSPACED}]|(?:[^\W\d_\u02bc{_UNSPACED}]|[{_INDIC}])+")


def plain(text: str) -> str:
    """The text without invisible characters, and with the digits 0 to 9."""
    if text.isascii():
        return text
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), _INVISIBLE.sub("", text))


def words(text: str) -> list[str]:
    """Runs of letters and runs of digits, without case or accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", plain(text)).casefold().translate(_SAME_LETTERS)
        text = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", text))
        text = text.replace("\u092e\u094d\u092c", "\u0902\u092c")  # Hindi's two spellings of "mb".
    return _WORD.findall(text.lower())


def script_of(word: str) -> str:
    """Unicode's name for the script of the first letter, such as LATIN or CJK."""
    name = unicodedata.name(word[0], "").partition(" ")[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA") else name


class Phrases(Generic[T]):
    """Phrases with all their meanings. Spaces and punctuation do not count: `p. m.` is `pm`."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._meanings: dict[str, set[T]] = {}
        for phrase, meaning in entries:
            if key := "".join(word.lstrip("0") for word in words(phrase)):
                self._meanings.setdefault(key, set()).add(meaning)
        self._longest = max(map(len, self._meanings), default=0)

    def at(self, text: Sequence[str], start: int) -> tuple[int, set[T]]:
        """Return where the longest phrase that begins at `start` ends, and its meanings, if any."""
        key, end = "", start
        meanings: set[T] = set()
        for index in range(start, len(text)):
            key += text[index].lstrip("0") or "0"
            if len(key) > self._longest:
                break
            if key in self._meanings:
                end, meanings = index + 1, self._meanings[key]
        return end, meanings

    def find(self, text: Sequence[str]) -> Iterator[tuple[int, int, set[T]]]:
        """Yield the start, end and meanings of each phrase, from the left and without overlaps."""
        start = 0
        while start < len(text):
            end, meanings = self.at(text, start)
            if meanings:
                yield start, end, meanings
            start = max(end, start + 1)
