"""`auto: article`: the text by trafilatura, and the rest as the page states it."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto.article_markup import markup_of_text
from metered_fetch.parsing.auto.claims import Clue, prose, words
from metered_fetch.parsing.auto.layout import names_of
from metered_fetch.parsing.auto.sheet import Sheet
from metered_fetch.parsing.auto.title import likeness, without_site
from metered_fetch.parsing.graph import plain_value
from metered_fetch.parsing.html import text_of
from metered_fetch.parsing.markdown import markdown_of
from metered_fetch.parsing.page import Page

_BYLINES = (
    "a[rel~=author], .author-name, .byline__name, .byline-name, .p-author, .author .fn, .byline "
    ".author, .byline, .post-author"
)
_BY = re.compile(r"^(?:(?:written|posted) )?(?:by|von|par|por|door|av|af)\b:? ", re.I)
_DATES = "time[pubdate], :is(time, abbr).published, .dt-published, time.entry-date, [itemprop=datePublished], time[datetime]"
_PREFORMATTED = re.compile(r"(<pre[ >].*?(?:</pre>|(?=<pre[ >])|\Z))", re.DOTALL)
_NOT_ITS_DATE = re.compile(r"update|modifi|comment|edited|revis", re.I)


def load_extractor() -> Any:
    """Raises ValueError."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "SOCKS support")  # About its downloader, which is not used.
            import trafilatura
    except ImportError as error:
        raise ValueError(
            f"`auto: article` needs a library that cannot be imported ({error}). Wherever the job runs, "
            "pip install 'airflow-provider-metered-fetch[article]'"
        ) from None
    # It logs an error for each page that has no text.
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    return trafilatura.extract


class Article:
    """Each column's method yields its clues, the best first."""

    is_present = True

    def __init__(self, page: Page) -> None:
        self._sheet = sheet = Sheet(page)
        self._things = page.schema.main("Article")
        sheet.stated_name = next(map(prose, self._stated("headline", "name")), None)

    def title(self) -> Iterator[Clue]:
        sheet = self._sheet
        heading = sheet.title_text or ""
        for permalink in sheet.title.css('a[href^="#"]') if sheet.title else ():
            if len(mark := text_of(permalink)) == 1:
                heading = heading.removesuffix(mark).strip()
        stated = [
            Clue(sheet.stated_name, "schema.org's headline"),
            *(
                Clue(without_site(clue.value, sheet.site), clue.source)
                for clue in sheet.meta_clues("og:title")
            ),
            Clue(without_site(sheet.window_title or "", sheet.site), "the page's title"),
        ]
        # The other titles are often cut short, or have the site's name added.
        if not (sheet.stated_name or sheet.meta("og:title")) or any(
            likeness(heading, clue.value or "") > 0.5 for clue in stated
        ):
            yield Clue(heading, "the page's heading")
        yield from stated

    def author(self) -> Iterator[Clue]:
        yield Clue(
            ", ".join(dict.fromkeys(filter(None, map(_person, self._stated("author"))))),
            "schema.org's author",
        )
        for clue in self._sheet.meta_clues(
            "author", "article:author", "citation_author", "dc.creator", "parsely-author"
        ):
            yield Clue(_person(clue.value), clue.source)
        for node in self._near_title(_BYLINES):
            if (name := _person(text_of(node))) and len(name) <= 80 and not re.search(r"\d", name):
                yield Clue(name, "the byline")

    def published_at(self) -> Iterator[Clue]:
        pages = self._sheet.page.schema.find("WebPage.datePublished")
        yield from (
            Clue(words(value), "schema.org's datePublished")
            for value in (*self._stated("datePublished"), *pages)
        )
        yield from self._sheet.meta_clues(
            "article:published_time", "og:article:published_time", "parsely-pub-date", "pubdate", "publishdate",
            "citation_publication_date", "dc.date.issued", "dcterms.issued",
        )  # fmt: skip
        for node in self._near_title(_DATES):
            classes = node.attrs.get("class") or ""
            around = (
                f"{classes} {node.parent.attrs.get('class')} {text_of(node.parent)[:40]}"
                if node.parent
                else ""
            )
            if "published" in classes or not _NOT_ITS_DATE.search(around):
                yield Clue(
                    next(filter(None, map(node.attrs.get, ("datetime", "content", "title"))), text_of(node)),
                    "the time by the heading",
                )
                return

    def language(self) -> Iterator[Clue]:
        yield from filter(None, [self._sheet.language])

    def text(self) -> Iterator[Clue]:
        yield Clue(self._text, "the page's main text")

    def markdown(self) -> Iterator[Clue]:
        if self._text:
            markup = markup_of_text(self._sheet.body, self._text)
            yield Clue(markdown_of(markup, self._sheet.page.base_url), "the page's main text")

    @cached_property
    def _text(self) -> str | None:
        # It is given the browser's tree, so that it sees what the selectors see.
        text: str | None = load_extractor()(
            _on_one_line(self._sheet.root.html or ""), include_comments=False, favor_precision=True
        )
        return text

    def _stated(self, *names: str) -> list[Any]:
        graph = self._sheet.page.schema
        return [
            plain_value(value, as_url=False) for name in names for value in graph.follow(self._things, name)
        ]

    def _near_title(self, selector: str) -> Iterator[LexborNode]:
        """Yield the matches that belong to the heading, not to a comment or a teaser."""
        if (layout := self._sheet.layout) is None:
            return
        matches = {node.mem_id: node for node in self._sheet.body.css(selector)}
        for piece in layout.nearest(layout.around(30), 40) if matches else ():
            around = list(layout.own_lineage(piece.element))
            if layout.remoteness(piece) < 6.5 and not any("comment" in names_of(node) for node in around):
                yield from (matches.pop(node.mem_id) for node in around[:3] if node.mem_id in matches)


def _on_one_line(markup: str) -> str:
    """Outside `pre`, a line break in the source is a space, but trafilatura keeps some."""
    parts = _PREFORMATTED.split(markup)
    parts[::2] = [part.replace("\n", " ") for part in parts[::2]]
    return "".join(parts)


def _person(value: object) -> str | None:
    name = _BY.sub("", prose(value) or "")
    return None if re.match(r"https?:|www\.|/|@", name) else name
