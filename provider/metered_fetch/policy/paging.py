"""Where a list of many pages ends, and whether it was read whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from metered_fetch.job.sections import Expect
from metered_fetch.job.steps import Paginate
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.reasons import Check

BARREN_PAGES = 3
# After these, the pages that were read may not fit those that would be read now, so a replay starts over.
START_OVER = (Check.TOTAL, Check.LOOP)


def tolerated_lists(expect: Expect, lists: int) -> int:
    """Return how many lists may fail. Each stands for many records, so a small run gets no allowance."""
    return int(lists * (1 - expect.min_success) + 1e-9)


class Frame(NamedTuple):
    """What a page has around its items, by which an empty page is known to be the list's own."""

    holder: str | None
    """A selector for the element that holds them."""
    marks: frozenset[str]
    """Where its stylesheets are, or the keys of its JSON."""
    page: Envelope | None = None
    """The page itself, if it is HTML, for an empty one to be compared with."""


class EmptyPage(NamedTuple):
    """How a page of HTML with no items compares with the last that had some."""

    is_foreign: bool
    """It shares next to nothing of that page's title and frame."""
    is_explained: bool
    """It says that there is nothing, or has the list's holder or its pager."""
    is_linked: bool
    """That page links on to it."""
    is_past_the_pager: bool
    """That page links to other pages of the list, but not to this one."""


class Leaf(NamedTuple):
    """What one reply says about its list."""

    url: str
    size: int | None = None
    """Its items, or None if the step selects none."""
    marks: Sequence[int] = ()
    """Fingerprints of its items: of each where a total is checked, else of enough to tell pages apart."""
    onward: object = None
    """The next page's URL, or the next cursor."""
    total: int | None = None
    frame: Frame | None = None
    is_html: bool = False
    """Made for people, so its links may go on past the end."""
    has_list: bool = False
    """It has no items, and says so with an empty list where they would be."""
    doubt: str | None = None
    """Why a reply with no items may be something other than an empty page of the list."""
    empty: EmptyPage | None = None


