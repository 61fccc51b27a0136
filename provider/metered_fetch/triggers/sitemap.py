"""A trigger for an asset watcher, which needs Airflow 3."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asgiref.sync import sync_to_async

from metered_fetch.airflow.sdk import AirflowOptionalProviderFeatureException
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.loader import load_job

if not AIRFLOW_V_3_0_PLUS:
    raise AirflowOptionalProviderFeatureException("Asset watchers need Airflow 3. Use SitemapChangedSensor.")

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

if TYPE_CHECKING:
    from metered_fetch.actions.watch import Poll, Watch
    from metered_fetch.traffic.runner import Runner


class SitemapChangedTrigger(BaseEventTrigger):
    """Fires whenever the job's URLs or their lastmods differ from what it last saw, and the first time.

    :param job: The path of a job file, which the triggerer must have too. A relative one counts from the calling file.
    :param poll_interval: Seconds between polls. Each one reads every sitemap, and is paid for.
    :param name: Tells apart two watchers of one job.
    """

    def __init__(
        self, job: str | os.PathLike[str], poll_interval: float = 900, name: str = "watcher"
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.job = str(Path(sys._getframe(1).f_code.co_filename).parent / job)
        self.poll_interval = poll_interval
        self.name = name

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"job": self.job, "poll_interval": self.poll_interval, "name": self.name}
        return f"{type(self).__module__}.{type(self).__qualname__}", arguments

    async def run(self) -> AsyncIterator[Any]:
        self._runner: Runner | None = None
        try:
            while True:
                try:
                    watch, poll = await sync_to_async(self._poll, thread_sensitive=False)()
                    if poll is not None:
                        payload = {"listed": poll.urls, "digest": poll.digest}
                        yield TriggerEvent(payload)  # type: ignore[no-untyped-call]
                        # Only afterwards, so that a crash in between repeats the event instead of losing it.
                        await sync_to_async(watch.remember, thread_sensitive=False)(poll)
                except MeteredFetchError as error:
                    # Airflow would restart a failed trigger at once, which is a poll without a pause.
                    self.log.error("This poll failed, and the next tries again: %s", error)
                await asyncio.sleep(self.poll_interval)
        finally:
            if self._runner is not None:
                self._runner.stop.set()

    def _poll(self) -> tuple[Watch, Poll | None]:
        # On a thread, imports included, since every trigger shares the triggerer's loop.
        from metered_fetch.actions.watch import Watch
        from metered_fetch.airflow.deployment import current_deployment
        from metered_fetch.traffic.runner import Runner

        self._runner, deployment = Runner(task=self.name), current_deployment()
        try:
            watch = Watch(load_job(self.job), deployment, self.name)
            return watch, watch.look(self._runner)
        finally:
            deployment.database.close()
