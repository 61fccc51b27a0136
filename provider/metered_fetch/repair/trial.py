"""Tries selectors for one field on pages or items, with the reader that a run uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.job.edit import SELECTOR_KEYS, other_settings, stated
from metered_fetch.job.fields import FieldSpec, Selector
from metered_fetch.parsing.field import FieldReader
from metered_fetch.parsing.page import Scope
from metered_fetch.parsing.refusals import Unreadable
from metered_fetch.repair.data_paths import Keys
from metered_fetch.repair.deadline import Deadline
from metered_fetch.repair.names import is_decoy, names_a_decoy, words_for, words_in
from metered_fetch.repair.places import Candidate, Contents, Place
from metered_fetch.repair.wanted import Wanted, comparable

_TRIED_PER_PLACE, _KEPT_PER_PLACE = 30, 5
_is_an_amount = re.compile(r"\D{0,5}\d[\d.,' ]*\D{0,5}").fullmatch


@dataclass(eq=False)
class Case:
    """A page or an item, and its last good record."""

    contents: Contents
    record: dict[str, Any]
    is_held_out: bool = False

    @property
    def scope(self) -> Scope:
        return self.contents.scope

    @property
    def url(self) -> str:
        return self.scope.page.envelope.url


def selector_keys(selector: Selector) -> Keys:
    return {
        key: value for key, value in stated(selector).items() if key in SELECTOR_KEYS and key != "fallback"
    }


class Trial:
    def __init__(self, name: str, spec: FieldSpec, deadline: Deadline) -> None:
        self.name, self.spec, self.deadline = name, spec, deadline
        self._words = words_for(name, spec)
        self._readers: dict[Candidate | None, FieldReader] = {None: FieldReader(name, spec)}
        self._values: dict[tuple[Candidate | None, Scope], object] = {}
        self._known: dict[Case, object] = {}
        own = " ".join([name, *(each.expression for each in spec.selectors)])
        self._wants_a_decoy = names_a_decoy(re.sub(r":not\(.*", "", own))

    def known(self, case: Case) -> object:
        if case not in self._known:
            self._known[case] = comparable(case.record.get(self.name), self.spec)
        return self._known[case]

    def value(self, candidate: Candidate | None, scope: Scope) -> object:
        """What a candidate gives, or for None the field as it is."""
        if (candidate, scope) not in self._values:
            self.deadline.check()
            if candidate and candidate not in self._readers:
                spec = FieldSpec.model_validate(other_settings(self.spec) | candidate.keys)
                self._readers[candidate] = FieldReader(self.name, spec)
            try:
                found = self._readers[candidate].read(scope).value
            except Unreadable:
                found = None
            self._values[candidate, scope] = comparable(found, self.spec)
        return self._values[candidate, scope]

    def agrees(self, candidate: Candidate | None, case: Case) -> bool:
        return self.value(candidate, case.scope) == self.known(case)

    def is_amount(self, case: Case) -> bool:
        known = self.known(case)
        is_text = isinstance(known, str) and (
            "price" in self._words or bool(re.search(r"\d[.,]\d\d\b", known))
        )
        return self.spec.type in ("decimal", "integer") or (is_text and bool(_is_an_amount(str(known))))

    def places(self, case: Case) -> list[Place]:
        """Where the known value stands, decoys aside."""
        self.deadline.check()
        places = case.contents.places(Wanted(self.spec, self.known(case), case.scope.page))
        return [place for place in places if not (self._minds_decoys(case) and place.is_decoy)]

    def candidates(self, cases: Iterable[Case]) -> list[Candidate]:
        """Selectors that give the known value in any of these, the most stable first."""
        found: dict[Candidate, None] = {}
        for case in cases:
            for place in self.places(case):
                tried = islice(place.candidates(), _TRIED_PER_PLACE)
                fitting = (each for each in tried if self.agrees(each, case))
                for each in islice(fitting, _KEPT_PER_PLACE):
                    if each not in found:
                        found[self._priced(each, case)] = None
        return sorted(found, key=lambda each: each.rank)

    def is_named(self, candidate: Candidate) -> bool:
        """Whether the page calls this place what the job calls the field."""
        return not self._words.isdisjoint(words_in(" ".join(map(str, candidate.keys.values()))))

    def meets_decoy(self, keys: Keys, cases: Sequence[Case]) -> bool:
        """Whether the selector's match is, in any of these, a struck price or the like."""
        self.deadline.check()
        is_cut_out = "regex" in keys and "attr" not in keys
        matches = (
            each for case in filter(self._minds_decoys, cases) for each in self.elements(keys, case)[:1]
        )
        return any(is_decoy(each, or_holds_one=is_cut_out) for each in matches)

    def elements(self, keys: Keys, case: Case) -> list[LexborNode]:
        scope = case.scope
        if scope.document.kind != "html":
            return []
        if keys.keys() - {"css", "attr", "regex", "page"} or not isinstance(scope.element, LexborNode):
            return []
        found = scope.css(keys["css"]) if "css" in keys else [scope.element]
        return [each for each in found if "attr" in keys or re.search(keys.get("regex", r"\S"), each.text())]

    def _minds_decoys(self, case: Case) -> bool:
        return not self._wants_a_decoy and self.is_amount(case)

    def _priced(self, candidate: Candidate, case: Case) -> Candidate:
        # The first of several matches is the wrong one on a page that lacks the value.
        is_one_of_many = not self.spec.all and len(self.elements(candidate.keys, case)) > 1
        return replace(candidate, cost=candidate.cost + 3 * is_one_of_many - self.is_named(candidate) / 2)
