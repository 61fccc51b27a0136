"""One page of a listing: its links, and the way to the next page."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.sections import Listing
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.stand_ins import find_stand_in
from metered_fetch.policy.urls import normalise, trim, with_query_in
from metered_fetch.sources.entry import Entry, Invalid, locate

# How pages write a link that is switched off, as "next" is on the last one.
_leads_nowhere = re.compile(r"(?:#.*|javascript:\s*(?:void\s*\(?0?\)?)?;?)?", re.I).fullmatch


class ListingPage(NamedTuple):
    links: list[Entry | Invalid]
    next_url: str | None


def read_listing(envelope: Envelope, spec: Listing) -> ListingPage:
    """Apply the listing's selectors: as JMESPath if the page is JSON, else as CSS."""
    text = trim(envelope.text)
    if not text:
        raise DiscoveryError("it is blank")
    if stand_in := find_stand_in(envelope):
        raise DiscoveryError(f"it fails the check {stand_in[0]}, being {stand_in[1]}")
    read = _read_json if text.startswith(("{", "[")) else _read_html
    base, locations, onward = read(text, envelope.final_url or envelope.url, spec)
    if read is _read_html and not "".join((*locations, onward or "")).isascii():
        charset = envelope.charset
        locations = [with_query_in(link, charset) for link in locations]
        onward = onward and with_query_in(onward, charset)
    links = [Entry(url) if (url := locate(text, base)) else Invalid(text) for text in locations]
    next_url = locate(onward, base) if onward else None
    if onward and not next_url:
        raise DiscoveryError(f"`next` selects {onward[:80]!r}, which is no http or https URL")
    return ListingPage(links, next_url)


def _read_html(text: str, url: str, spec: Listing) -> tuple[str, list[str], str | None]:
    page = LexborHTMLParser(text)
    base_tag = page.css_first("base[href]")
    base = normalise(base_tag.attributes["href"] or "", url) if base_tag else None
    matches = _select(page, "links", spec.links)
    locations = list(filter(None, map(target_of, matches)))
    if matches and not locations:
        raise DiscoveryError(f"`links: {spec.links}` selects elements that neither are nor hold a link")
    onward = filter(None, map(target_of, _select(page, "next", spec.next) if spec.next else []))
    return base or url, locations, next(onward, None)


def _select(page: LexborHTMLParser, setting: str, selector: str) -> list[LexborNode]:
    try:
        return page.css(selector)
    except SelectolaxError:
        raise DiscoveryError(f"it is HTML, and `{setting}: {selector}` is not a CSS selector") from None


def target_of(node: LexborNode) -> str | None:
    """Where the element leads: by its own href, the first link within it, or the link around it."""
    around = node.parent
    while around is not None and around.tag != "a":
        around = around.parent
    links = [node] if "href" in node.attributes else [*node.css("a[href]"), *filter(None, [around])]
    targets = (trim(link.attributes.get("href") or "") for link in links)
    return next((target for target in targets if not _leads_nowhere(target)), None)


def _read_json(text: str, url: str, spec: Listing) -> tuple[str, list[str], str | None]:
    try:
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise DiscoveryError(f"it is truncated or malformed JSON ({error})") from None
    found = _search(document, "links", spec.links)
    if found is None and not _is_empty_page(document, spec.links):
        raise DiscoveryError(
            f"it is JSON, in which the JMESPath `links: {spec.links}` finds nothing: it begins {text[:80]!r}"
        )
    onward = next(_texts(_search(document, "next", spec.next) or None, "next"), None) if spec.next else None
    if onward and not re.search(r"^[/?]|^https?:|\?\w|\.[a-z]{3,4}$", onward):
        raise _not_a_url("next", onward)
    return url, list(_texts(found, "links")), onward


def _search(document: object, setting: str, expression: str) -> Any:
    try:
        return jmespath.search(expression, document)
    except JMESPathError as error:
        reason = str(error).splitlines()[0][:120].rstrip(":")
        raise DiscoveryError(
            f"it is JSON, and `{setting}: {expression}` fails as JMESPath ({reason})"
        ) from None


def _is_empty_page(document: object, expression: str) -> bool:
    """Whether the list is there but null, as against missing from what may be an error message."""
    for key in expression.partition("[")[0].split("."):
        key = key.strip('" ')
        if not isinstance(document, dict) or key not in document:
            return False
        document = document[key]
    return document is None


def _texts(found: object, setting: str) -> Iterator[str]:
    if isinstance(found, list):
        for item in found:
            yield from _texts(item, setting)
    elif isinstance(found, str):
        yield from filter(None, [trim(found)])
    elif found is not None:
        raise _not_a_url(setting, found)


def _not_a_url(setting: str, value: object) -> DiscoveryError:
    return DiscoveryError(
        f"`{setting}` selects {json.dumps(value)[:80]}, which is no URL; select the URL itself, "
        "or build one as in `page && join('', ['?page=', to_string(page)])`"
    )
