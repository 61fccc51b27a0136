"""Looks at a site under the usual pace and robots rules, and proposes the settings of a job."""

from __future__ import annotations

import re
import time
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from metered_fetch.actions.fetch_urls import fetch_urls
from metered_fetch.actions.survey import json_shape
from metered_fetch.actions.survey.page_kinds import Kind, Look, look_at
from metered_fetch.actions.survey.proposal import FIRST_LIMIT, Proposal
from metered_fetch.actions.survey.url_shapes import LISTINGS, UrlShapes, within
from metered_fetch.errors import DiscoveryError, MeteredFetchError
from metered_fetch.parsing.page import Page
from metered_fetch.parsing.selection import next_links
from metered_fetch.parsing.worker import GaveUp, Worker
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.urls import hostname_of, origin_of, path_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.sources.entry import Child, Entry
from metered_fetch.sources.sitemap import read_sitemap
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.runner import Runner

MOST_PAGES = 8
MOST_SITEMAPS = 5
# No request is begun after this long, which a long Crawl-delay soon uses up.
SECONDS = 45
_MOST_LIST_PAGES = 20
_URLS_PER_SITEMAP = 5000
# A shop with a blog is first of all a shop.
_WEIGHTS: dict[Kind, float] = {"product": 10, "post": 1, "text": 0.3}
_NOUNS = {"product": "products", "post": "articles", "text": "pages of text"}
_NO_PAGE = re.compile(
    r"\b(cart|basket|checkout|log-?(in|out)|sign-?(in|out|up)|accounts?|wishlist|compare|wp-admin|feed|reviews?)\b"
    r"|\.(jpe?g|png|gif|webp|svg|ico|pdf|zip|gz|xml|json|csv|txt|css|js|mp[34])($|\?)",
    re.I,
)
# Sorting and filtering multiply a site's URLs without end, and a query may fill a basket.
_PLAIN_LINKS = [r"^[^?]*$", r"\?(page|paged|p|start)=\d+$"]
_Start = tuple[Proposal | None, list[Entry | Child]]


