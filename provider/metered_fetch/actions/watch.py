"""Notices when what a job's sources list has changed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from metered_fetch.actions.plan import preview
from metered_fetch.job.model import Job
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import digest, now
from metered_fetch.stages.discover.stage import nothing_found
from metered_fetch.traffic.runner import Runner


@dataclass(frozen=True)
class Poll:
    digest: str
    """Of the URLs and their lastmods, in whatever order."""
    urls: int


class Watch:
    """What one watcher last saw of a job's sources. It is kept with the job's history, so it survives restarts."""

    def __init__(self, job: Job, deployment: Deployment, watcher: str) -> None:
        # Selection depends on earlier runs, so a run would look like a change.
        self._job = job.extracting(select="all", tiers=[], limit=None).model_copy(update={"schedule": None})
        self._deployment = deployment
        self._folder, self._name = deployment.writable_files(job).history, f"watch-{digest(watcher)}.json"

    def look(self, runner: Runner) -> Poll | None:
        """Poll once, paced and counted. Return what is listed, if that is not what was last remembered."""
        seen = preview(self._deployment.run(self._job, now()), self._deployment, runner, "poll")
        if not seen.found.entries:
            raise nothing_found(seen.found)
        total = count = 0
        for row in seen.urls():
            total += int.from_bytes(hashlib.sha256(f"{row.url} {row.lastmod}".encode()).digest(), "big")
            count += 1
        poll = Poll(digest(str(total)), count)
        return None if poll.digest == (self._folder.read_json(self._name) or {}).get("digest") else poll

    def remember(self, poll: Poll, by: str | None = None) -> None:
        self._folder.write_json(self._name, {"digest": poll.digest, "urls": poll.urls, "by": by})

    def remembered_by(self, by: str) -> Poll | None:
        """Return the last poll if it was this occasion's, which must not miss it when tried again."""
        last = self._folder.read_json(self._name)
        return Poll(last["digest"], last["urls"]) if last and last["by"] == by else None
