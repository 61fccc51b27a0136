"""Waits until a job's sitemaps change."""

from __future__ import annotations

from typing import Any

from metered_fetch.airflow.sdk import BaseSensorOperator, PokeReturnValue
from metered_fetch.errors import DiscoveryError, StoreUnavailable
from metered_fetch.operators.base import as_task_outcome
from metered_fetch.operators.identity import task_name
from metered_fetch.operators.source import JobLike, JobSource


class SitemapChangedSensor(BaseSensorOperator):
    """Succeeds when the job's URLs or their lastmods differ from what this sensor last saw, and the first time.

    :param job: The path of a job file, a Job, or a mapping. Its `discover` and `extract` filters count.
    :param poke_interval: Seconds between polls. Each one reads every sitemap, and is paid for.
    :param mode: By default the sensor holds no worker between polls.
    """

    def __init__(
        self, *, job: JobLike, poke_interval: float = 900, mode: str = "reschedule", **kwargs: Any
    ) -> None:
        super().__init__(poke_interval=poke_interval, mode=mode, **kwargs)
        self.job = JobSource(job)

    def poke(self, context: Any) -> Any:
        from metered_fetch.actions.watch import Watch
        from metered_fetch.airflow.deployment import current_deployment
        from metered_fetch.traffic.runner import Runner

        name, run_id = task_name(context), context["dag_run"].run_id
        with as_task_outcome(self.log):
            job = self.job.beside(context["dag"].fileloc).load()
            try:
                watch = Watch(job, current_deployment(), name)
                poll = watch.remembered_by(run_id) or watch.look(Runner(task=name))
            except (DiscoveryError, StoreUnavailable) as error:
                self.log.warning("This poll failed, and the next tries again: %s", error)
                return False
            if poll is None:
                return False
            watch.remember(poll, by=run_id)
        return PokeReturnValue(is_done=True, xcom_value={"listed": poll.urls})
