"""Walks sitemap indexes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.sections import Discover
from metered_fetch.job.steps import Step
from metered_fetch.job.templates import carries_date
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.secrets import mask
from metered_fetch.policy.sources import Source, source_id
from metered_fetch.policy.urls import hostname_of, origin_of
from metered_fetch.runs.run import Run
from metered_fetch.sources.entry import Entries, Entry, Invalid
from metered_fetch.sources.sitemap import Child, read_sitemap_in_bulk
from metered_fetch.stages.discover.named_urls import rendered_url
from metered_fetch.store.files.documents import Discovery
from metered_fetch.traffic.queued_request import ROBOTS, SITEMAP, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.robots_cache import robots_url
from metered_fetch.traffic.session import Session

MAX_INDEX_DEPTH = 5
MAX_SITEMAPS = 100_000
# Each is held in memory, packed, until it has been read.
SITEMAPS_AT_ONCE = 4


class _Sitemap(NamedTuple):
    url: str
    dated: bool
    depth: int = 0
    parent: int | None = None


class Sitemaps:
    def __init__(
        self,
        run: Run,
        session: Session,
        found: Discovery,
        add: Callable[[Entry | Invalid, bool, int], None],
        add_all: Callable[[Entries, bool, int], None] | None = None,
    ) -> None:
        self._add_all = add_all or self._add_each
        self._run, self._session, self._found, self._add = run, session, found, add
        self._discover = run.job.discover
        self._queue: deque[_Sitemap] = deque()
        self._seen: set[str] = set()

    def read(self, named: Discover | Step) -> None:
        for template in named.sitemaps:
            self._enqueue(
                _Sitemap(rendered_url(self._run.job, self._run.variables, template), carries_date(template))
            )
        origins = list(
            dict.fromkeys(
                origin_of(rendered_url(self._run.job, self._run.variables, site)) for site in named.site
            )
        )
        self._session.documents(self._queued(robots_url(origin), ROBOTS) for origin in origins)
        for origin in origins:
            rules = self._session.robots.rules(origin)
            listed = rules.sitemaps if rules else []
            robots = self._source(robots_url(origin))
            robots.listed, robots.optional = len(listed), True
            for url in listed or [f"{origin}/sitemap.xml"]:
                self._enqueue(_Sitemap(url, dated=False, parent=robots.id))
        while self._queue:
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), SITEMAPS_AT_ONCE))]
            answers = self._session.documents(self._queued(sitemap.url, SITEMAP) for sitemap in batch)
            for sitemap, answer in zip(batch, answers, strict=True):
                self._take(sitemap, answer)

    def _add_each(self, entries: Entries, dated: bool, source: int) -> None:
        for entry in entries.each():
            self._add(entry, dated, source)

    def _source(self, name: str, parent: int | None = None) -> Source:
        # Masked, so that it stays the same source when its token is renewed.
        self._found.sources.append(source := Source(source_id(mask(name)), parent))
        return source

    def _queued(self, url: str, purpose: str) -> QueuedRequest:
        return QueuedRequest(url, purpose=purpose, url_count=int(not self._may_fail(url)))

    def _may_fail(self, url: str) -> bool:
        url = self._session.config.url_secrets.reveal(url, {})
        return any(pattern == url or url_matcher(pattern)(url) for pattern in self._discover.skip_failed)

    def _is_ours(self, url: str) -> bool:
        return self._session.config.scope.owns(hostname_of(url))

    def _skip_off_site(self, url: str) -> None:
        self._found.skipped[mask(url)] = (
            f"{hostname_of(url)} is not one of the job's sites; see extract.allow_hosts"
        )

    def _enqueue(self, sitemap: _Sitemap) -> None:
        if sitemap.url in self._seen:
            return
        self._seen.add(sitemap.url)
        if len(self._seen) > MAX_SITEMAPS:
            raise DiscoveryError(
                f"There are over {MAX_SITEMAPS:,} sitemaps. Name those wanted under discover.sitemaps."
            )
        if self._is_ours(sitemap.url):
            self._queue.append(sitemap)
        else:
            self._skip_off_site(sitemap.url)

    def _take(self, sitemap: _Sitemap, answer: FetchResult) -> None:
        may_fail, source = self._may_fail(sitemap.url), self._source(sitemap.url, sitemap.parent)
        source.optional = sitemap.dated
        items: Iterable[Entries | Entry | Child | Invalid]
        try:
            page = _page_of(answer)
            self._seen.add(page.final_url or page.url)
            items = read_sitemap_in_bulk(
                page.body, page.final_url or page.url, content_type=page.content_type, encoding=page.encoding
            )
            # One that may be skipped must be skipped whole, so it is read to its end first.
            for item in list(items) if may_fail else items:
                source.listed += (
                    len(item.urls) if isinstance(item, Entries) else not isinstance(item, Invalid)
                )
                if isinstance(item, Entries):
                    self._add_all(item, sitemap.dated, source.id)
                elif not isinstance(item, Child):
                    self._add(item, sitemap.dated, source.id)
                elif sitemap.depth < MAX_INDEX_DEPTH or item.url in self._seen:
                    self._enqueue(_Sitemap(item.url, sitemap.dated, sitemap.depth + 1, source.id))
                else:
                    raise DiscoveryError(f"its indexes nest more than {MAX_INDEX_DEPTH} deep")
        except TooManyUrls:
            raise
        except DiscoveryError as error:
            if not may_fail:
                raise DiscoveryError(
                    f"The sitemap {sitemap.url} cannot be used: {str(error).rstrip('.')}. "
                    "To go on without it, list its URL under discover.skip_failed."
                ) from None
            self._found.skipped[mask(sitemap.url)] = mask(str(error))
            is_gone = answer.envelope is not None and answer.envelope.status in (404, 410)
            source.gap = "doubtful" if is_gone else "unread"


class TooManyUrls(DiscoveryError):
    """Not the fault of the sitemap being read."""


def _page_of(answer: FetchResult) -> Envelope:
    if answer.envelope is None or not 200 <= answer.envelope.status < 300:
        raise DiscoveryError(answer.why)
    return answer.envelope
