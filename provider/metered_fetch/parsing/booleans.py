"""True and false, by the usual words or by a field's own lists."""

from __future__ import annotations

from functools import lru_cache

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.availability import read_availability, without_vocabulary
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import words

_USUAL = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_NO_ANSWER = frozenset(("na", "unknown", "null", "undefined", "tbd", "tba", "tbc", "loading", "notspecified"))
# Kinds of stock that a field may ask about for their own sake.
_PARTICULAR = ("limited", "only", "pre", "back", "discontinued", "low", "soon", "few")


def read_boolean(text: str, spec: FieldSpec) -> bool:
    read = _read.__wrapped__ if len(text) > 200 else _read
    if (answer := read(text, tuple(spec.true_values), tuple(spec.false_values))) is None:
        raise BadValue("is neither true nor false; list it in `true_values` or `false_values`")
    return answer


@lru_cache(maxsize=1024)
def _read(text: str, true_values: tuple[str, ...], false_values: tuple[str, ...]) -> bool | None:
    lists = ((True, true_values), (False, false_values))
    for same in (str.casefold, _key):
        answers = {answer for answer, values in lists if same(text.strip()) in map(same, values)}
        if len(answers) == 1:
            return answers.pop()
    stock = {
        (state, answer)
        for answer, values in lists
        for value in values
        if (state := read_availability(value)) is not None and not any(p in _key(value) for p in _PARTICULAR)
    }
    key = _key(text)
    if bool(true_values) == bool(false_values):
        if key in _USUAL:
            return _USUAL[key]
    elif len(stock) == 1:
        # One list of stock wordings cannot name every other way to say the same.
        ((listed_state, answer),) = stock
        if (state := _USUAL.get(key, read_availability(text))) is not None:
            return answer if state == listed_state else not answer
    elif not _may_be_listed(text, true_values or false_values):
        return not true_values
    return None


def _key(text: str) -> str:
    """Without case, spaces or punctuation, unless the text is a symbol or a number."""
    text = without_vocabulary(text).strip()
    return "".join(words(text)) if any(map(str.isalpha, text)) and "+" not in text else text


def _may_be_listed(text: str, values: tuple[str, ...]) -> bool:
    """Whether a text that is not in the list gives no answer, or may be another way to say what is."""
    key, said = _key(text), f" {' '.join(words(text))} "
    if key in _NO_ANSWER or (key in _USUAL and _USUAL[key] in {_USUAL.get(_key(value)) for value in values}):
        return True
    is_negated = said.startswith((" no ", " not ", " non "))
    return not is_negated and any(len(_key(v)) > 2 and f" {' '.join(words(v))} " in said for v in values)
