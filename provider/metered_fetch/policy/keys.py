"""Idempotency keys, derived so that a crash needs no journal."""

from __future__ import annotations

import hashlib

from xxhash import xxh3_64_intdigest

from metered_fetch.policy.envelope import Outcome, Reply


def idempotency_key(
    job_id: str,
    key_seed: str,
    url: str,
    *,
    region: str | None,
    render: bool,
    generation: int,
    variant: str = "",
) -> str:
    """Return the key for one try, as a UUID.

    `key_seed` is the run's whole timestamp. Work that must see a fresh answer (a new discovery, a
    sensor's poll) has a seed of its own. `variant` is the request's, and empty for a plain GET.
    """
    text = "\n".join((job_id, key_seed, url, region or "", str(render), str(generation))) + variant
    digits = hashlib.sha256(text.encode()).hexdigest()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


def spends_key(reply: Reply) -> bool:
    """Say whether another try needs a new generation, as this key would only replay its answer."""
    if reply.outcome in (Outcome.VENDOR_BUSY, Outcome.VENDOR_DOWN, Outcome.ACCOUNT):
        # The vendor may have turned us away before looking at the key, which an earlier try may have paid for.
        return reply.replayed
    return reply.outcome is not Outcome.UNCLEAR


def fingerprint(data: bytes) -> int:
    """Return a stable 63-bit hash. Sorting URLs by it shuffles them the same way in every run."""
    return xxh3_64_intdigest(data) >> 1


def fraction(hashed: int) -> float:
    """Map a fingerprint evenly onto [0, 1)."""
    return (hashed >> 10) / 2**53
