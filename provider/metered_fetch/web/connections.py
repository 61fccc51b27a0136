"""Finds the connections in Airflow's database that no job could use, before a run has to."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial

import sqlalchemy as sa
from airflow.models.connection import Connection
from airflow.utils.session import create_session

from metered_fetch.airflow.connections import account_of, connection_from
from metered_fetch.airflow.provider_info import CONNECTION_TYPE
from metered_fetch.errors import SetupError
from metered_fetch.runs.deployment import DEFAULT_USER_AGENT
from metered_fetch.vendors.registry import make_vendor

log = logging.getLogger(__name__)


def wrong_connections(may_read: Callable[[str], bool]) -> list[str]:
    """Say what is wrong with each. Nothing is sent to a vendor."""
    query = sa.select(Connection).filter_by(conn_type=CONNECTION_TYPE).order_by("conn_id")
    try:
        with create_session() as session:
            problems = {stored.conn_id: _problem(stored) for stored in session.scalars(query)}
    except Exception:
        # Such as under another Fernet key. The jobs can be shown all the same.
        log.exception("Could not check the connections.")
        return []
    return [problem for conn_id, problem in problems.items() if problem and may_read(conn_id)]


def _problem(stored: Connection) -> str | None:
    try:
        account = account_of(connection_from(stored.conn_id, partial(getattr, stored)))
        make_vendor(account, user_agent=DEFAULT_USER_AGENT, trusts=lambda host: False)
    except SetupError as error:
        return str(error)
    return None
