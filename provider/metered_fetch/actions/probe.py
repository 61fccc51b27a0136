"""Tries a live account on one URL, and says whether the vendor behaves as its adapter assumes."""

from __future__ import annotations

import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal
from urllib.parse import urljoin

from metered_fetch.actions.fetch_urls import fetch_urls
from metered_fetch.errors import SetupError
from metered_fetch.job.model import Job
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import host_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.runner import Observer, Runner
from metered_fetch.vendors.account_calls import ask


@dataclass(frozen=True)
class Observation:
    subject: str
    verdict: Literal["ok", "differs", "unknown"]
    detail: str


class _AttemptRecorder(Observer):
    def __init__(self, shown_by: Observer) -> None:
        self.sent: list[Attempt] = []
        self._shown_by = shown_by

    def attempt(self, attempt: Attempt) -> None:
        self.sent += [attempt] * (attempt.sent_at is not None)
        self._shown_by.attempt(attempt)

    def waiting(self, reason: str, seconds: float) -> None:
        self._shown_by.waiting(reason, seconds)


class Probe:
    """Asks for robots.txt, the page, a page beside it that cannot exist and, with keys, the page again."""

    def __init__(self, run: Run, deployment: Deployment, url: str) -> None:
        self._run, self._deployment, self._url = replace(run, job=_without_retries(run.job)), deployment, url
        self.vendor = deployment.vendor(deployment.account(run.job.connection))
        self._fetch = run.job.rules(run.job.host_key(host_of(url))).fetch
        self._price = self.vendor.max_units(region=self._fetch.region, render=self._fetch.render)
        pages = 2 + self.vendor.idempotent
        self.requests = pages + 1
        self.most_units = pages * self._price + self.vendor.max_units(region=self._fetch.region, render=False)

    def send(self, runner: Runner) -> list[Observation]:
        receipts, mark = _AttemptRecorder(runner.observer), uuid.uuid4().hex[:12]
        fetch = partial(
            fetch_urls, self._run, self._deployment, replace(runner, observer=receipts),
            purpose="probe", key_seed=f"probe-{mark}", robots=RobotsCache(self._deployment.user_agent),
        )  # fmt: skip
        used_before = self._units_used()
        page, missing = fetch([self._url, urljoin(self._url, f"metered-fetch-probe-{mark}")])
        if page.envelope is None:
            return [Observation("status", "differs", f"The page was not fetched: {page.why}")]
        again = fetch([self._url])[0] if self.vendor.idempotent else None
        return [
            _status(page, missing),
            self._final_url(page),
            self._region(page),
            self._cost(receipts.sent, used_before, self._units_used()),
            self._replay(page, again),
        ]

    def _units_used(self) -> int | None:
        if call := self.vendor.usage_call():
            with suppress(SetupError, ValueError, LookupError, TypeError):
                return self.vendor.units_used(json.loads(ask(self.vendor, call).body))
        return None

    def _final_url(self, page: FetchResult) -> Observation:
        found, final = partial(Observation, "final URL"), page.attempt.final_url
        if not self.vendor.reports_final_url:
            return found("unknown", f"{self.vendor.name} does not report it.")
        if final is None:
            is_page = (page.attempt.status or 0) < 300
            return found("differs" if is_page else "unknown", "None was reported.")
        if final.partition("?")[0] == page.attempt.url.partition("?")[0]:
            return found("unknown", "It is the URL asked for. To test it, name a URL that redirects.")
        return found("ok", f"The redirect to {final} was reported.")

    def _region(self, page: FetchResult) -> Observation:
        found, asked, used = partial(Observation, "region"), self._fetch.region, page.attempt.region_used
        if not self.vendor.reports_region:
            return found("unknown", f"{self.vendor.name} does not report the region that it used.")
        if used is None:
            return found("differs", "None was reported.")
        if asked and asked.lower() != used.lower():
            return found("differs", f"{asked} was asked for, and {used} was used.")
        return found("ok", f"{used} was used.")

    def _cost(self, sent: list[Attempt], before: int | None, after: int | None) -> Observation:
        found, counted = partial(Observation, "cost"), sum(each.units for each in sent if not each.replayed)
        if (dearest := max(each.units for each in sent)) > self._price:
            return found("differs", f"A request cost {dearest}, where budgets reserve {self._price}.")
        if before is None or after is None:
            if self.vendor.reports_cost:
                return found(
                    "ok", f"Counted {counted} from the replies, within the quote. There is no usage figure."
                )
            return found("unknown", f"Counted {counted}. Compare that with the vendor's dashboard.")
        said = f"Counted {counted}, and the account's usage rose by {after - before}."
        if after - before > counted:
            return found("differs", f"{said} Try again while nothing else uses the account.")
        return (
            found("ok", said) if after - before == counted else found("unknown", f"{said} It may lag behind.")
        )

    def _replay(self, page: FetchResult, again: FetchResult | None) -> Observation:
        found = partial(Observation, "key replay")
        if again is None:
            return found(
                "unknown", f"{self.vendor.name} takes no keys, so every repeat is counted as billed."
            )
        if not again.attempt.replayed:
            return found(
                "differs", "A repeat with the same key was not marked as a replay, and may be billed."
            )
        if again.envelope is None or page.envelope is None or again.envelope.body != page.envelope.body:
            return found("differs", "A repeat with the same key brought another answer.")
        return found("ok", "A repeat with the same key was answered from the vendor's store.")


def _status(page: FetchResult, missing: FetchResult) -> Observation:
    found, first = partial(Observation, "status"), f"The page came with {page.attempt.status}"
    if missing.envelope and missing.envelope.status in (404, 410):
        return found("ok", f"{first}, and a missing one with {missing.envelope.status}.")
    if missing.envelope:
        return found(
            "unknown",
            f"{first}, and a missing one with {missing.envelope.status}. See what the site answers.",
        )
    is_robots = missing.miss is not None and missing.miss.check == Check.ROBOTS
    return found(
        "unknown" if is_robots else "differs", f"{first}, but a missing one had no status: {missing.why}"
    )


def _without_retries(job: Job) -> Job:
    """So that the quote holds."""
    once = {"retry": job.retry.model_copy(update={"attempts": 1})}
    return job.model_copy(
        update={**once, "hosts": {key: own.model_copy(update=once) for key, own in job.hosts.items()}}
    )