class Survey:
    def __init__(self, run: Run, deployment: Deployment, runner: Runner, url: str) -> None:
        self._url = url
        self._robots = RobotsCache(deployment.user_agent)
        hosts = [hostname_of(url)]
        self._scope = Scope(hosts, [])
        self._fetch_urls = partial(
            fetch_urls, run, deployment, runner, purpose="init", named_hosts=hosts, robots=self._robots
        )
        self._deadline = time.monotonic() + SECONDS
        self._worker: Worker[Look] = Worker()
        self._shapes = UrlShapes()
        self._kinds: dict[str, Kind] = {}

    def proposal(self) -> Proposal:
        """Raises MeteredFetchError if the address that the user gave cannot be fetched or read."""
        start, why = self._fetch(self._url)
        if start is None:
            raise MeteredFetchError(why)
        try:
            for_json, listed = Worker[_Start]().call(_read_start, start, self._url)
        except GaveUp as error:
            raise MeteredFetchError(str(error)) from None
        if for_json:
            return for_json
        home = start.final_url or self._url
        if listed:
            self._list([], listed, self._url)
            discover: dict[str, Any] = {"sitemaps": self._url}
        else:
            discover = self._sitemaps_of(home)
        # A redirect from the home page to a folder does not narrow what the user asked for.
        is_whole_site = bool(listed) or path_of(self._url) == "/"
        discover = discover or {"crawl": {"start": home, "max_pages": FIRST_LIMIT}}
        if not listed:
            self._look(home, start, follows="crawl" in discover)
        folder = "" if is_whole_site else self._folder(home)
        # A home page shows its newest post or a featured product.
        if (folder or path_of(self._url) == "/") and self._kinds.get(home) != "text":
            self._kinds[home] = "other"
        self._sample(folder, follows="crawl" in discover)
        return self._for_pages(discover, home, folder)

    def _fetch(self, url: str) -> tuple[Envelope | None, str]:
        (settled,) = self._fetch_urls([url])
        if settled.miss:
            return None, settled.miss.detail
        return settled.envelope, settled.why

    def _fetch_if_possible(self, url: str) -> Envelope | None:
        if time.monotonic() < self._deadline:
            with suppress(MeteredFetchError):
                return self._fetch(url)[0]
        return None

    def _may_fetch(self, url: str) -> bool:
        rules = self._robots.rules(origin_of(url))
        return self._scope.owns(hostname_of(url)) and (rules is None or rules.allows(url))

    def _sitemaps_of(self, home: str) -> dict[str, Any]:
        origin = origin_of(home)
        rules = self._robots.rules(origin)
        self._list(list((rules and rules.sitemaps) or [f"{origin}/sitemap.xml"]), [], "")
        if self._shapes.sources:
            return {"site": f"{origin}/"}
        # Documentation in a folder has a sitemap of its own there.
        if home.endswith("/") and home.count("/") > 3:
            self._list([f"{home}sitemap.xml"], [], "")
        return {"sitemaps": f"{home}sitemap.xml"} if self._shapes.sources else {}

    def _list(self, sitemaps: list[str], entries: list[Entry | Child], source: str) -> None:
        """Take these entries, and those of a few sitemaps: one of each name, those of products and posts first."""
        pending, names = deque(sitemaps), set()
        for count in range(MOST_SITEMAPS + 1):
            for entry in entries:
                if isinstance(entry, Child):
                    pending.append(entry.url)
                elif self._may_fetch(entry.url):
                    self._shapes.add(entry.url, source)
            unread = [
                url for url in pending if _name_of(url) not in names and self._scope.owns(hostname_of(url))
            ]
            if not unread or count == MOST_SITEMAPS:
                return
            source = min(unread, key=_dullness)
            pending.remove(source)
            entries = _entries(document) if (document := self._fetch_if_possible(source)) else []
            if any(isinstance(entry, Entry) for entry in entries):
                names.add(_name_of(source))

    def _folder(self, home: str) -> str:
        """Keep to the folder that the user named, if there are pages in it."""
        folder = path_of(home).partition("?")[0].rstrip("/") + "/"
        inside = {
            url: source for url, source in self._shapes.sources.items() if path_of(url).startswith(folder)
        }
        if folder == "/" or len(inside) < 3:
            return ""
        self._shapes = UrlShapes()
        self._shapes.mark_tried(home)
        for url, source in inside.items():
            self._shapes.add(url, source)
        return folder

    def _sample(self, folder: str, *, follows: bool) -> None:
        for _ in range(MOST_PAGES - len(self._kinds)):
            if (url := self._shapes.next_to_try()) is None:
                return
            self._shapes.mark_tried(url)
            if page := self._fetch_if_possible(url):
                self._look(url, page, follows=follows, folder=folder)

    def _look(self, url: str, page: Envelope, *, follows: bool, folder: str = "") -> None:
        self._shapes.mark_tried(url)
        with suppress(GaveUp):
            self._kinds[url], links = self._worker.call(look_at, page)
            for link in links[:_URLS_PER_SITEMAP] if follows else ():
                is_inside = origin_of(link) == origin_of(url) and path_of(link).startswith(folder)
                if is_inside and self._may_fetch(link) and not _NO_PAGE.search(path_of(link)):
                    self._shapes.add(link)

    def _for_pages(self, discover: dict[str, Any], home: str, folder: str) -> Proposal:
        kind, wanted = self._main_kind(home)
        found = (
            f"{_NOUNS[kind].capitalize()}: {len(wanted)}" if wanted else "None was a product or had much text"
        )
        proposal = Proposal(
            {"discover": discover, "extract": {}}, [f"Pages looked at: {len(self._kinds)}. {found}."]
        )
        if wanted:
            proposal.settings["auto"] = "product" if kind == "product" else "article"
            self._narrow(proposal, kind, wanted)
        extract = proposal.settings["extract"]
        if crawl := proposal.settings["discover"].get("crawl"):
            proposal.notes.append("No sitemap lists its pages, so the job follows links.")
            follow = [
                *_PLAIN_LINKS,
                *(each for each in extract.get("include", ()) if each.startswith("[?&]")),
            ]
            crawl["follow"] = [within(folder, each) for each in follow]
        elif folder:
            extract["include"] = [within(folder, each) for each in extract.get("include", [""])]
        return proposal

    def _main_kind(self, home: str) -> tuple[Kind, list[str]]:
        """Return the kind that most of the site is, and its samples. Whoever names a product or post wants its like."""
        samples = {kind: [url for url, each in self._kinds.items() if each == kind] for kind in _WEIGHTS}
        kind = self._kinds.get(home)
        if kind not in ("product", "post"):
            kind = max(samples, key=lambda kind: self._shapes.size_of(samples[kind]) * _WEIGHTS[kind])
        return kind, samples[kind]

    def _narrow(self, proposal: Proposal, kind: Kind, wanted: list[str]) -> None:
        extract, noun = proposal.settings["extract"], _NOUNS[kind]
        # `exclude` sees to a blog's lists.
        lists = [url for url in self._shapes.sources if kind != "product" and re.search(LISTINGS, url)]
        others = list(self._kinds.keys() - {*wanted, *lists})
        if kind == "text":
            pass
        elif patterns := self._shapes.patterns(wanted, others):
            extract["include"] = patterns
        elif sitemaps := self._own_sitemaps(wanted, others):
            proposal.settings["discover"] = {"sitemaps": sitemaps}
            proposal.notes.append(
                f"Only their sitemap tells the {noun} apart. If the site has more such, add them."
            )
            return
        else:
            proposal.notes.append(
                f"Their URLs do not tell the {noun} apart, so other pages will have rows too."
            )
        if any(re.search(pattern, url) for pattern in extract.get("include", [""]) for url in lists):
            extract["exclude"] = [LISTINGS]

    def _own_sitemaps(self, wanted: list[str], others: list[str]) -> list[str]:
        theirs, rest = (
            {self._shapes.sources.get(url, "") for url in urls} - {""} for urls in (wanted, others)
        )
        return sorted(theirs) if rest - theirs and not theirs & rest else []


