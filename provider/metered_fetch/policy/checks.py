"""The checks on one page, and the tolerances of a whole run."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote

from metered_fetch.job.sections import Expect, PageExpect
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.urls import hostname_of, path_of

GONE = "gone"
RUN_CHECKS_FROM = 20
DOOM_SAMPLE = 200
DOOM_SHARE = 0.95


class Miss(NamedTuple):
    """A check that did not hold."""

    check: str
    expected: str
    actual: str


def check_page(
    page: Envelope, expect: PageExpect, *, region: str | None, owns: Callable[[str], bool]
) -> Miss | None:
    """Return the first check that a page fails. The likeliest root cause comes first."""
    if miss := _check_final_url(page, expect, owns):
        return miss
    if not (page.status in expect.status if expect.status else 200 <= page.status < 300):
        wanted = " or ".join(map(str, expect.status)) or "2xx"
        return Miss(GONE if page.status in (404, 410) else "status", wanted, str(page.status))
    regions = [name.lower() for name in expect.region or ([region] if region else [])]
    if regions and "any" not in regions and (page.region_used or "").lower() not in regions:
        return Miss("region_used", " or ".join(regions), page.region_used or "none reported")
    if expect.content_type:
        actual = _media_type(page.content_type or "")
        if not any(fnmatchcase(actual, _media_type(wanted)) for wanted in expect.content_type):
            return Miss("content_type", " or ".join(expect.content_type), actual or "none reported")
    if page.bytes < expect.min_bytes:
        return Miss("bytes", f"at least {expect.min_bytes}", str(page.bytes))
    return _check_text(page.text, expect) if expect.contains or expect.not_contains else None


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _check_final_url(page: Envelope, expect: PageExpect, owns: Callable[[str], bool]) -> Miss | None:
    final_url = page.final_url or page.url
    if expect.final_url is not None:
        matches = re.search(expect.final_url, final_url)
        return None if matches else Miss("final_url", f"a match for {expect.final_url}", final_url)
    if final_url != page.url and not owns(hostname_of(final_url)):
        return Miss("final_url", "a page on the job's sites (see extract.allow_hosts)", final_url)
    return None


def _check_text(text: str, expect: PageExpect) -> Miss | None:
    def holds(phrase: str) -> bool:
        # People copy the phrase from the page as shown, where `&amp;` reads `&` and any white space is a space.
        return phrase in text or " ".join(phrase.split()) in " ".join(html.unescape(text).split())

    for phrase in expect.contains:
        if not holds(phrase):
            return Miss("contains", f"the text {phrase!r}", "not found")
    for phrase in expect.not_contains:
        if holds(phrase):
            return Miss("contains", f"no text {phrase!r}", "found")
    return None


def landing(url: str, final_url: str | None) -> str | None:
    """Return the page that a redirected URL ended on, without a query that only points back at the URL."""
    if final_url is None or final_url == url:
        return None
    page, _, query = final_url.partition("?")
    own_path = unquote(path_of(url))
    return page if own_path != "/" and own_path in unquote(unquote(query)) else final_url


def most_alike(expect: Expect, urls: int) -> int:
    """Return how many URLs may land on one page, or share one body."""
    if expect.max_same is not None:
        return expect.max_same
    return urls if urls < RUN_CHECKS_FROM else 4 if urls < 40 else 9


def tolerated_failures(expect: Expect, urls: int) -> int:
    """Return how many of `urls` may fail. The allowance for small runs yields to a stated 100%."""
    by_share = int(urls * (1 - expect.min_success) + 1e-9)
    return by_share if expect.min_success == 1 else max(by_share, min(1, urls - 1))


def tolerated_gone(expect: Expect, urls: int, good: int) -> int:
    by_share = int(urls * expect.max_gone + 1e-9)
    return max(by_share, 2) if good and expect.max_gone else by_share


@dataclass
class DoomWatch:
    """Judges the first pages of a shuffled plan, so that a hopeless run stops paying."""

    expect: Expect
    sample: int = DOOM_SAMPLE
    results: list[tuple[str, Miss | None, str | None]] = field(default_factory=list)

    @property
    def is_decided(self) -> bool:
        return len(self.results) >= self.sample

    def add(self, url: str, miss: Miss | None, landed: str | None) -> list[tuple[str, Miss]] | None:
        """Take one URL's result. Return the sample's failures if it is now complete and nearly all failed."""
        self.results.append((url, miss, landed))
        if len(self.results) != self.sample:
            return None
        crowds = Counter(landed for _, _, landed in self.results if landed)
        failures = [
            (url, miss or Miss("final_url", "a page of its own", str(landed)))
            for url, miss, landed in self.results
            if miss or (landed and crowds[landed] > most_alike(self.expect, self.sample))
        ]
        gone = sum(miss.check == GONE for _, miss in failures)
        hopeless = gone > self.expect.max_gone * self.sample or len(failures) - gone > tolerated_failures(
            self.expect, self.sample - gone
        )
        return failures if hopeless and len(failures) >= DOOM_SHARE * self.sample else None
