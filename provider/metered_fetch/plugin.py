"""The Airflow plugin. It has an entry point, as Airflow by default ignores those in a provider's info."""

from __future__ import annotations

import logging
import sys
from functools import cache
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy

from metered_fetch import web
from metered_fetch.airflow.version_compat import is_backfill_command

log = logging.getLogger(__name__)


class PoolListener:
    """Creates the default pool wherever tasks are scheduled. On Airflow 3 a task cannot."""

    @hookimpl
    def on_starting(self, component: object) -> None:
        # The component does not know yet what kind of job it is.
        if sys.argv[1:2] == ["scheduler"] or is_backfill_command():
            _create_default_pool()


@cache  # Tasks forked from a scheduler inherit its arguments, and with them this answer.
def _create_default_pool() -> None:
    from metered_fetch.airflow.pools import create_default_pool
    from metered_fetch.errors import SetupError

    try:
        create_default_pool()
    except SetupError as error:
        log.error("The default pool of metered-fetch was not created: %s", error)


class LiveFirst(PriorityWeightStrategy):
    """The task's own weight, and one less in a backfill. Among equals Airflow starts the oldest date first."""

    def get_weight(self, ti: Any) -> int:
        return int(ti.task.priority_weight) - int((ti.run_id or "").startswith(("backfill__", "fill__")))


class MeteredFetchPlugin(AirflowPlugin):
    name = "metered_fetch"
    priority_weight_strategies = [LiveFirst]  # noqa: RUF012
    listeners = [PoolListener()]  # noqa: RUF012
    vars().update(web.plugin_attributes())
