"""Airflow's pools, of which a task takes one slot per request that it keeps in flight."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from metered_fetch.airflow.settings import pool_size, using_airflow
from metered_fetch.errors import SetupError
from metered_fetch.job.model import Job
from metered_fetch.job.sections import DEFAULT_POOL

_UNLIMITED = -1


@dataclass(frozen=True)
class PoolStatus:
    name: str
    slots: int | None
    """None if Airflow has no such pool; -1 if it is unlimited."""
    needed: int
    """The most slots that one task takes."""
    jobs: list[str]
    created: bool
    problem: str | None
    """Why some of its jobs would never run, with the way out."""


def default_pool_problem(job: Job) -> str | None:
    """Say why the job could never get its slots from a default pool of `pool_size`. Asks no database."""
    needed = job.fetch.lane_concurrency
    if job.fetch.pool != DEFAULT_POOL or needed <= pool_size():
        return None
    return (
        f"a task takes {needed} slots and the pool {DEFAULT_POOL!r} has {pool_size()}, so it would never start. "
        "Lower fetch.concurrency, name another fetch.pool, or raise both the pool and [metered_fetch] pool_size"
    )


def review_pools(jobs: Iterable[Job], apply: bool = False) -> list[PoolStatus]:
    """Compare the pools that the jobs name with Airflow's. `apply` creates the missing ones, and resizes none."""
    by_pool: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        by_pool[job.fetch.pool].append(job)
    statuses = []
    with _pool_model() as model:
        for name, users in sorted(by_pool.items()):
            size = pool_size() if name == DEFAULT_POOL else max(job.fetch.concurrency for job in users)
            created = apply and _create(model, name, size)
            slots = int(pool.slots) if (pool := model.get_pool(name)) else None
            needed = max(job.fetch.lane_concurrency for job in users)
            ids = sorted(job.id for job in users)
            statuses.append(PoolStatus(name, slots, needed, ids, created, _problem(name, slots, users)))
    return statuses


def create_default_pool() -> bool:
    with _pool_model() as model:
        return _create(model, DEFAULT_POOL, pool_size())


def _problem(name: str, slots: int | None, jobs: list[Job]) -> str | None:
    if slots is None and name != DEFAULT_POOL:
        return f"There is no pool {name!r}, so its jobs would wait forever. `metered-fetch pools --apply` creates it."
    size = pool_size() if slots is None else slots  # The scheduler creates the default pool when it starts.
    stuck = {job.id: job.fetch.lane_concurrency for job in jobs if job.fetch.lane_concurrency > size}
    if size == _UNLIMITED or not stuck:
        return None
    needed = max(stuck.values())
    return (
        f"Pool {name!r} has {size} slots and one task takes up to {needed}, so {', '.join(stuck)} would never start. "
        f"Lower fetch.concurrency, or run `airflow pools set {name} {needed} ''`."
    )


def _create(model: Any, name: str, slots: int) -> bool:
    from airflow.utils.session import create_session
    from sqlalchemy.exc import IntegrityError

    if model.get_pool(name) is not None:
        return False
    description = "One slot for each request that metered-fetch keeps in flight."
    try:
        with create_session() as session:
            session.add(model(pool=name, slots=slots, description=description, include_deferred=False))
    except IntegrityError:
        return False  # Another scheduler was quicker.
    return True


@contextmanager
def _pool_model() -> Iterator[Any]:
    with using_airflow():
        from airflow.models.pool import Pool
        from sqlalchemy.exc import DBAPIError

        try:
            yield Pool
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise SetupError(
                f"Airflow's database, which holds the pools, cannot be read ({cause}). Run this where Airflow "
                "is configured, after `airflow db migrate`."
            ) from None
