"""From pages and their last records to a proposal for each thing that the job no longer finds."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from metered_fetch.job.edit import stated
from metered_fetch.job.fields import FieldSpec, Items
from metered_fetch.parsing.page import Page, Scope
from metered_fetch.policy.envelope import Envelope
from metered_fetch.repair.deadline import Deadline, OutOfTime
from metered_fetch.repair.fields import has_other_values, is_lost, repair_field
from metered_fetch.repair.items import ItemSearch, Listing, items_of
from metered_fetch.repair.places import Candidate, Contents
from metered_fetch.repair.proposal import Proposal
from metered_fetch.repair.trial import Case, Trial

_MOST_ITEMS = 600
_OUT_OF_TIME = "The search ran out of time."


class Sample(NamedTuple):
    page: Envelope
    records: list[dict[str, Any]]
    """The last good ones of its URL."""
    is_whole: bool = True
    """False if they also came from the further pages of a list."""


@dataclass
class Search:
    fields: Mapping[str, FieldSpec]
    items: Items | None
    samples: Sequence[Sample]
    earlier: Sequence[Envelope] = ()
    """Pages from before the redesign."""
    suspects: Collection[str] = ()
    """The fields that the run was refused for."""
    _proposals: list[Proposal] = field(default_factory=list, init=False)

    def run(self, deadline: Deadline) -> list[Proposal]:
        trials = [Trial(name, spec, deadline) for name, spec in self.fields.items() if _is_selected(spec)]
        listings = [
            Listing(Contents(Page(each.page)), each.records, number % 2 == 1, each.is_whole)
            for number, each in enumerate(self.samples)
        ]
        earlier = [Page(each) for each in self.earlier]
        of_pages = [each for each in trials if self.items is None or each.spec.page]
        try:
            if self.items:
                of_items = [each for each in trials if each not in of_pages]
                self._mend_items(self.items, of_items, _few(listings), earlier)
        except OutOfTime:
            self._proposals.append(Proposal(None, note=_OUT_OF_TIME))
        cases = [Case(each.contents, each.records[0], each.is_held_out) for each in listings]
        self._mend_fields(of_pages, cases, earlier, "pages")
        return self._proposals

    def _mend_items(
        self, items: Items, trials: Sequence[Trial], listings: Sequence[Listing], earlier: Sequence[Page]
    ) -> None:
        search = ItemSearch(trials, listings)
        old = Candidate.of(0, stated(items))
        if search.are_lost(old):
            proposal, pairing = search.repair(old, earlier)
            self._proposals.append(proposal)
            if pairing is None:
                return
            cases = pairing.cases
            if unchanged := [each for each in listings if len(each.items(old)) >= len(each.records) / 2]:
                cases += search.pair(old, unchanged).cases
        elif not (cases := search.pair(old).cases):
            found = [item for each in listings for item in each.items(old)]
            for trial in trials:
                had = any(record.get(trial.name) is not None for each in listings for record in each.records)
                if had and all(trial.value(None, item) is None for item in found):
                    self._proposals.append(
                        Proposal(trial.name, note="No item can be matched to a last record.")
                    )
        earlier_items = [item for page in earlier for item in items_of(page, old.keys)[:20]]
        self._mend_fields(trials, cases[:_MOST_ITEMS], earlier_items, "items")

    def _mend_fields(
        self, trials: Sequence[Trial], cases: Sequence[Case], earlier: Sequence[Scope], unit: str
    ) -> None:
        """A field that gives other values is suspect only in a redesign, or if the run was refused for it."""
        pending = list(trials)
        try:
            lost = [each for each in trials if is_lost(each, cases)]
            is_redesign = bool(lost or self._proposals)
            pending = lost + [
                each
                for each in trials
                if each not in lost
                and (is_redesign or each.name in self.suspects)
                and has_other_values(each, cases)
            ]
            while pending:
                proposal = repair_field(pending[0], cases, earlier, unit)
                if pending.pop(0) not in lost and not proposal.selector:
                    proposal.note = "It still gives values, but mostly new ones. See whether they are right."
                self._proposals.append(proposal)
        except OutOfTime:
            self._proposals += [Proposal(each.name, note=_OUT_OF_TIME) for each in pending]


def _is_selected(spec: FieldSpec) -> bool:
    """The last value of a computed field, or of one with a default, need not have stood on the page."""
    return bool(spec.selectors) and all(each.value is None for each in spec.selectors)


def _few(listings: Sequence[Listing]) -> list[Listing]:
    """As many pages as hold enough items, and at least four."""
    kept, items = list[Listing](), 0
    for listing in listings:
        if items < _MOST_ITEMS / 2 or len(kept) < 4:
            kept.append(listing)
            items += len(listing.records)
    return kept
