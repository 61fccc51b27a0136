"""CSS that selects at least what a step does, so that Lexbor passes over most of a page before Python sees it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from metered_fetch.parsing.xpath.syntax import Call, Expression, Path, Step

_is_plain_name = re.compile(r"[a-z][a-z0-9_-]*").fullmatch
_words = re.compile(r"[\w-]+", re.ASCII).findall


def css_for(steps: Sequence[Step]) -> str | None:
    """Return CSS for those elements of the first step from which the next can go on, if it selects elements."""
    test, predicates = steps[0].test, steps[0].predicates
    if test != "*" and not _is_plain_name(test):
        return None
    return test + "".join(map(_required_by, predicates)) + _leads_on(steps[1:2])


def own_text_required_by(step: Step) -> str:
    """Return a word that is in the text directly inside each element that the step selects."""
    for path, word in filter(None, map(_text_sought, step.predicates)):
        if path == (Step("child", "text()"),):
            return word
    return ""


def _leads_on(steps: Sequence[Step]) -> str:
    match steps:
        case [Step("attribute", name, _), *_] if _is_plain_name(name):
            return f"[{name}]"
        case [Step("child", _, _) as step, *_] if (css := css_for([step])) and ":has" not in css:
            return f":has(> {css})"
    return ""


def _required_by(predicate: Expression) -> str:
    match predicate, _text_sought(predicate):
        case Call("and", both), _:
            return "".join(map(_required_by, both))
        case Path(steps, None, _), _:
            return _leads_on(steps)
        case _, ((Step("attribute", name, _),), word) if _is_plain_name(name):
            return f'[{name}*="{word}"]'
    return ""


def _text_sought(predicate: Expression) -> tuple[tuple[Step, ...], str] | None:
    """Return the steps of a path, and a word that one of its nodes must hold for the predicate to be true."""
    match predicate:
        case Call("=" | "contains" | "starts-with", (within, str(text))) if words := _words(text):
            while True:
                match within:
                    case Call("normalize-space", (within,)) | Call("concat", (" ", within, " ")):
                        continue
                    case Path(steps, None, _):
                        return steps, max(words, key=len)
                return None
    return None
