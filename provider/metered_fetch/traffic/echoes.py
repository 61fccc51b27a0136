"""Masks a secret that a site repeats from the request's URL, as APIs do in their link to the next page."""

from __future__ import annotations

import re
from functools import lru_cache
from urllib.parse import quote, quote_plus

from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.headers import Headers
from metered_fetch.policy.request import Request
from metered_fetch.policy.secrets import MASK, SHORTEST_UNMISTAKABLE
from metered_fetch.traffic.work import Profile


def mask_echoes(page: Envelope, request: Request, profile: Profile) -> None:
    """Only what stands as in a URL is masked, so that the same text among the data stays."""
    secrets = (each for each in (*request.secrets, *profile.secrets) if len(each) >= SHORTEST_UNMISTAKABLE)
    in_url = [
        each for each in secrets if quote(each, safe="") in request.url or each in profile.params.values()
    ]
    if not in_url:
        return
    as_text, as_bytes = _patterns(frozenset(in_url))
    page.body = as_bytes.sub(MASK.encode(), page.body)
    page.headers = Headers((name, as_text.sub(MASK, value)) for name, value in page.headers.items())


@lru_cache(maxsize=64)
def _patterns(secrets: frozenset[str]) -> tuple[re.Pattern[str], re.Pattern[bytes]]:
    spellings = {
        spelt for each in secrets for spelt in (each, quote(each, safe=""), quote(each), quote_plus(each))
    }
    pattern = f"(?<=[=/])(?:{'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})"
    return re.compile(pattern), re.compile(pattern.encode())
