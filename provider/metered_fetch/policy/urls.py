"""URLs: one spelling for each, and their parts. All but `normalise` take URLs that are normalised."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from urllib.parse import quote, unquote_plus, urlencode

from ada_url import join_url

MAX_URL_LENGTH = 8192

# Controls, Unicode spaces, and the invisible marks that come along when text is pasted.
_PADDING = "".join(map(chr, [*range(0x21), *range(0x2000, 0x2010), *range(0x2028, 0x2030)])) + (
    "\x7f\x85\xa0\xad\u1680\u180e\u205f\u2060\u2066\u2067\u2068\u2069\u3000\ufeff"
)

# Most URLs are already as WHATWG would write them, and seeing that is several times cheaper than parsing.
# A segment does not begin with a dot, escaped or not. RE2 reads this too, and cannot look ahead.
_SEGMENT = r"(?:[\w~!$&()*+,;=:@-]|%[013-9A-Fa-f]|%2[0-9A-DFa-df])[\w.~%!$&()*+,;=:@-]*"
PLAIN_PATH = rf"(?:/(?:{_SEGMENT})?)+(?:\?[\w.~%!$&()*+,;=:@/?-]*)?"
_is_plain = re.compile(rf"https?://(?:(?!xn--)[a-z0-9-]+\.)+[a-z]+{PLAIN_PATH}", re.ASCII).fullmatch


def trim(text: str) -> str:
    """The text without spaces and invisible characters at its ends."""
    return text.strip(_PADDING)


def normalise(text: str, base: str | None = None) -> str | None:
    """The URL as a browser would request it, or None if it is not one that may be fetched."""
    if len(text) <= MAX_URL_LENGTH and _is_plain(text):
        return text
    text = trim(text)
    if not text:
        return None
    try:
        url = join_url(base or "about:blank", text).partition("#")[0]
    except ValueError:
        return None
    if not url.startswith(("https://", "http://")) or len(url) > MAX_URL_LENGTH or "@" in host_of(url):
        return None
    return url


def with_query_in(link: str, charset: str) -> str:
    """A page's link as a browser sends it: the path in UTF-8, and the query in the page's own charset."""
    if link.isascii() or charset.lower().startswith("utf"):
        return link

    def escaped(found: re.Match[str]) -> str:
        return quote(found[0].encode(charset, "xmlcharrefreplace"), safe="")

    address, hash_mark, fragment = trim(link).partition("#")
    path, question_mark, query = address.partition("?")
    return path + question_mark + re.sub(r"[^\x00-\x7f]+", escaped, query) + hash_mark + fragment


def origin_of(url: str) -> str:
    """`https://shop.example:8443`, with no closing slash."""
    end = url.find("/", 8)
    return url if end < 0 else url[:end]


def host_of(url: str) -> str:
    """The hostname, with the port unless that is the scheme's default."""
    return url.split("/", 3)[2]


def hostname_of(url: str) -> str:
    """The hostname alone. An IPv6 address keeps its brackets."""
    host = host_of(url)
    return host.rpartition(":")[0] if ":" in host and host[-1] != "]" else host


def path_of(url: str) -> str:
    """The path, without the query."""
    return url[len(origin_of(url)) :].partition("?")[0] or "/"


def is_downgrade(url: str, target: str) -> bool:
    return url.startswith("https:") and target.startswith("http:")


def param_dropper(patterns: Sequence[str]) -> Callable[[str], str]:
    """A function that removes the query parameters whose names match one of these globs."""
    if not patterns:
        return lambda url: url
    # Brackets are part of names such as `filter[colour]`, so they open no character class.
    glob = re.compile("|".join(fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns))

    @lru_cache(maxsize=4096)
    def is_dropped(name: str) -> bool:
        return glob.match(unquote_plus(name)) is not None

    return lambda url: _without_params(url, is_dropped) if "?" in url else url


def with_params(url: str, params: Mapping[str, str | list[str]]) -> str:
    """The URL with these parameters last in its query, in place of any of the same names."""
    if not params:
        return url
    address, _, query = _without_params(url, lambda name: unquote_plus(name) in params).partition("?")
    joint = "&" if query and not query.endswith("&") else ""
    return f"{address}?{query}{joint}{urlencode(params, doseq=True, quote_via=quote)}"


def _without_params(url: str, is_dropped: Callable[[str], bool]) -> str:
    address, _, query = url.partition("?")
    pairs = query.split("&")
    kept = [pair for pair in pairs if not is_dropped(pair.partition("=")[0])]
    if len(kept) == len(pairs):
        return url
    return f"{address}?{'&'.join(kept)}" if any(kept) else address
