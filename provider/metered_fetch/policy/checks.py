"""The checks on one page, and the tolerances of a whole run."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote

from metered_fetch import __version__
from metered_fetch.job.sections import Expect, PageExpect
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.phrases import found_in
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.stand_ins import find_stand_in
from metered_fetch.policy.urls import hostname_of, origin_of, path_of

RUN_CHECKS_FROM = 20

# A query parameter that is named like a session's, or holds a long run of letters and digits.
_is_token = re.compile(
    r"(?i)[^=]*(sess|token|nonce|state|sid)[^=]*=.*|[^=]*=(?=.*\d)(?=.*[a-z])[\w%.~-]{16,}"
).fullmatch


class Miss(NamedTuple):
    """A check that did not hold."""

    check: str
    """A `Check`, or a field's."""
    expected: str
    actual: str

    @property
    def detail(self) -> str:
        return f"expected {self.expected}, got {self.actual}"


def check_page(
    page: Envelope,
    expect: PageExpect,
    *,
    region: str | None,
    owns: Callable[[str], bool],
    passed: int | None = None,
) -> Miss | None:
    """Return the first check that a page fails. The likeliest root cause comes first.

    `passed` are the `body_rules` that the page has passed before, if it has.
    """
    if miss := _check_final_url(page, expect, owns):
        return miss
    if not (page.status in expect.status if expect.status else 200 <= page.status < 300):
        wanted = " or ".join(map(str, expect.status)) or "2xx"
        return Miss(Check.GONE if page.status in (404, 410) else Check.STATUS, wanted, str(page.status))
    regions = [name.lower() for name in expect.region or ([region] if region else [])]
    if regions and "any" not in regions and (page.region_used or "").lower() not in regions:
        return Miss(Check.REGION_USED, " or ".join(regions), page.region_used or "none reported")
    if expect.content_type:
        actual = _media_type(page.content_type or "")
        if not any(fnmatchcase(actual, _media_type(wanted)) for wanted in expect.content_type):
            return Miss(Check.CONTENT_TYPE, " or ".join(expect.content_type), actual or "none reported")
    if page.bytes < expect.min_bytes:
        return Miss(Check.BYTES, f"at least {expect.min_bytes}", str(page.bytes))
    if passed is not None and passed == body_rules(expect):
        return None
    return _check_text(page, expect) or _check_is_real(page, expect)


def body_rules(expect: PageExpect) -> int:
    """Return a number that changes with what `check_page` asks of a body."""
    stated = __version__, expect.contains, expect.not_contains, expect.allow, expect.status, expect.final_url
    return fingerprint(repr(stated).encode())


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _check_final_url(page: Envelope, expect: PageExpect, owns: Callable[[str], bool]) -> Miss | None:
    final_url = page.final_url or page.url
    if expect.final_url is not None:
        matches = url_matcher(expect.final_url)(final_url)
        return None if matches else Miss(Check.FINAL_URL, f"a match for {expect.final_url}", final_url)
    if final_url != page.url and not owns(hostname_of(final_url)):
        return Miss(Check.FINAL_URL, "a page on the job's sites (see extract.allow_hosts)", final_url)
    return None


def _check_text(page: Envelope, expect: PageExpect) -> Miss | None:
    phrases = [*expect.contains, *expect.not_contains]
    for index, is_found in enumerate(found_in(page.utf8, phrases) if phrases else ()):
        if index < len(expect.contains) and not is_found:
            return Miss(Check.CONTAINS, f"the text {phrases[index]!r}", "not found")
        if index >= len(expect.contains) and is_found:
            return Miss(Check.CONTAINS, f"no text {phrases[index]!r}", "found")
    return None


def _check_is_real(page: Envelope, expect: PageExpect) -> Miss | None:
    # Whoever lists such a status has asked for the page that comes with it.
    if page.status in expect.status and (page.status == 204 or page.status >= 300):
        return None
    found = find_stand_in(page, by_address=expect.final_url is None)
    if found is None or found[0] in expect.allow:
        return None
    return Miss(found[0], f"the page itself (if this is it, add {found[0]} to expect.allow)", found[1])


def landing(url: str, final_url: str | None) -> str | None:
    """Return the page that a redirected URL ended on, without what a wall adds to tell its visitors apart."""
    if final_url is None or final_url == url:
        return None
    page, _, query = final_url.partition("?")
    own_path = unquote(path_of(url))
    if own_path != "/" and own_path in unquote(unquote(query)):
        return page
    kept = [pair for pair in query.split("&") if not _is_token(pair) or pair.partition("=")[2] in url]
    return f"{page}?{'&'.join(kept)}" if any(kept) else page


def lost_date(asked: str, final_url: str | None, day: date) -> Miss | None:
    """Fail a page that was asked for by date and redirected to one without it, such as /latest."""

    def has_date(url: str) -> bool:
        return {day.year, day.day} <= set(map(int, re.findall(r"\d{1,9}", url))) or f"{day:%Y%m%d}" in url

    if final_url is None or has_date(_path_and_query(final_url)) or not has_date(_path_and_query(asked)):
        return None
    return Miss(Check.FINAL_URL, f"a page of {day} (set expect.final_url if this is one)", final_url)


def _path_and_query(url: str) -> str:
    return url[len(origin_of(url)) :]


def most_alike(expect: Expect, urls: int, site_urls: int) -> int:
    """Return how many of a run's URLs may land on one page, or share one body."""
    if expect.max_same is not None:
        return expect.max_same
    return urls if max(urls, site_urls) < RUN_CHECKS_FROM else 4 if urls < 40 else 9


def tolerated_failures(expect: Expect, urls: int) -> int:
    """Return how many of `urls` may fail. The allowance for small runs yields to a stated 100%."""
    by_share = int(urls * (1 - expect.min_success) + 1e-9)
    return by_share if expect.min_success == 1 else max(by_share, min(1, urls - 1))


def tolerated_gone(expect: Expect, urls: int, good: int) -> int:
    by_share = int(urls * expect.max_gone + 1e-9)
    return max(by_share, 2) if good and expect.max_gone else by_share


def crowded_landing(count: int, landed: str | None) -> Miss:
    expected = "a page of its own, not a consent or login page"
    return Miss(Check.FINAL_URL, expected, f"{count:,} URLs landing on {landed}")


def crowded_body(count: int) -> Miss:
    expected = "a body of its own, not a challenge or error page"
    return Miss(Check.IDENTICAL_BODIES, expected, f"{count:,} URLs with one body")
