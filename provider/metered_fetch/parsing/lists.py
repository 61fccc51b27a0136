"""A reply as one page of a list: its rows, the way on, and the signs that it is no such page."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.job.fields import FieldSpec, Items, Selector
from metered_fetch.job.sections import PageExpect
from metered_fetch.job.steps import Paginate
from metered_fetch.parsing.field import MAX_RAW, FieldReader, Problem
from metered_fetch.parsing.list_end import compare
from metered_fetch.parsing.page import Item, Page, is_element, markup_of
from metered_fetch.parsing.records import RecordReader, unreadable
from metered_fetch.parsing.refusals import BadValue, Unreadable
from metered_fetch.parsing.selection import ItemFinder
from metered_fetch.parsing.worker import GaveUp, Worker
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.paging import Frame, Leaf
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.stand_ins.replies import says_no_results
from metered_fetch.policy.urls import host_of, normalise, origin_of, path_of, with_query_in
from metered_fetch.sources.entry import locate
from metered_fetch.sources.listing import target_of

_ERROR_KEYS = frozenset(
    {"error", "errors", "errorcode", "errormessage", "error_code", "error_message", "exception"}
)
_MOST_FRAMES = 64
_LONGEST_KEPT_LINK = 512
_NO_CURSOR: tuple[object, ...] = (None, "", 0, [], {}, "false", "null")
_COUNT = re.compile(r"\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}(?!\d)|\d+")
_REFRESH = re.compile(r"""url\s*=\s*["']?([^"'#]+)""", re.IGNORECASE)
_is_plain_name = re.compile(r"[A-Za-z_][\w-]*", re.ASCII).fullmatch


@dataclass(slots=True)
class ListPage:
    leaf: Leaf
    rows: Sequence[Mapping[str, Any]] = ()
    base: str | None = None
    """The URL that its relative links start from."""
    problems: list[Problem] = field(default_factory=list)
    failure: Miss | None = None


class _Failed(Exception):
    """Its arguments are those of a Miss."""


class ListReader:
    def __init__(
        self,
        items: Items | None,
        fields: Mapping[str, FieldSpec],
        paginate: Paginate | None,
        expect: PageExpect,
    ) -> None:
        self._allows_errors = Check.ERROR_PAGE in expect.allow
        self._items = ItemFinder(items) if items else None
        self._records = RecordReader(fields, items) if fields else None
        self._paginate = paginate
        self._total = _reader("total", paginate.total if paginate else None, "text")
        self._next = _reader("next", paginate.next if paginate else None, "url")
        cursor = paginate.cursor if paginate else None
        self._cursor = _reader(
            "cursor", cursor, "json" if cursor and cursor.engine == "json" and not cursor.regex else "text"
        )
        self._worker: Worker[ListPage] = Worker()
        self._frames: dict[str, Frame] = {}
        """The latest page of any list, by host, for a list whose first page has no items."""

    def read(self, envelope: Envelope, frame: Frame | None) -> ListPage:
        """`frame` is that of the list's page before."""
        url = envelope.final_url or envelope.url
        if not (self._items or self._records or self._paginate):
            return ListPage(Leaf(url), [{}], url)
        try:
            return self._read_and_compare(envelope, frame)
        except GaveUp as error:
            return ListPage(Leaf(url), failure=unreadable(error))

    def _read_and_compare(self, envelope: Envelope, frame: Frame | None) -> ListPage:
        """Only a page with no items pays for reading a second one."""
        made = self._worker.call(self._read, envelope, frame and frame._replace(page=None), None)
        leaf, host = made.leaf, host_of(envelope.url)
        if leaf.is_html and leaf.size and leaf.frame:
            self._frames[host] = leaf.frame._replace(page=envelope)
            made.leaf = leaf._replace(frame=self._frames[host])
            if len(self._frames) > _MOST_FRAMES:
                del self._frames[next(iter(self._frames))]
        elif leaf.is_html and leaf.size == 0 and (full := frame or self._frames.get(host)):
            return self._worker.call(self._read, envelope, frame and frame._replace(page=None), full)
        return made

    def _read(self, envelope: Envelope, frame: Frame | None, full: Frame | None) -> ListPage:
        page = Page(envelope)
        try:
            made = ListPage(self._leaf(page, frame), [{}], page.base_url)
        except _Failed as error:
            return ListPage(Leaf(envelope.url), failure=Miss(*error.args))
        if full and full.page:
            made.leaf = made.leaf._replace(empty=compare(page, Page(full.page), full.holder))
        if self._records:
            reading = self._records.read_page(page)
            made.rows, made.problems = reading.rows, reading.problems
            made.failure = Miss(*reading.failure) if reading.failure else None
        return made

    def _leaf(self, page: Page, before: Frame | None) -> Leaf:
        try:
            items = self._items.items(page) if self._items else None
        except Unreadable as error:
            raise _Failed(Check.ITEMS, error.expected, error.actual) from None
        except BadValue as error:
            raise _Failed(Check.ITEMS, "a list of items", str(error)) from None
        envelope = page.envelope
        leaf = Leaf(envelope.final_url or envelope.url, None if items is None else len(items))
        if self._paginate:
            marked = items if self._total or not items else [items[0], items[len(items) // 2], items[-1]]
            leaf = leaf._replace(
                marks=[_mark(item) for item in marked or ()],
                onward=self._onward(page),
                total=self._total_in(page, has_items=bool(items)),
                is_html=page.kind == "html",
            )
        if items:
            return leaf._replace(frame=_frame(page, items[0]) if self._paginate else None)
        if items is not None:
            return leaf._replace(doubt=self._doubt(page, before), has_list=self._has_list(page))
        if page.kind == "json" and _is_an_error(page.data):
            return leaf._replace(doubt=_opening(page))
        return leaf._replace(
            frame=_frame(page, None) if self._paginate else None, doubt=_if_foreign(page, before)
        )

    def _total_in(self, page: Page, *, has_items: bool) -> int | None:
        try:
            return _count(_value(self._total, page))
        except _Failed:
            if has_items:
                raise
            return None  # Such as "No results".

    def _has_list(self, page: Page) -> bool:
        finder = self._items
        return bool(
            finder
            and page.kind == "json"
            and finder.engine == "json"
            and not finder.within
            and finder.find(page)[0] is not None
        )

    def _onward(self, page: Page) -> object:
        if self._cursor:
            cursor = _value(self._cursor, page)
            if cursor is not None and self._cursor.spec.type == "json":
                cursor = json.loads(cursor, parse_float=Decimal)
            return None if cursor in _NO_CURSOR else cursor
        if self._next is None:
            return None
        spec = self._next.spec
        if spec.css and page.kind == "html" and not (spec.attr or spec.regex or spec.within):
            text = next(filter(None, map(target_of, page.css(spec.css))), None)
            if text and (url := _located(text, page)) is None:
                raise _Failed("next", "an http or https URL", repr(text[:MAX_RAW]))
            return url if text else None
        path = None if spec.regex or spec.within else spec.jmespath
        if path and _value(_as_json(path), page) == "false":
            return None
        return _value(self._next, page)

    def _doubt(self, page: Page, before: Frame | None) -> str | None:
        """Judge a reply with no items. Raises if it is surely something other than an empty page."""
        envelope, finder = page.envelope, self._items
        assert finder is not None
        if page.kind == "json":
            data = page.data
            if finder.engine in ("css", "xpath") and not finder.within:
                raise _Failed(Check.ITEMS, "HTML", _opening(page))
            if finder.engine != "json" or finder.within:
                return _opening(page) if _is_an_error(data) else None
            has_list = self._has_list(page)
            if _is_an_error(data) and not self._allows_errors:
                raise _Failed(
                    Check.ERROR_PAGE,
                    "a list (if this is an empty one, add error_page to expect.allow)",
                    _opening(page),
                )
            # Some APIs leave an empty list out, and then say nothing that the earlier pages did not.
            is_known = not isinstance(data, dict) or before is None or data.keys() <= before.marks
            return None if has_list or is_known else _opening(page)
        if page.kind != "html" or before is None:
            return None
        if envelope.final_url and path_of(envelope.final_url).rstrip("/") != path_of(
            envelope.url.partition("#")[0]
        ).rstrip("/"):
            raise _Failed(Check.FINAL_URL, "the list's own page", f"a redirect to {envelope.final_url}")
        if foreign := _if_foreign(page, before):
            raise _Failed(Check.ITEMS, "the list's own page", foreign)
        return None if before.holder and page.css(before.holder) else "a page with no items"


class LinkReader:
    """Finds the links that a crawl may follow."""

    def __init__(self) -> None:
        self._worker: Worker[list[str]] = Worker()

    def read(self, envelope: Envelope) -> list[str] | Miss:
        if not re.search("html|^$", envelope.content_type or ""):
            return []
        try:
            return self._worker.call(_links_in, envelope)
        except GaveUp as error:
            return unreadable(error)


def _links_in(envelope: Envelope) -> list[str]:
    return links_in(Page(envelope))


def links_in(page: Page) -> list[str]:
    if page.kind != "html":
        return []
    nodes = page.css("a[href], area[href], link[rel~=next][href]")
    texts = dict.fromkeys((node.attrs.get("href") or "").partition("#")[0] for node in nodes)
    refreshes = (
        _REFRESH.search(node.attrs.get("content") or "") for node in page.css('meta[http-equiv="refresh" i]')
    )
    texts |= dict.fromkeys(found[1] for found in refreshes if found)
    return [url for text in texts if text and (url := _located(text, page))]


def _located(link: str, page: Page) -> str | None:
    link = link if link.isascii() else with_query_in(link, page.charset)
    if len(link) <= _LONGEST_KEPT_LINK and link.startswith(("/", "https://", "http://")):
        return _located_on(link, origin_of(page.base_url))
    return locate(link, page.base_url)


@lru_cache(maxsize=16384)
def _located_on(link: str, origin: str) -> str | None:
    """Most of a page's links are its site's menus, which mean the same on every page."""
    return locate(link, origin)


def _reader(name: str, selector: Selector | None, kind: str) -> FieldReader | None:
    return FieldReader(name, selector.as_field(type=kind)) if selector else None


@lru_cache(maxsize=64)
def _as_json(expression: str) -> FieldReader:
    return FieldReader("next", FieldSpec(json=expression, type="json"))


def _value(reader: FieldReader | None, page: Page) -> Any:
    """What is there and cannot be read must not pass for the end of the list."""
    if reader is None:
        return None
    try:
        found = reader.read(page)
    except Unreadable as error:
        raise _Failed(reader.name, error.expected, error.actual) from None
    if found.value is None and found.problems:
        raise _Failed(
            reader.name, "a value that can be read", f"{found.problems[0].raw!r} {found.problems[0].why}"
        )
    return found.value


def _count(text: str | None) -> int | None:
    """A count has no decimals, so any mark between its groups of digits stands for thousands."""
    if text is None:
        return None
    if len(numbers := _COUNT.findall(text.removesuffix(".0"))) != 1:
        raise _Failed(Check.TOTAL, "one whole number (pick it with `regex`)", repr(text[:MAX_RAW]))
    return int(re.sub(r"\D", "", numbers[0])[:18])


def _mark(item: Item) -> int:
    """Go by what an element says and where it leads, as the rest of its markup may hold nonces."""
    element = item.element
    if isinstance(element, LexborNode):
        nodes = (element, *element.css("[href], [src]"))
        text = repr((element.text(), [each.attrs.get("href") or each.attrs.get("src") for each in nodes]))
        text = text if element.text().strip() or nodes[1:] else markup_of(element)
    else:
        text = repr(list(element.itertext())) + markup_of(element) if is_element(element) else repr(element)
    return fingerprint(text.encode(errors="replace"))


def _frame(page: Page, first: Item | None) -> Frame | None:
    if page.kind == "json":
        return Frame(None, frozenset(page.data if isinstance(page.data, dict) else ()))
    if page.kind != "html":
        return None
    holder = first.element.parent if first and isinstance(first.element, LexborNode) else None
    if holder is None or holder.tag in ("body", "html"):
        return Frame(None, _styles(page))
    classes = filter(_is_plain_name, (holder.attrs.get("class") or "").split()[:1])
    name = holder.attrs.get("id") or ""
    selector = f"#{name}" if _is_plain_name(name) else ".".join([holder.tag or "", *classes])
    is_any_box = selector in ("div", "main", "section") or not _is_plain_name(holder.tag or "")
    return Frame(None if is_any_box else selector, _styles(page))


def _styles(page: Page) -> frozenset[str]:
    links = (
        normalise(node.attrs.get("href") or "", page.base_url) for node in page.css("link[rel~=stylesheet]")
    )
    # The folder, as the name of a bundle changes with each release.
    return frozenset(link.partition("?")[0].rpartition("/")[0] for link in links if link)


def _if_foreign(page: Page, before: Frame | None) -> str | None:
    if page.kind == "html" and before and before.marks and before.marks.isdisjoint(_styles(page)):
        return "a page with none of the site's stylesheets"
    return None


def _is_an_error(data: object) -> bool:
    """For a reply with no items, whatever else it holds."""
    stated = {str(key).lower(): value for key, value in data.items()} if isinstance(data, dict) else {}
    has_failed = (
        stated.get("success") is False or stated.get("ok") is False or stated.get("status") == "error"
    )
    has_failed = has_failed or any(stated.get(key) not in (None, "", "0", 0, [], {}) for key in _ERROR_KEYS)
    return has_failed and not says_no_results(str(stated)[:4096])


def _opening(page: Page) -> str:
    return repr(page.text.strip()[:80])
