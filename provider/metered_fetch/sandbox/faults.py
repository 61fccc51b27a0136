"""Scripted and seeded faults, and bodies that never end well."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import zlib
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass

from metered_fetch.errors import SetupError
from metered_fetch.sandbox.messages import Page, error_page

Fault = int | str


@dataclass(slots=True)
class Step:
    fault: Fault
    times: int | None
    """None means for ever."""
    retry_after: str | int | None


class Script:
    """The faults that the next requests meet, in order."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._steps: deque[Step] = deque()

    def add(self, faults: Fault | Sequence[Fault], times: int | None, retry_after: str | int | None) -> None:
        faults = [faults] if isinstance(faults, int | str) else faults
        for fault in faults:
            if fault not in self._names and fault not in range(200, 600):
                raise SetupError(
                    f"{fault!r} is not a fault. Give a status, or one of {', '.join(self._names)}."
                )
        if times is None or times > 0:
            self._steps.extend(Step(fault, times, retry_after) for fault in faults)

    def next(self) -> Step | None:
        if not self._steps:
            return None
        step = self._steps[0]
        if step.times is not None:
            step.times -= 1
            if not step.times:
                self._steps.popleft()
        return step


class Dice:
    """Draws that depend on the seed, the subject and its number of earlier draws, not on arrival order."""

    def __init__(self) -> None:
        self._draws: Counter[str] = Counter()

    def hits(self, share: float, seed: int, subject: str) -> bool:
        if not share:
            return False
        self._draws[subject] += 1
        digest = hashlib.blake2b(f"{seed} {subject} {self._draws[subject]}".encode(), digest_size=4).digest()
        return int.from_bytes(digest, "big") < share * 2**32


async def _drip() -> AsyncIterator[bytes]:
    while True:
        yield b"."
        await asyncio.sleep(0.05)


async def _endless() -> AsyncIterator[bytes]:
    while True:
        yield b"<p>more</p>\n" * 5000
        await asyncio.sleep(0)


async def _cut_short() -> AsyncIterator[bytes]:
    yield b"<html><body><h1>The first half"
    raise ConnectionError


@functools.cache
def _bomb() -> bytes:
    """About 1 MB of gzip that holds 1 GB of zeros."""
    packer = zlib.compressobj(wbits=31)
    # A full flush makes each block stand alone, so one can be repeated without compressing it again.
    first, block = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 1023


SHOP_FAULTS: dict[str, Callable[[], Page]] = {
    "drop": lambda: Page(status=0),
    "drip": lambda: Page(stream=_drip),
    "endless": lambda: Page(stream=_endless),
    "truncate": lambda: Page(stream=_cut_short, headers={"content-length": "5000"}),
    "bomb": lambda: Page(_bomb(), headers={"content-encoding": "gzip"}),
}


def faulty_page(step: Step) -> Page:
    if isinstance(step.fault, int):
        return error_page(step.fault, step.retry_after)
    return SHOP_FAULTS[step.fault]()
