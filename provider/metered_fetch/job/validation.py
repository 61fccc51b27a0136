"""Plain data to a Job, or to the full list of what is wrong with it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from metered_fetch.job.coherence import contradictions
from metered_fetch.job.model import Job
from metered_fetch.job.outline import keys_of, section_at, sections
from metered_fetch.job.source import MAX_SHOWN, KeyPath, Mistake
from metered_fetch.job.spelling import did_you_mean, nearest

_STAND_INS = {"id": "job", "discover": {"urls": "https://shop.example"}}
_MAPPING = "expected `key: value` settings, indented under this key or in { }"
_MESSAGES = {
    "missing": "this key is required",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "string_pattern_mismatch": "use letters, digits, _, . and -, and start with a letter or digit",
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "expected a whole number, like 5000"),
    **dict.fromkeys(("bool_parsing", "bool_type"), "expected true or false"),
}
# What people know from Airflow's DAGs and from other tools.
_OTHER_NAMES = {
    "dag_id": "id", "name": "id", "schedule_interval": "schedule", "cron": "schedule", "tz": "timezone",
    "conn_id": "connection", "retries": "attempts", "selector": "css", "attribute": "attr",
    "string": "text", "str": "text", "int": "integer", "float": "decimal", "number": "decimal",
    "bool": "boolean", "timestamp": "datetime",
}  # fmt: skip


def validate(data: Mapping[str, Any]) -> tuple[Job | None, list[Mistake]]:
    """Return the job if nothing is wrong, and the mistakes, without positions."""
    try:
        job = Job.model_validate(data)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    else:
        mistakes = list(contradictions(job))
        return None if mistakes else job, mistakes
    by_path: dict[KeyPath, Mistake] = {}
    for details in errors[: 20 * MAX_SHOWN]:
        mistake = _mistake(details, data)
        by_path.setdefault(mistake.key_path, mistake)  # A union reports once for each member.
    return None, [*by_path.values(), *_contradictions_in_the_rest(data, errors)]


def _contradictions_in_the_rest(data: Mapping[str, Any], errors: list[ErrorDetails]) -> list[Mistake]:
    broken = {str(details["loc"][0]) for details in errors if details["loc"]}
    rest = {key: value for key, value in data.items() if key in Job.model_fields and key not in broken}
    intended = {_suggestion(key, keys_of(Job)) or key for key in broken}
    return list(contradictions(Job.model_validate(_STAND_INS | rest), unknown=intended))


def _mistake(details: ErrorDetails, data: Mapping[str, Any]) -> Mistake:
    path, kind = _path_in(data, details["loc"]), details["type"]
    if kind == "extra_forbidden":
        return Mistake(path, _unknown_key(path), about_key=True)
    if kind == "missing":
        path = (*_path_in(data, details["loc"][:-1]), details["loc"][-1])
        if path == ("discover",):
            return Mistake(
                path, "this key is required, with one of site, sitemaps, urls, file, listing, steps or crawl"
            )
    return Mistake(path, plain_message(details), about_key=details["loc"][-1:] == ("[key]",))


def _path_in(data: Any, location: KeyPath) -> KeyPath:
    """Leave out the parts that pydantic adds: a union's member, the index of a lone value."""
    path = []
    for part in location:
        if part in (
            data if isinstance(data, Mapping) else range(len(data)) if isinstance(data, list) else ()
        ):
            path.append(part)
            data = data[part]
    return tuple(path)


def plain_message(details: ErrorDetails) -> str:
    kind, value = details["type"], details["input"]
    if kind == "value_error":
        return str(details["ctx"]["error"])
    if kind == "literal_error":
        expected = details["ctx"]["expected"]
        meant = _suggestion(str(value), re.findall(r"'([^']*)'", expected))
        return f"expected {expected}" + (f"; did you mean {meant!r}?" if meant else "")
    if kind == "string_type":
        if isinstance(value, Mapping | list):
            return "expected one piece of text; quote it if it holds ': ', [ ] or { }"
        return "this is empty; give a value or remove it" if value is None else "expected text"
    return _MESSAGES.get(kind) or re.sub(r"^(Input|String|Value) should", "must", details["msg"])


def _suggestion(word: str, names: list[str]) -> str | None:
    return _OTHER_NAMES[word] if _OTHER_NAMES.get(word) in names else nearest(word, names)


def _unknown_key(path: KeyPath) -> str:
    key, section = str(path[-1]), section_at(path[:-1])
    keys = keys_of(section) if section else []
    if re.search("[:=]", key):
        return "unknown key; write `key: value`, with a space after the colon"
    meant = _suggestion(key, keys)
    homes = [".".join(home) for home, other in sections().items() if key in keys_of(other)]
    homes = [home for home in homes if not home.startswith(("hosts.", "discover.steps."))] or homes
    homes.sort(key=lambda home: home == "discover.steps")
    if homes:
        where = " or ".join(f"under {home}" if home else "at the top level" for home in homes[:3])
        return f"this key belongs {where.replace('*', 'NAME')}{did_you_mean(key, keys)}"
    return f"unknown key; did you mean {meant!r}?" if meant else f"unknown key; expected {', '.join(keys)}"
