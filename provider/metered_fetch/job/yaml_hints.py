"""YAML's syntax errors, put in terms of what was typed."""

from __future__ import annotations

import re

import yaml

from metered_fetch.job.source import Mistake, Source, Spot

QUOTE_IT = "put the value in quotes"
_NO_BREAK = "this line has no-break spaces; use plain ones"

# The first pattern found on the faulty line names the cause.
_CAUSES = (
    (r"^ *\t|^ *-\t", "this line is indented with a tab; YAML takes only spaces"),
    (r"^ *\xa0", _NO_BREAK),
    (r"^```", "this is Markdown's fence around the job; remove it, and the one at the end"),
    (r"[:\[,-]\s*[\u2018\u201c\u201d\u201e]", 'YAML takes straight quotes ("), not curly ones'),
    (r"^[^\"']*[:\[,-]\s+\*", f"YAML reads a leading * as an alias; {QUOTE_IT}"),
    (r"^[^\"']*[:\[,-]\s+[@%`]", f"a value in YAML cannot start with @, % or `; {QUOTE_IT}"),
    (r"^[^\"']*\{[{%]", f"YAML reads the braces of a template as a mapping; {QUOTE_IT}"),
    (r"\{[^}\"']*:\s+#", f"YAML reads # as the start of a comment; {QUOTE_IT}"),
    (r"\{[^}\"']*\w\[", f"inside {{ }}, YAML reads [ as the start of a list; {QUOTE_IT}"),
)
_PROBLEMS = {
    "escape": "in double quotes a backslash starts an escape; use single quotes",
    "hexdecimal": "in double quotes a backslash starts an escape; use single quotes",
    "mapping values": "unexpected ': '; check the indentation here and above, or quote the value",
    "expected ':'": "expected `key: value`, with a space after the colon",
    "expected key": "this does not line up with the keys above it; check the indentation and the quotes",
    "nesting depth": "settings nest more than YAML allows; check the brackets",
    "end of stream": "a quote opens here and never closes",
}


def explain(error: yaml.YAMLError, source: Source) -> Mistake:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return _control_character(source)
    problem = error.problem or ""
    # `key:` before a no-break space is plain text, which YAML trips over only on a later line.
    for number, line in enumerate(source.lines[: error.problem_mark.line + 1]):
        if key := re.match(r"[ -]*[\w.-]+:(?=\xa0)", line):
            return Mistake((), _NO_BREAK, Spot(source, number, key.end()))
    # An unclosed bracket or quote is noticed lines later than it was typed.
    opened = error.context_mark if re.search("flow|quoted|simple key", error.context or "") else None
    marks = [mark for mark in (error.problem_mark, opened) if mark and mark.line < len(source.lines)]
    if "escape" not in problem:
        for mark in marks:
            for pattern, cause in _CAUSES:
                if re.search(pattern, source.lines[mark.line][:1000]):
                    return Mistake((), cause, Spot(source, mark.line, mark.column))
    mark = opened if opened and opened.line != error.problem_mark.line else error.problem_mark
    fallback = f"this is not valid YAML: {problem}; check the brackets and quotes"
    message = next((text for words, text in _PROBLEMS.items() if words in problem), fallback)
    return Mistake((), message, Spot(source, mark.line, mark.column))


def _control_character(source: Source) -> Mistake:
    found = yaml.reader.Reader.NON_PRINTABLE.search(source.text)
    before = source.text[: found.start() if found else 0].split("\n")
    return Mistake(
        (),
        "YAML does not allow this control character; remove it, and save the file as UTF-8 text",
        Spot(source, len(before) - 1, len(before[-1])),
        about_key=True,
    )
