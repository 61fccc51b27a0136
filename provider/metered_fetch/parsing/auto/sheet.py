"""The parts of one HTML page that several kinds of evidence are read from."""

from __future__ import annotations

import re
from functools import cached_property
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from metered_fetch.parsing import cldr
from metered_fetch.parsing.auto.claims import Clue, prose, words
from metered_fetch.parsing.auto.layout import Layout
from metered_fetch.parsing.auto.title import find_title, likeness, share_of, without_site
from metered_fetch.parsing.html import text_of
from metered_fetch.parsing.page import Page
from metered_fetch.policy.urls import normalise

# Countries' domains that are sold to all the world.
_GENERIC_DOMAINS = frozenset(("ai", "cc", "co", "eu", "fm", "io", "ly", "me", "to", "tv", "ws"))
_WORLD_LANGUAGES = "en", "es", "fr", "pt", "ar"


class Sheet:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.root: LexborNode = page.element
        self.body = self.root.css_first("body") or self.root
        self.stated_name: str | None = None
        """What the structured data calls the page's subject. Set it before asking for the title."""

    @cached_property
    def _meta(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for node in self.root.css("meta[content]"):
            attributes = node.attributes
            if content := words(attributes["content"]):
                for key in ("property", "name", "http-equiv"):
                    found.setdefault((attributes.get(key) or "").lower(), content)
        return found

    def meta(self, *names: str) -> str | None:
        return next((self._meta[name] for name in names if name in self._meta), None)

    def meta_clues(self, *names: str) -> list[Clue]:
        return [Clue(prose(self._meta[name]), f"meta {name}") for name in names if name in self._meta]

    @cached_property
    def scripts(self) -> list[str]:
        return [node.text() for node in self.root.css('script:not([src], [type*="ld+json" i])')]

    @cached_property
    def urls(self) -> list[str]:
        """The page's own address, and then those that it gives for itself."""
        own, *stated = self.page.subject.urls
        return [own, *filter(None, (normalise(url, own) for url in (*stated, self.meta("og:url")) if url))]

    @cached_property
    def site(self) -> str | None:
        host = (urlsplit(self.urls[-1]).hostname or "").removeprefix("www.")
        return prose(self.meta("og:site_name", "application-name")) or host.partition(".")[0]

    @cached_property
    def window_title(self) -> str | None:
        return next((words(text_of(node)) for node in self.page.css("title")), None)

    @cached_property
    def title(self) -> LexborNode | None:
        stated = [prose(self.meta("og:title")), self.window_title]
        names = [self.stated_name, *(without_site(name, self.site) for name in stated if name)]
        return find_title(self.body, [name for name in names if name], self.site)

    @cached_property
    def title_text(self) -> str | None:
        return words(text_of(self.title)) if self.title else None

    @cached_property
    def layout(self) -> Layout | None:
        return Layout(self.body, self.title) if self.title else None

    def is_called(self, name: str) -> bool:
        """Whether the page's title or a top heading has this name in it."""
        headings = [*self.page.subject.headings[:40], self.meta("og:title") or ""]
        is_the_site = likeness(name, self.site or "") > 0.8
        return not is_the_site and any(share_of(name, heading) > 0.6 for heading in headings)

    @cached_property
    def language(self) -> Clue | None:
        """As a BCP 47 tag."""
        stated = Clue(
            self.root.attributes.get("lang") or self.root.attributes.get("xml:lang"), "the lang attribute"
        )
        for clue in (stated, *self.meta_clues("content-language", "og:locale")):
            if tag := re.fullmatch(
                r"([a-z]{2,3})(-[a-z]{4})?(-[a-z]{2}|-\d{3})?",
                (clue.value or "").strip().lower().replace("_", "-"),
            ):
                return Clue(tag[1] + (tag[2] or "").title() + (tag[3] or "").upper(), clue.source)
        return None

    @cached_property
    def territory(self) -> str | None:
        """The country that the page is for, which settles what `$` or `kr` is."""
        for url in self.urls:
            ending = (urlsplit(url).hostname or "").rpartition(".")[2]
            if len(ending) == 2 and ending.isalpha() and ending not in _GENERIC_DOMAINS:
                return "GB" if ending == "uk" else ending.upper()
        tags = (self.language and self.language.value, self.meta("og:locale"))
        if stated := next(
            (found[1] for tag in tags if (found := re.search(r"[-_]([A-Z]{2})$", tag or ""))), None
        ):
            return stated
        likeliest = "" if tags[0] in _WORLD_LANGUAGES else cldr.table("likely_subtags").get(tags[0], "")
        return likeliest.rpartition("_")[2] or None

    def own_attribute(self, selector: str, name: str) -> str | None:
        """Read the first match that is not in another product's card."""
        for node in self.root.css(selector)[:20]:
            if not (self.layout and self.layout.is_elsewhere(node)):
                return node.attributes.get(name)
        return None
