"""What counts as a secret, and the one way in which secrets are masked."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_plus

MASK = "***"
SHORTEST_UNMISTAKABLE = 8
"""A shorter value may well occur by chance inside a word or a number."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r".*(token|secret|passw(or)?d|passphrase|credentials?|cookie|signature|session(id)?|sessid)"
    r"|(api|app|access|auth|client|consumer|developer|license|private|secret|subscription|user)?_?key"
    r"|o?auth|authentication|authorization|appid|bearer|hmac|jwt|pass|pwd|sid|sig"
).fullmatch
_POSITION_WORDS = frozenset({"continuation", "cursor", "next", "page", "pagination", "sort", "sync", "type"})
_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
# A value that is masked already may carry a tag, which tells it from another of the same name.
_PARAMETER = re.compile(r"""(?<=[?&;])([\w.%\[\]-]+)=(?!\*\*\*)([^&#\s"'<>]*[^&#\s"'<>.,:;)])""")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Say whether a parameter or header has a name that secrets usually have. `pageToken` has not."""
    words = [word.lower() for word in _WORD.findall(name)]
    return any(map(_SECRET_WORD, words)) and _POSITION_WORDS.isdisjoint(words)


def mask(text: str, secrets: Iterable[str] = (), *, public: str = "") -> str:
    """Hide these values, and in any URL the credentials and the parameters with a secret's name.

    :param public: A URL whose parameters are no secrets, whatever their names.
    """

    def masked(match: re.Match[str]) -> str:
        is_secret = is_secret_name(unquote_plus(match[1])) and match[0] not in public
        return f"{match[1]}={MASK}" if is_secret else match[0]

    return _PARAMETER.sub(masked, _USERINFO.sub(f"{MASK}@", mask_values(text, secrets)))


def mask_values(text: str, secrets: Iterable[str]) -> str:
    """Hide these values and nothing else, for text that must keep its meaning."""
    values = frozenset(filter(None, secrets))
    return _spellings(values).sub(MASK, text) if values else text


@lru_cache(maxsize=64)
def _spellings(values: frozenset[str]) -> re.Pattern[str]:
    """Match each value as it is, or with any of its characters escaped for a URL, a form or JSON."""

    def character(letter: str) -> str:
        plain = {letter, json.dumps(letter)[1:-1], *{" ": "+", "/": ["\\/"]}.get(letter, ())}
        quoted = "".join(f"%(?:25)?{byte:02x}" for byte in letter.encode(errors="replace"))
        return f"(?:(?i:{quoted})|{'|'.join(map(re.escape, sorted(plain, key=len, reverse=True)))})"

    def whole(value: str) -> str:
        pattern = "".join(map(character, value))
        return pattern if len(value) >= SHORTEST_UNMISTAKABLE else rf"(?<![^\W_]){pattern}(?![^\W_])"

    return re.compile("|".join(map(whole, sorted(values, key=len, reverse=True))))
