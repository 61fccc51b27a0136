"""Follows links level by level. Each level is taken in the same order, so a resumed crawl meets the same pages."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.model import Job
from metered_fetch.job.sections import PageExpect
from metered_fetch.job.steps import Crawl
from metered_fetch.parsing.lists import LinkReader
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.paging import Chain
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.reasons import Check, LeftOut
from metered_fetch.policy.request import REDIRECTS
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.stand_ins.addresses import redirected_away
from metered_fetch.policy.urls import host_of, hostname_of, normalise, param_dropper, path_of
from metered_fetch.steps.list_fetcher import FetchedList, ListFetcher
from metered_fetch.steps.list_judge import check_any, unanswered
from metered_fetch.steps.outcomes import FailureWatch, OutcomeCounter
from metered_fetch.steps.request_loop import RequestFlow
from metered_fetch.store.files.documents import StepCount
from metered_fetch.store.files.tables import Result
from metered_fetch.traffic.queued_request import STEP, QueuedRequest
from metered_fetch.traffic.redirects import MAX_REDIRECTS
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Observer

_is_a_file = re.compile(
    r"\.(?:7z|avi|avif|bmp|bz2|css|dmg|docx?|epub|exe|gif|gz|ico|iso|jpe?g|js|m4[av]|mkv|mov|mp[34]|od[pst]|ogg|pdf|png"
    r"|pptx?|rar|svg|tar|tgz|tiff?|ttf|wav|web[mp]|woff2?|xlsx?|xz|zip)$",
    re.IGNORECASE,
).search
# So many redirects to one page, one after another, are a wall and no pages that have moved.
_CROWD = 20


@dataclass
class Crawler:
    job: Job
    spec: Crawl
    fetcher: ListFetcher
    scope: Scope
    observer: Observer
    add: Callable[[str], None] = lambda url: None

    def __post_init__(self) -> None:
        job, spec = self.job, self.spec
        self.count = StepCount(name="the crawl")
        self.notes: list[str] = []
        self.on_reply: Callable[[FetchResult, Miss | None, set[str]], None] = lambda *heard: None
        """Hears of each reply, and of the links that the level has given so far, for a trial to show."""
        self.has_hidden_links = False
        """A page has failed, so what only it links to was not found."""
        self._follow = [url_matcher(each) for each in spec.follow]
        self._include = [url_matcher(each) for each in job.extract.include]
        self._exclude = [url_matcher(each) for each in job.extract.exclude]
        self._drop_params = param_dropper(job.extract.drop_params)
        self._reader, self._expect = LinkReader(), PageExpect(allow=job.expect.allow)
        self._seen: set[str] = set()
        # The links in a site's menus are on every page.
        self._is_wanted = lru_cache(maxsize=16384)(self._may_follow)
        self._pages = 0
        own_params = [name for rules in job.all_rules().values() for name in rules.fetch.params]
        self._as_linked = param_dropper([*job.extract.drop_params, *own_params])
        self._linked: set[str] = set()
        self._moved: dict[str, int] = {}
        self._landings: deque[str] = deque(maxlen=_CROWD)
        """Where the latest requests were redirected to, since one that was not."""
        self._doubtful_landings: set[str] = set()

    def crawl(
        self, start: Iterable[str], on_failure: Callable[[Result], None], watch: FailureWatch | None = None
    ) -> StepCount:
        """`on_failure` hears of the pages that were wanted only for their links. The others are in the plan."""

        def note(letter: Result) -> None:
            self.has_hidden_links |= letter.check != Check.GONE
            if letter.check != Check.GONE and not self.gives_records(letter.url):
                on_failure(letter)

        self._outcomes = OutcomeCounter(self.count, note, watch)
        self._follow_from(start)
        return self.count

    def gives_records(self, url: str) -> bool:
        is_included = not self._include or any(finds(url) for finds in self._include)
        return is_included and not any(finds(url) for finds in self._exclude)

    def _follow_from(self, start: Iterable[str]) -> None:
        spec, depth = self.spec, 0
        level = dict.fromkeys(start, 0)
        self._ports = set(map(_port_of, level))
        while level and (spec.max_depth is None or depth <= spec.max_depth):
            self._seen.update(level)
            while level and (room := spec.max_pages - self._pages) > 0:
                self._visit({url: level.pop(url) for url in sorted(level)[:room]})
                # Where a page has moved to is no further from the start.
                level |= {url: hops for url, hops in self._moved.items() if url not in self._seen}
                self._seen.update(self._moved)
                self._moved = {}
            if level:
                left, example = len(level) + len(self._linked - self._seen), min(level)
                if "max_pages" not in spec.model_fields_set:
                    raise DiscoveryError(
                        f"The crawl goes on beyond {spec.max_pages:,} pages, with {left:,} links left, such as {example}. "
                        "If those never end, as a calendar's do, narrow discover.crawl.follow. Or set "
                        "discover.crawl.max_pages to fetch more, or to accept stopping there."
                    )
                self._cut(f"max_pages ({spec.max_pages:,})", left, example)
                return
            level, self._linked, depth = dict.fromkeys(self._linked - self._seen, 0), set(), depth + 1
        if level:
            self._cut(f"max_depth ({spec.max_depth})", len(level), min(level))

    def _cut(self, bound: str, left: int, example: str) -> None:
        self.count.cut = 1
        self.notes.append(
            f"The crawl stopped at {bound}, with {left:,} links not followed, such as {example}."
        )

    def _visit(self, urls: dict[str, int]) -> None:
        loop = self.fetcher.loop
        assert loop is not None
        self.count.requests += len(urls)
        loop.expect(self.fetcher.count_unfetched(urls)[1], self.count.name)
        self._outcomes.expect(urls)
        self._doubtful_landings = self._crowded_landings(urls) if self.fetcher.is_old else set()
        # Mixed, or one section whose pages all fail would look like a ban.
        mixed = sorted(urls, key=lambda url: fingerprint(url.encode()))
        loop.walk(self._flow(url, urls[url]) for url in mixed)

    def _flow(self, url: str, hops: int) -> RequestFlow[None]:
        reply, chain = (yield from self._reply(url)), Chain(None)
        if hops < MAX_REDIRECTS and (target := self._target(url, reply)):
            self._move(url, target, hops)
            self._watch_redirect(url, reply, target)
        elif reply.attempt.check == Check.ROBOTS_UNREACHABLE and not self.scope.is_named(hostname_of(url)):
            # A broken link, unless the host is only down for now.
            self.count.leave_out(Check.ROBOTS_UNREACHABLE, url)
            self.has_hidden_links = True
        else:
            self._landings.clear()
            if miss := self._take(url, reply, hops):
                chain.hear_failure(miss, None)
            self._outcomes.watch(url, reply, miss, is_page=True)
        self.on_reply(reply, chain.miss, self._linked)
        self._outcomes.add(url, FetchedList(chain, [reply.attempt.attempt_id], reply))
        self.observer.progress("crawl", self.count.done, self.count.requests)

    def _watch_redirect(self, url: str, reply: FetchResult, target: str) -> None:
        """A ban may send every request to one page."""
        self._landings.append(landing := _without_query(target))
        in_a_row = self._landings.count(landing) if landing != _without_query(url) else 0
        self.has_hidden_links |= in_a_row == _CROWD
        check = _wall_at(url, target) or (Check.FINAL_URL if in_a_row > 1 else None)
        self._outcomes.watch(url, reply, Miss(check, "a page", f"a redirect to {landing}") if check else None)

    def _crowded_landings(self, urls: Iterable[str]) -> set[str]:
        """Return the pages that many stored redirects lead to. A new round asks for those again."""
        tries = (self.fetcher.replies.last_try(url) for url in urls)
        replies = (self.fetcher.stored(last) for last in tries if last and last.status in REDIRECTS)
        targets = (self._target(reply.attempt.url, reply) for reply in replies if reply)
        landings = Counter(_without_query(target) for target in targets if target)
        return {landing for landing, count in landings.items() if count >= _CROWD}

    def _move(self, url: str, target: str, hops: int) -> None:
        if not self.scope.owns(hostname_of(target)):
            self.count.leave_out(LeftOut.OFF_SITE, target)
        elif wall := _wall_at(url, target):
            self.count.leave_out(wall, url)
            self.has_hidden_links = True
        else:
            self._moved[target] = max(hops + 1, self._moved.get(target, 0))

    def _take(self, url: str, reply: FetchResult, hops: int) -> Miss | None:
        page, miss = reply.envelope, self._miss(reply)
        landed = self._as_linked(page.final_url) if page and page.final_url and not miss else url
        # A vendor has followed a redirect. The page counts once, and under a URL that `extract` takes as it would its own.
        if landed != url and (landed in self._seen or self.gives_records(landed) != self.gives_records(url)):
            self._move(url, landed, hops)
            return None
        links = self._reader.read(page) if page and (not miss or miss.check == Check.META_REFRESH) else miss
        if isinstance(links, list):
            self._seen.add(landed)
            # Another port is another service, and one that is closed would hold the crawl up as an outage.
            ports = {*self._ports, _port_of(landed)}
            wanted = filter(self._is_wanted, set(map(self._drop_params, links)) - self._seen - self._linked)
            self._linked.update(link for link in wanted if _port_of(link) in ports)
        failure = links if isinstance(links, Miss) else None
        if not (failure and failure.check == Check.ROBOTS):
            self._pages += 1
        # A stub that leads on, and a broken link, are no pages of the site's. A crawl meets many.
        if miss and miss.check in (Check.GONE, Check.META_REFRESH):
            self.count.leave_out(miss.check, url)
        elif not failure or (failure.check != Check.ROBOTS and self.gives_records(url)):
            self.add(url)
        return failure

    def _reply(self, url: str) -> RequestFlow[FetchResult]:
        fetcher = self.fetcher
        last = fetcher.replies.last_try(url)
        stored = fetcher.stored(last)
        is_old = stored and fetcher.is_old and fetcher.is_old(stored.attempt)
        if stored and not (is_old and (url in fetcher.dead or self._is_bad(url, stored))):
            return stored
        # A redirect is taken as a link, or a page that is also linked to directly would be fetched twice.
        queued = QueuedRequest(url, purpose=STEP, follows_redirects=False, failed_before=stored is not None)
        queued.generation = last.next_generation if last else 0
        reply = yield queued
        assert reply is not None
        return reply

    def _target(self, url: str, reply: FetchResult) -> str | None:
        page = reply.envelope
        if page is None or page.status not in REDIRECTS:
            return None
        target = normalise(page.location or page.headers.get("location") or "", url)
        return self._as_linked(target) if target and self._as_linked(target) != url else None

    def _is_bad(self, url: str, reply: FetchResult) -> bool:
        if target := self._target(url, reply):
            return _wall_at(url, target) is not None or _without_query(target) in self._doubtful_landings
        miss = self._miss(reply)
        return miss is not None and miss.check not in (Check.GONE, Check.META_REFRESH)

    def _miss(self, reply: FetchResult) -> Miss | None:
        if reply.envelope is None:
            return unanswered(reply)
        return check_any(reply.envelope, self.scope, self._expect)

    def _may_follow(self, url: str) -> bool:
        if not self.scope.owns(hostname_of(url)):
            return False
        if self._follow:
            return any(finds(url) for finds in self._follow)
        return not _is_a_file(path_of(url)) or any(finds(url) for finds in self._include)


def _port_of(url: str) -> str:
    """Empty for the usual port of http or https."""
    _, colon, port = host_of(url).rpartition(":")
    return port if colon and port.isdigit() else ""


def _without_query(url: str) -> str:
    return url.partition("?")[0]


def _wall_at(url: str, target: str) -> Check | None:
    """Say whether a redirect leads to a login, a challenge or an error page, and so hides the page."""
    away = redirected_away(url, target)
    return away[0] if away and away[0] != Check.GONE else None