def _read_start(start: Envelope, url: str) -> _Start:
    """Return the job for a JSON reply, or else the entries of a sitemap."""
    page = Page(start)
    return (_for_json(url, page), []) if page.kind == "json" else (None, _entries(start))


def _entries(document: Envelope) -> list[Entry | Child]:
    url = document.final_url or document.url
    with suppress(DiscoveryError):
        listed = read_sitemap(
            document.body, url, content_type=document.content_type, encoding=document.encoding
        )
        return [each for each in islice(listed, _URLS_PER_SITEMAP) if isinstance(each, Entry | Child)]
    return []


def _name_of(sitemap: str) -> str:
    return re.sub(r"\d+", "", sitemap)


def _dullness(sitemap: str) -> int:
    name = path_of(sitemap).lower()
    return 2 * bool(re.search("tag|categor|_cat|taxonom|author|user|image|video", name)) - bool(
        re.search("produ|item|post|artic|news", name)
    )


def _for_json(url: str, page: Page) -> Proposal:
    shape = json_shape.shape_of(page.data)
    settings: dict[str, Any] = {"discover": {"urls": url}, "fields": shape.fields}
    if not shape.fields or (shape.items and not shape.records):
        settings["fields"] = {"reply": {"json": "@", "type": "json"}}
        return Proposal(
            settings, ["The reply is JSON with no records to learn from, so the job keeps it whole."]
        )
    notes = [f"The reply is JSON. Records: {shape.records:,}. Fields: {len(shape.fields)}."]
    if shape.left_out:
        notes.append(f"{shape.left_out:,} more fields were left out.")
    if shape.items is None:
        return Proposal(settings, notes)
    settings["items"] = {"json": shape.items}
    link = json_shape.next_link(page.data)
    if link or next_links(page.envelope.headers.get("Link") or ""):
        paginate = {"next": {"json": link} if link else {"header": "Link"}, "max_pages": _MOST_LIST_PAGES}
        settings["discover"] = {"steps": [{"url": url, "paginate": paginate}]}
        notes.append(
            f"It links to a next page. The job reads {_MOST_LIST_PAGES} at most; raise `max_pages` for more."
        )
    elif json_shape.hints_at_more(page.data, shape.records):
        notes.append(
            "It seems to have further pages, which the job does not read. `discover.steps` can, with `paginate`."
        )
    return Proposal(settings, notes)
