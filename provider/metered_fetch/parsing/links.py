"""URLs: what is one and what is only words, and the image behind a lazily loaded one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from ada_url import join_url
from selectolax.lexbor import LexborNode

from metered_fetch.parsing.refusals import BadValue
from metered_fetch.policy.urls import normalise, trim

_FILE = (
    r"\.(?:[sx]?html?|php\d?|aspx?|jsp|cfm|cgi|jpe?g|png|gif|webp|avif|svg"
    r"|pdf|xml|json|csv|txt|zip|mp[34]|docx?|xlsx?)"
)
# Any text is a relative URL to a browser. Outside a link, it has to look like one.
_is_address = re.compile(
    r"https?:|/(?!\s)|\.\.?/|[?#]\w"
    rf"|(?!www\.)[^\s/@:]+{_FILE}(?:[?#]|$)"
    rf"|[\w~%-]+/(?:.*{_FILE}(?:[?#]|$)|\S*$)"
    r"|[\w-]+\?\w+=",
    re.IGNORECASE,
).match
_is_abbreviation = re.compile(
    r"[^\W\d]/[^\W\d]\.?|[A-Z][A-Za-z]*/[A-Z][A-Za-z]*|and/or|yes/no|[\d/]+"
).fullmatch
_is_unfilled = re.compile(
    r"^(?:#!?|(?:https?://)?(?:undefined|null|none|n/a|false|nan|-+)/?)$|\{\{|\$\{|<%|\{width\}|\[object ",
    re.IGNORECASE,
).search
_STAND_IN = r"blank|spacer|transparent|pixel|1x1|1px|px|empty|clear|gr[ae]y|dummy|loading|loader|spinner"
_STAND_IN_IMAGE = re.compile(
    rf"^data:|^about:|(?:^|/)(?:(?:(?:{_STAND_IN}|ajax|img|image)[_-])?(?:{_STAND_IN})"
    r"|(?:[a-z]+[_-])?(?:placeholder|lazy(?:[_-]?load(?:ing)?)?)(?:[_-](?:image|img|[\dx]+))?)"
    r"\.(?:gif|png|svg|jpe?g|webp)(?:[?#]|$)",
    re.IGNORECASE,
)
_is_lazy_source = re.compile(
    r"(?:data-)?(?:(?:lazy|lazyload|original|orig|real|actual|defer|ll|cf|ez|lz|pagespeed-lazy|nitro-lazy)[_-]?)src"
    r"|data-(?:src|original|lazy|lazyload|lazy-load|echo)"
).fullmatch
_SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
_CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,+(?=\s|$)|\s+([\d.]+)[wx]|\s*$)")


class Link(str):
    """Text that the page itself uses as a URL, so that `item` is as good as `/item`."""

    __slots__ = ()


def read_url(text: str, base_url: Callable[[], str], *, is_link: bool = False) -> str:
    if text.startswith("http") and normalise(text) is text and not _ends_in_a_stand_in(text):
        return str(text)
    text = trim(text)
    is_absolute = text.startswith(("https://", "http://"))
    if _is_unfilled(text):
        raise BadValue("is a placeholder, not a URL; check the selector or `attr`")
    if not (is_link or is_absolute) and (not _is_address(text) or _is_abbreviation(text)):
        raise BadValue("is not an http or https URL, nor a path; set `attr` or `regex`, or `type` to text")
    if not is_link and re.search(r"\s(?:https?://|[(|-]\s?\w)", text) and not re.search(f"{_FILE}$", text):
        raise BadValue("ambiguous: holds more than a URL; set `regex` to pick it")
    if _ends_in_a_stand_in(text):
        raise BadValue("is a placeholder image; set `attr` to the attribute that holds the real one")
    try:
        url = join_url("about:blank" if is_absolute else base_url(), text)
    except ValueError:
        raise BadValue("is not a URL; set `attr` or `regex`") from None
    if not url.startswith(("http://", "https://")):
        raise BadValue("is not an http or https URL; set `attr`, or `type` to text")
    return url


def _ends_in_a_stand_in(url: str) -> bool:
    return bool(_STAND_IN_IMAGE.match(url.rpartition("/")[2]))


def image_of(element: LexborNode) -> str | None:
    """The address that an image, or a frame, shows once it has loaded. A stand-in if there is no other."""
    attributes = element.attributes
    sources = (source.strip() for source in _sources(element, attributes) if source)
    real = next(
        (each for each in sources if each and not (_STAND_IN_IMAGE.search(each) or _is_unfilled(each))), None
    )
    return real or attributes.get("src")


def _sources(element: LexborNode, attributes: Mapping[str, str | None]) -> Iterator[str | None]:
    yield from (value for name, value in attributes.items() if _is_lazy_source(name))
    yield from (_largest(attributes.get(name)) for name in _SOURCE_SETS[:-1] if _is_lazy(attributes))
    yield attributes.get("src")
    yield from (_largest(attributes.get(name)) for name in _SOURCE_SETS)
    yield from (attributes.get(name) for name in ("data-url", "data-image", "data-img"))
    if element.parent is not None and element.parent.tag == "picture":
        for source in element.parent.css("source"):
            yield from (_largest(source.attributes.get(name)) for name in _SOURCE_SETS)
    after = element.next
    while after is not None and after.tag == "-text":
        after = after.next
    if after is not None and after.tag == "noscript" and (image := after.css_first("img")) is not None:
        yield image.attributes.get("src")


def _is_lazy(attributes: Mapping[str, str | None]) -> bool:
    return "lazy" in (attributes.get("class") or "")


def _largest(source_set: str | None) -> str | None:
    candidates = _CANDIDATE.findall((source_set or "")[:20_000])
    sizes = {url: float(size) if re.fullmatch(r"\d*\.?\d+", size) else 1.0 for url, size in candidates}
    return max(sizes, key=sizes.__getitem__, default=None)