class Chain:
    """Hears a list's replies in order, until `is_over`."""

    def __init__(self, spec: Paginate | None) -> None:
        self.pages = 0
        self.sound_pages = 0
        """Those up to the last one that had items."""
        self.onward: object = None
        self.frame: Frame | None = None
        self.has_led_on = False
        """A reply has named a next page or cursor, if only an old one."""
        self.is_over = False
        self.miss: Miss | None = None
        self.is_cut = False
        """It goes on beyond a `max_pages` that the job states."""
        self._spec = spec
        self._counts_pages = bool(spec and spec.first_page is not None and not (spec.next or spec.cursor))
        self._total: int | None = None
        self._items = self._largest = self._last = 0
        self._marks: set[int] = set()
        self._pages_seen: dict[int, int] = {}
        self._been: set[str] = set()
        self._missing: Miss | None = None

    def hear(self, leaf: Leaf) -> bool:
        """Take a good reply, and say whether its items count."""
        self.pages += 1
        if self._spec is None:
            self.is_over, self.sound_pages = True, 1
            return True
        if self._missing is not None:
            self._end(self._missing if leaf.size or self._why_no_end(leaf.empty) else None)
            return False
        if leaf.size and self._repeats(leaf):
            return False
        self._count(leaf)
        self.has_led_on |= leaf.onward is not None
        if self._spec.total and self._total is None and leaf.size:
            self._end(Miss(Check.TOTAL, "a count at paginate.total", "none"))
        elif self._is_last(leaf):
            self._end_at(leaf)
        elif self._has_been(leaf):
            # Solr gives its last cursor back with no items, and many shops link their last page to itself.
            is_own_link = leaf.is_html and leaf.onward == leaf.url and (self.pages == 1 or self._is_done)
            is_end = leaf.size == 0 or is_own_link or self._has_all
            self._end(
                None
                if is_end
                else Miss(Check.LOOP, "a new page", f"page {self.pages} leads back to an earlier one")
            )
        else:
            self.onward, self.frame = leaf.onward, leaf.frame or self.frame
            self._mind_the_bound()
        return True

    def hear_failure(self, miss: Miss, status: int | None) -> None:
        """Take a page that could not be had. Counting past the last page gets an error from many sites."""
        self.pages += 1
        if self.pages == 1 or miss.check == Check.NOT_STORED:
            self._end(miss)
            return
        # Only a list's first page can say that it has gone.
        broken = Miss(
            Check.CUT_SHORT, f"the whole list, with {miss.expected}", f"{miss.actual} on page {self.pages}"
        )
        if not (self._counts_pages and status in (400, 404, 410)):
            self._end(broken)
        elif self._is_done or (self._missing and status != 400):
            self._end(None)
        elif self._total is not None:
            self._end(broken)
        elif status == 400:
            self._end(
                broken._replace(actual=f"{broken.actual} (if that is past its end, give paginate.total)")
            )
        else:
            self._missing = broken  # The page after it tells a hole from the end.

    @property
    def _has_all(self) -> bool:
        return self._total is not None and self._items >= self._total

    @property
    def _is_done(self) -> bool:
        """The total is reached or, with none, the last page was not full."""
        return self._has_all if self._total is not None else self._last < self._largest

    def _repeats(self, leaf: Leaf) -> bool:
        first_seen = self._pages_seen.setdefault(hash((leaf.size, *leaf.marks)), self.pages)
        if first_seen == self.pages:
            return False
        is_end = (self._counts_pages and first_seen == self.pages - 1) or self._has_all
        is_end = is_end or (self._is_done and (self._counts_pages or leaf.is_html))
        self._end(
            None if is_end else Miss(Check.LOOP, "a new page", f"page {self.pages} repeats page {first_seen}")
        )
        return True

    def _count(self, leaf: Leaf) -> None:
        # The first page's total holds: what is added later need not be seen, and what moves up must be.
        self._total = leaf.total if self._total is None else self._total
        if leaf.size != 0:
            self.sound_pages = self.pages
        if leaf.size:
            self._largest, self._last = max(self._largest, leaf.size), leaf.size
        if self._total is not None:
            self._items += sum(mark not in self._marks for mark in leaf.marks)
            self._marks.update(leaf.marks)

    def _is_last(self, leaf: Leaf) -> bool:
        if not self._counts_pages:
            return leaf.onward is None or (leaf.is_html and self.pages - self.sound_pages >= BARREN_PAGES)
        return not leaf.size or self._items == self._total == leaf.total

    def _end_at(self, leaf: Leaf) -> None:
        # No page was promised where they are only counted, and sites word "nothing here" in many ways.
        is_promised = not (self._counts_pages and leaf.is_html) and not (leaf.is_html and self._is_done)
        if leaf.doubt and self.pages > 1 and is_promised and not self._has_all:
            self._end(Miss(Check.CUT_SHORT, "the whole list", f"{leaf.doubt} on page {self.pages}"))
        elif why := self._why_no_end(leaf.empty):
            expected = "the whole list (if it does end there, give paginate.total)"
            self._end(Miss(Check.CUT_SHORT, expected, f"{why} on page {self.pages}"))
        else:
            self._end(None)

    def _why_no_end(self, empty: EmptyPage | None) -> str | None:
        """A short page, or a pager that stops, shows the end whatever comes after it."""
        if empty is None or self._has_all:
            return None
        if self.pages == 1:
            return "a page unlike the step's other lists" if empty.is_foreign else None
        if empty.is_foreign and (empty.is_linked or not (self._is_done or empty.is_past_the_pager)):
            return "a page unlike the list's others"
        if empty.is_linked and not (empty.is_explained or self._is_done):
            return "no list, though the page before was full and links to one,"
        return None

    def _has_been(self, leaf: Leaf) -> bool:
        if self._spec is None or self._spec.first_page is not None:
            return False
        self._been.add(leaf.url)
        has_been = str(leaf.onward) in self._been
        self._been.add(str(leaf.onward))
        return has_been

    def _mind_the_bound(self) -> None:
        if self._spec is None or self.pages < self._spec.max_pages:
            return
        if self._has_all:
            self._end(None)
        elif "max_pages" in self._spec.model_fields_set:
            self.is_over = self.is_cut = True
        else:
            way_out = "set max_pages to read more, or to accept stopping there"
            self._end(Miss(Check.MAX_PAGES, f"at most {self.pages} pages ({way_out})", "more"))

    def _end(self, miss: Miss | None) -> None:
        if miss is None and self._total is not None and not self._has_all:
            miss = Miss(Check.TOTAL, f"the {self._total:,} items that the site states", f"{self._items:,}")
        self.is_over, self.miss = True, miss
