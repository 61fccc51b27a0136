"""Pairs a page's items with its last records, and finds the items again when they are lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.job.fields import Items
from metered_fetch.parsing.page import Item, Page
from metered_fetch.parsing.refusals import BadValue, Unreadable
from metered_fetch.parsing.selection import ItemFinder
from metered_fetch.repair import css
from metered_fetch.repair.data_paths import Keys, paths_to, things_in
from metered_fetch.repair.fields import SAME
from metered_fetch.repair.places import Candidate, Contents, InData, InElement, Place
from metered_fetch.repair.proposal import Evidence, Proposal
from metered_fetch.repair.trial import Case, Trial
from metered_fetch.repair.wanted import comparable

_LEVELS_UP = 6
_MOST_CANDIDATES, _MOST_FINALISTS = 150, 6
_FOUND, _MOST_ITEMS = 0.5, 1.3
_FEWEST = 4


@dataclass(eq=False)
class Listing:
    """A page, and the records that it last gave."""

    contents: Contents
    records: list[dict[str, Any]]
    is_held_out: bool
    is_whole: bool = True
    """False if the records also came from the list's further pages."""
    _items: dict[Candidate, list[Item]] = field(default_factory=dict)

    @property
    def page(self) -> Page:
        return self.contents.scope.page

    def items(self, query: Candidate) -> list[Item]:
        if query not in self._items:
            self._items[query] = items_of(self.page, query.keys)
        return self._items[query]


@dataclass
class Pairing:
    query: Candidate
    cases: list[Case]
    items: int
    records: int

    @property
    def is_sound(self) -> bool:
        paired = len(self.cases)
        return (
            paired >= max(SAME * self.items, _FOUND * self.records, 1)
            and self.items <= _MOST_ITEMS * self.records
        )


def items_of(page: Page, keys: Keys) -> list[Item]:
    try:
        return ItemFinder(Items.model_validate(keys)).items(page)
    except (Unreadable, BadValue):
        return []


