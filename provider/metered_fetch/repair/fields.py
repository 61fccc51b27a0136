"""Decides whether a field has been lost, and which selector, if any, is proven to give it again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal

from metered_fetch.job.edit import flow
from metered_fetch.parsing.page import Scope
from metered_fetch.repair.css import NOT_STRUCK
from metered_fetch.repair.names import CURRENT, is_marked_current, words_in
from metered_fetch.repair.places import Candidate
from metered_fetch.repair.proposal import Difference, Evidence, Proposal, shown
from metered_fetch.repair.trial import Case, Trial, selector_keys

SAME = 0.7
"""The share of last values that a selector must give. The rest may really have changed."""
_SAME_IN_A_HALF = 0.6
_FILLED = 0.9
_LOST = 0.1
_SURE = 0.85
_ENOUGH = 3
_SEARCHED, _MOST_CANDIDATES, _MOST_READINGS, _PER_READING = 6, 120, 8, 4
_EXAMPLES = 3


class _Unproven(Exception):
    """Says why nothing is proposed."""


def is_lost(trial: Trial, cases: Sequence[Case]) -> bool:
    """Whether the field gives nothing where it had values, or one text where it had many."""
    had = _with_values(trial, cases)
    values = [trial.value(None, case.scope) for case in had]
    lost = values.count(None)
    is_stuck = len(set(values)) == 1 and len({trial.known(case) for case in had}) > _ENOUGH
    return bool(had) and (lost >= max(min(_ENOUGH, len(had)), _LOST * len(had)) or is_stuck)


def has_other_values(trial: Trial, cases: Sequence[Case]) -> bool:
    had = _with_values(trial, cases)
    return len(had) >= _ENOUGH and _share(trial, None, had) < 0.5


def repair_field(trial: Trial, cases: Sequence[Case], earlier: Sequence[Scope], unit: str) -> Proposal:
    """`earlier` are pages or items from before the redesign, which should still be read as they were."""
    working = _still_working(trial, cases)
    broken = [case for case in cases if case not in working]
    try:
        best = _proven(trial, broken, unit)
        settings, note = _with_the_old(trial, best, broken, working, earlier)
    except _Unproven as why:
        return Proposal(trial.name, note=str(why))
    had = _with_values(trial, broken)
    held_out = [case for case in had if case.is_held_out]
    differing = [case for case in had if not trial.agrees(best, case)]
    evidence = Evidence(
        unit=unit,
        total=len(had),
        same=len(had) - len(differing),
        filled=sum(trial.value(best, case.scope) is not None for case in had),
        held_out=len(held_out),
        held_out_same=sum(trial.agrees(best, case) for case in held_out),
        differences=[
            Difference(case.url, shown(trial.known(case)), shown(trial.value(best, case.scope)))
            for case in differing[:_EXAMPLES]
        ],
    )
    return Proposal(trial.name, best.keys, settings.keys, evidence, note)


def _still_working(trial: Trial, cases: Sequence[Case]) -> list[Case]:
    """A redesign may have reached only some pages."""
    filled = [case for case in cases if trial.value(None, case.scope) is not None]
    is_right = _share(trial, None, filled) >= _SAME_IN_A_HALF
    return filled if is_right and not trial.meets_decoy(selector_keys(trial.spec), filled) else []


def _proven(trial: Trial, cases: Sequence[Case], unit: str) -> Candidate:
    had = _with_values(trial, cases)
    choosing, held_out = ([case for case in had if case.is_held_out is each] for each in (False, True))
    if not (choosing and held_out):
        raise _Unproven(f"Too few {unit} had it to choose a selector on some and confirm it on others.")
    candidates = trial.candidates(_varied(trial, choosing))[:_MOST_CANDIDATES]
    if not candidates:
        if any(map(trial.places, choosing[:_ENOUGH])):
            raise _Unproven("Only a position or a generated class leads to its last values.")
        raise _Unproven("Its last values are not on the new pages, decoys aside.")
    candidates = sorted({*candidates, *_unstruck(trial, candidates, choosing)}, key=lambda each: each.rank)
    chosen = _finalists(trial, [each for each in candidates if _holds(trial, each, choosing)], cases)
    confirmed = [
        each for each in chosen if _holds(trial, each, held_out) and _is_convincing(trial, each, cases)
    ]
    if not confirmed:
        near = max(chosen or candidates[:10], key=lambda each: _share(trial, each, had))
        same = sum(trial.agrees(near, case) for case in had)
        raise _Unproven(
            f"No selector is proven. The nearest, {flow(near.keys)}, gives the last value on {same:,} of "
            f"{len(had):,} {unit}, which could be chance or another value."
        )
    confirmed.sort(key=lambda each: (-_share(trial, each, cases), each.rank))
    if trial.is_amount(had[0]):
        return _among_amounts(trial, confirmed, had)
    return confirmed[0]


def _varied(trial: Trial, cases: Sequence[Case]) -> list[Case]:
    """A few cases, with as many different values as there are."""
    first = list({trial.known(case): case for case in reversed(cases)}.values())
    return list(dict.fromkeys([*first, *cases]))[:_SEARCHED]


def _unstruck(trial: Trial, candidates: Sequence[Candidate], cases: Sequence[Case]) -> list[Candidate]:
    """The pages that were searched may have had no struck price, where others do."""
    return [
        Candidate.of(each.cost + 2, each.keys | {"css": each.keys["css"] + NOT_STRUCK})
        for each in candidates[:10]
        if "css" in each.keys and NOT_STRUCK not in each.spelling and trial.meets_decoy(each.keys, cases)
    ]


def _holds(trial: Trial, candidate: Candidate, cases: Sequence[Case]) -> bool:
    misses = 0
    for number, case in enumerate(cases, 1):
        misses += not trial.agrees(candidate, case)
        if misses > (1 - _SAME_IN_A_HALF) * len(cases) or (number >= 8 and misses > 0.75 * number):
            return False
    return True


def _finalists(trial: Trial, candidates: Sequence[Candidate], cases: Sequence[Case]) -> list[Candidate]:
    """Of the selectors that read alike, the most stable few."""
    choosing = [case for case in cases if not case.is_held_out]
    alike: dict[tuple[object, ...], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        group = alike[tuple(trial.value(candidate, case.scope) for case in choosing)]
        # Selectors of one kind tend to fail together.
        has_room = sum(each.keys.keys() == candidate.keys.keys() for each in group) < _PER_READING
        if has_room and len(group) < 3 * _PER_READING and not trial.meets_decoy(candidate.keys, cases):
            group.append(candidate)
    groups = sorted(filter(None, alike.values()), key=lambda group: -_share(trial, group[0], choosing))
    return [each for group in groups[:_MOST_READINGS] for each in group]


def _is_convincing(trial: Trial, candidate: Candidate, cases: Sequence[Case]) -> bool:
    had = _with_values(trial, cases)
    lacked = [case for case in cases if trial.known(case) is None]
    filled = sum(trial.value(candidate, case.scope) is not None for case in had)
    invented = sum(not trial.agrees(candidate, case) for case in lacked)
    if _share(trial, candidate, had) < SAME or filled < _FILLED * len(had) or invented > 1 + len(lacked) / 4:
        return False
    # Any constant gives the commonest value, so only the other values are proof.
    usual = Counter(map(trial.known, had)).most_common(1)[0][0]
    telling = [case for case in had if trial.known(case) != usual]
    same = sum(trial.agrees(candidate, case) for case in telling)
    return same >= _SAME_IN_A_HALF * len(telling) and (same >= _ENOUGH or trial.is_named(candidate))


def _among_amounts(trial: Trial, ranked: Sequence[Candidate], had: Sequence[Case]) -> Candidate:
    """A list price, or a stale copy, equals the price on most pages. The values alone may not tell which is which."""
    current = [each for each in ranked if _is_current(trial, each, had)]
    best = ranked[0]
    if current and all(_disputed(trial, best, each, had) for each in current):
        return current[0]
    changed = [case for case in had if trial.value(best, case.scope) not in (None, trial.known(case))]
    if current:
        return best
    for rival in ranked[1:]:
        # One that never changes may be the stale one.
        if _disputed(trial, best, rival, had) and _share(trial, rival, had) >= _share(trial, best, had) - (
            0 if changed else 1
        ):
            raise _Unproven(
                f"{flow(best.keys)} and {flow(rival.keys)} both give most of the last values, and disagree on "
                f"{_disputed(trial, best, rival, had)[0].url}. See there which is meant."
            )
    if _misses_the_value(trial, changed) or (
        _share(trial, best, had) < _SURE and _all_higher(trial, best, changed)
    ):
        raise _Unproven(
            f"{flow(best.keys)} gives most of the last values, but may be a list price. See {changed[0].url}."
        )
    return best


def _is_current(trial: Trial, candidate: Candidate, had: Sequence[Case]) -> bool:
    elements = (trial.elements(candidate.keys, case)[:1] for case in had[:_ENOUGH])
    is_marked = (
        all(found and is_marked_current(found[0]) for found in elements) and "attr" not in candidate.keys
    )
    return is_marked or bool(CURRENT.intersection(words_in(candidate.spelling.partition(":not(")[0])))


def _disputed(trial: Trial, one: Candidate, other: Candidate, cases: Sequence[Case]) -> list[Case]:
    pairs = ((case, {trial.value(one, case.scope), trial.value(other, case.scope)}) for case in cases)
    return [case for case, values in pairs if len(values) == 2 and None not in values]


def _misses_the_value(trial: Trial, changed: Sequence[Case]) -> bool:
    """Whether the last value is still there, unmarked, where it seems to have changed. Small numbers always are."""
    looked_at = [case for case in changed if len(shown(trial.known(case))) > 3][:8]
    still_there = sum(bool(trial.places(case)) for case in looked_at)
    return still_there >= max(_ENOUGH, len(looked_at) / 2)


def _all_higher(trial: Trial, candidate: Candidate, changed: Sequence[Case]) -> bool:
    pairs = [(trial.value(candidate, case.scope), trial.known(case)) for case in changed]
    return len(pairs) >= 10 and all(
        isinstance(now, Decimal) and isinstance(was, Decimal) and now > was for now, was in pairs
    )


def _with_the_old(
    trial: Trial, best: Candidate, broken: Sequence[Case], working: Sequence[Case], earlier: Sequence[Scope]
) -> tuple[Candidate, str]:
    """Keep the old selectors, in whichever order reads both layouts rightly."""
    page = {"page": True} if trial.spec.page else {}
    new, old = best.keys | page, [selector_keys(each) for each in trial.spec.selectors]
    others = [each for each in old if each != new]
    as_they_were = [*(case.scope for case in working), *earlier]
    orders = [
        ([new, *others], "The old selector stays as a fallback."),
        ([*others, new], "The old selector stays first, as the new one misreads pages of the old layout."),
    ]
    for (first, *rest), note in orders if others else ():
        both = Candidate.of(0, first | {"fallback": rest if rest[1:] else rest[0]})
        if all(trial.value(both, case.scope) == trial.value(best, case.scope) for case in broken) and all(
            trial.value(both, scope) == trial.value(None, scope) for scope in as_they_were
        ):
            return both, note
    if any(trial.value(best, case.scope) != trial.value(None, case.scope) for case in working):
        raise _Unproven(
            f"{flow(best.keys)} reads the changed pages, but would misread those that have not changed."
        )
    note = "The old selector goes, as keeping it would give wrong values. Do not reparse older runs."
    return Candidate.of(0, new), note


def _with_values(trial: Trial, cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if trial.known(case) is not None]


def _share(trial: Trial, candidate: Candidate | None, cases: Sequence[Case]) -> float:
    return sum(trial.agrees(candidate, case) for case in cases) / max(len(cases), 1)
