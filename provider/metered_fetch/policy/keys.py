"""Idempotency keys, derived so that a crash needs no journal."""

from __future__ import annotations

import hashlib
import uuid

from metered_fetch.policy.envelope import Outcome, Reply


def idempotency_key(
    job_id: str, occasion: str, url: str, *, region: str | None, render: bool, generation: int
) -> str:
    """Return the key for one try, as a UUID.

    `occasion` is the run's whole timestamp. Work that must see a fresh answer (a new discovery, a
    sensor's poll) has an occasion of its own.
    """
    text = "\n".join((job_id, occasion, url, region or "", str(render), str(generation)))
    return str(uuid.UUID(bytes=hashlib.sha256(text.encode()).digest()[:16], version=4))


def spends_key(reply: Reply) -> bool:
    """Say whether another try needs a new generation, as this key would only replay its answer."""
    if reply.outcome in (Outcome.VENDOR_BUSY, Outcome.VENDOR_DOWN, Outcome.ACCOUNT):
        # The vendor may have turned us away before looking at the key, which an earlier try may have paid for.
        return reply.replayed
    return reply.outcome is not Outcome.UNCLEAR


def fingerprint(data: bytes) -> int:
    """Return a stable 63-bit hash. Sorting URLs by it shuffles them the same way in every run."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big") >> 1


def fraction(hashed: int) -> float:
    """Map a fingerprint evenly onto [0, 1)."""
    return (hashed >> 10) / 2**53