class ItemSearch:
    def __init__(self, trials: Sequence[Trial], listings: Sequence[Listing]) -> None:
        self._trials, self._listings = trials, listings
        records = [record for listing in listings for record in listing.records]

        def distinct(trial: Trial) -> float:
            shares = (
                len({comparable(each.get(trial.name), trial.spec) for each in listing.records} - {None})
                for listing in listings
            )
            return sum(shares) / max(len(records), 1)

        # Prices change and repeat, so texts and links tell records apart better.
        telling = [trial for trial in trials if distinct(trial) >= SAME]
        self._anchors = sorted(
            telling, key=lambda trial: (trial.spec.type not in ("text", "url"), -distinct(trial))
        )[:3]

    def are_lost(self, query: Candidate) -> bool:
        lost = sum(
            len(each.items(query)) < (len(each.records) / 2 if each.is_whole else 1)
            for each in self._listings
        )
        return lost >= max(min(3, len(self._listings)), len(self._listings) / 10)

    def pair(self, query: Candidate, listings: Sequence[Listing] | None = None) -> Pairing:
        """Tell which record each item is, by the field that does it best."""
        listings = self._listings if listings is None else listings
        items = sum(len(each.items(query)) for each in listings)
        records = sum(len(each.records if each.is_whole else each.items(query) or [0]) for each in listings)
        best: list[Case] = []
        for anchor in self._anchors:
            for selector in self._anchor_selectors(anchor, query, listings):
                best = max(best, self._paired(anchor, selector, query, listings), key=len)
                if len(best) >= 0.97 * items:
                    return Pairing(query, best, items, records)
        return Pairing(query, best, items, records)

    def repair(self, old: Candidate, earlier: Sequence[Page]) -> tuple[Proposal, Pairing | None]:
        if not self._anchors:
            return _no_proposal("No field tells its records apart, so they cannot be found again.")
        broken = [each for each in self._listings if len(each.items(old)) < len(each.records) / 2]
        choosing = ([each for each in broken if not each.is_held_out] or broken)[:3]
        held_out = [each for each in broken if each not in choosing]
        pairings = [self.pair(query, choosing) for query in self._finalists(choosing)]
        pairings = [each for each in pairings if each.is_sound]
        most = max((len(each.cases) for each in pairings), default=0)
        pairings.sort(
            key=lambda each: (
                len(each.cases) < 0.9 * most, -self._fields_held(each), each.items - 2 * len(each.cases), each.query.rank
            )
        )  # fmt: skip
        for chosen in pairings[:2]:
            whole, tested = self.pair(chosen.query, broken), self.pair(chosen.query, held_out)
            if whole.is_sound and len(whole.cases) >= _FEWEST and (tested.is_sound or not held_out):
                working = [each.page for each in self._listings if each not in broken]
                settings, note = _with_the_old(chosen.query.keys, old.keys, broken, [*working, *earlier])
                if working and settings == chosen.query.keys:
                    return _no_proposal("Some pages have the old layout, and no selector reads both.")
                seen = Evidence(
                    "items", whole.records, len(whole.cases), whole.items, tested.records, len(tested.cases)
                )
                return Proposal(None, chosen.query.keys, settings, seen, note), whole
        return _no_proposal("No selector finds most of the last records, one to an item, and little else.")

    def _anchor_selectors(
        self, anchor: Trial, query: Candidate, listings: Sequence[Listing]
    ) -> Iterator[Candidate | None]:
        yield None
        cases: list[Case] = []
        for listing in listings[:2]:
            for item in listing.items(query)[1:4] or listing.items(query):
                contents = Contents(item)
                tried = (Case(contents, record) for record in listing.records[:40])
                cases += islice(
                    (each for each in tried if anchor.known(each) is not None and anchor.places(each)), 1
                )
        yield from anchor.candidates(cases)[:6]

    def _paired(
        self, anchor: Trial, selector: Candidate | None, query: Candidate, listings: Sequence[Listing]
    ) -> list[Case]:
        def by_value(some: Sequence[Listing]) -> dict[object, dict[str, Any] | None]:
            records: dict[object, dict[str, Any] | None] = {None: None}
            for record in (record for each in some for record in each.records):
                value = comparable(record.get(anchor.name), anchor.spec)
                records[value] = None if value in records else record
            return records

        # Items move from page to page of a list.
        anywhere, cases = by_value(self._listings), list[Case]()
        for listing in listings:
            records = anywhere | by_value([listing])
            for item in listing.items(query):
                if (record := records.pop(anchor.value(selector, item), None)) is not None:
                    cases.append(Case(Contents(item), record, is_held_out=len(cases) % 2 == 1))
        return cases

    def _finalists(self, listings: Sequence[Listing]) -> list[Candidate]:
        """The selectors around the known values that find about as many items as there were, one for each set."""
        found: dict[Candidate, None] = {}
        for listing in listings[:2]:
            for anchor in self._anchors[:2]:
                for record in listing.records[
                    :: max(len(listing.records) // 3, 1) if listing.is_whole else 1
                ][:4]:
                    case = Case(listing.contents, record)
                    for place in anchor.places(case) if anchor.known(case) is not None else ():
                        found |= dict.fromkeys(_around(place))
            kinds = dict(things_in(listing.page.element)) if listing.page.kind == "html" else {}
            found |= dict.fromkeys(Candidate.of(0, {"schema": kind}) for kind in kinds if kind != "ListItem")
        records = sum(len(each.records) for each in listings)
        distinct: dict[tuple[int, ...], tuple[bool, int, tuple[float, int, str], Candidate]] = {}
        least = _FOUND * records if listings[0].is_whole else 2
        for query in sorted(found, key=lambda each: each.rank)[:_MOST_CANDIDATES]:
            self._anchors[0].deadline.check()
            items = [item for each in listings for item in each.items(query)]
            if least <= len(items) <= _MOST_ITEMS * records:
                matches = tuple(getattr(item.element, "mem_id", None) or id(item.element) for item in items)
                size = sum(len(item.text) for item in items[:5])
                distinct.setdefault(
                    matches, (abs(len(items) - records) > records / 10, -size, query.rank, query)
                )
        return [each[-1] for each in sorted(distinct.values())[: 2 * _MOST_FINALISTS]]

    def _fields_held(self, pairing: Pairing) -> int:
        return sum(
            any(trial.known(case) is not None and trial.places(case) for case in pairing.cases[:4])
            for trial in self._trials
        )


def _no_proposal(why: str) -> tuple[Proposal, None]:
    return Proposal(None, note=why), None


def _around(place: Place) -> Iterator[Candidate]:
    if isinstance(place, InElement):
        node: LexborNode | None = place.element
        for _ in range(_LEVELS_UP):
            if node is None or node.tag in ("body", "head", "html"):
                break
            selectors = css.selectors_for(node, place.root, any_tag=node.tag in ("li", "tr"))
            yield from (
                Candidate.of(cost, {"css": each}) for cost, each in selectors[:14] if " + " not in each
            )
            node = node.parent
    elif isinstance(place, InData):
        for end, step in enumerate(place.steps):
            if isinstance(step, int):
                path = paths_to(place.data.value, place.steps[:end], several=True)[0]
                yield Candidate.of(
                    3 if place.data.within else 0, place.data.keys(path + "[]" * ("[]" in path))
                )
    elif place.engine == "xpath":
        yield Candidate.of(0, {"xpath": "//" + place.path.lstrip("./").partition("/")[0]})


def _with_the_old(
    new: Keys, old: Keys, broken: Sequence[Listing], earlier: Sequence[Page]
) -> tuple[Keys, str]:
    """`items` has no fallback, but CSS, XPath and JMESPath can each say "this or that"."""
    engine = next(iter(new))
    if new.keys() == old.keys() and (joint := {"css": ", ", "xpath": " | ", "json": " || "}.get(engine)):
        both = {engine: f"{new[engine]}{joint}{old[engine]}"}
        expected = [*((each.page, new) for each in broken), *((page, old) for page in earlier)]
        if all(len(items_of(page, both)) == len(items_of(page, keys)) for page, keys in expected):
            return both, "The old selector stays beside it."
    return new, "The old selector goes, as the two cannot be joined. Do not reparse older runs."
