"""What kind of page a reply is, by what `auto` can read from it."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from metered_fetch.actions.survey.url_shapes import LISTINGS
from metered_fetch.parsing.auto.article import Article
from metered_fetch.parsing.auto.product import Product
from metered_fetch.parsing.html import text_of
from metered_fetch.parsing.lists import links_in
from metered_fetch.parsing.page import Page
from metered_fetch.policy.envelope import Envelope

Kind = Literal["product", "post", "text", "other"]
_LEAST_TEXT = 200


class Look(NamedTuple):
    kind: Kind
    """A `post` is an article that says when it was published."""
    links: list[str]


def look_at(envelope: Envelope) -> Look:
    """It needs no more than the package itself, so that it can advise the `article` extra."""
    page = Page(envelope)
    return Look(_kind(page), links_in(page)) if page.kind == "html" else Look("other", [])


def _kind(page: Page) -> Kind:
    if Product(page).is_present:
        return "product"
    if re.search(LISTINGS, page.envelope.url):
        return "other"
    prose, linked = (sum(len(text_of(node)) for node in page.css(css)) for css in ("p, pre", "p a"))
    if prose - linked < _LEAST_TEXT:
        return "other"
    is_dated = any(clue.value for clue in Article(page).published_at())
    return "post" if is_dated or page.schema.main("Article") else "text"
