"""JSON replies that hold an error and nothing else."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from metered_fetch.policy.reasons import Check
from metered_fetch.policy.stand_ins.wording import said_in

_LONGEST = 4096
_may_be_error = re.compile(rb'(?i)"(?:error\w*|success|ok|status\w*|code|message|msg|detail)"\s*:').search
_is_about_the_reply = re.compile(
    r"(?:errors?|status|http|response)?_?(?:code|message|msg|description|type|status)?"
    r"|success|ok|details?|title|reason|path|timestamp|instance|meta|extensions|documentation_url"
    r"|(?:request|trace|correlation)_?id"
).fullmatch
# How an API says that a search, a grid's cell or a page past the last is empty.
says_no_results = re.compile(
    r"\bno (?:more|results|records|data|\w+s (?:were )?found)|zero.results", re.I
).search


def error_in(body: bytes) -> tuple[Check, str] | None:
    if len(body) > _LONGEST or not _may_be_error(body):
        return None
    try:
        reply = {key.lower(): value for key, value in json.loads(body).items()}
    except (ValueError, AttributeError, RecursionError):
        return None
    if any(_holds_data(value) for key, value in reply.items() if not _is_about_the_reply(key)):
        return None
    texts = [text for key, value in reply.items() if key not in ("path", "meta") for text in _texts(value)]
    said = next(
        (each for each in map(said_in, texts) if each and each.is_telling and not each.other_words), None
    )
    status = str(reply.get("status", reply.get("statuscode", reply.get("code")))).lower()
    has_failed = (
        (reply.get("error") or reply.get("errors")) not in (None, False, 0, [], {}, "", "0", "false", "none")
        or reply.get("success", reply.get("ok")) is False
        or status in ("error", "fail", "failed")
        or (bool(re.fullmatch(r"[45]\d\d", status)) and said is not None)
    )
    if any(map(says_no_results, texts)) or not (
        has_failed or (said and len(reply) < 3 and "title" not in reply)
    ):
        return None
    check = said.check if said else Check.GONE if status in ("404", "410") else Check.ERROR_PAGE
    return check, f"the reply {body.decode(errors='replace').strip()[:120]}"


def _holds_data(value: Any) -> bool:
    return any(map(_holds_data, value.values())) if isinstance(value, dict) else bool(value)


def _texts(value: Any, depth: int = 3) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each, depth - 1)
