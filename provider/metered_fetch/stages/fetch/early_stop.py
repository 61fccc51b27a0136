"""Stops a lane whose first pages nearly all fail, before the rest are paid for."""

from __future__ import annotations

from metered_fetch.errors import FetchStopped
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.checks import (
    EARLY_STOP_SAMPLE,
    RUN_CHECKS_FROM,
    FailureSample,
    Miss,
    Sampled,
    check_page,
    landing,
)
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.findings import Findings, refusal_text
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.policy.urls import host_of
from metered_fetch.runs.run import Run
from metered_fetch.store.files.attempts import Attempt, PageStore
from metered_fetch.traffic.work import SessionConfig


class EarlyStop:
    def __init__(self, run: Run, config: SessionConfig, earlier: list[Attempt]) -> None:
        """`earlier` are the pages that other tasks have settled since fetching last stopped."""
        self._run, self._config, self._reader = run, config, PageReader(run.job)
        self._watch = FailureSample(
            run.job.expect, max(EARLY_STOP_SAMPLE // run.job.fetch.workers, RUN_CHECKS_FROM)
        )
        self._accepted = {check for check in (Check.FINAL_URL, Check.IDENTICAL_BODIES) if run.accepts(check)}
        self._has_passed = len(earlier) >= self._watch.sample
        pages = PageStore(run.files.log)
        for row in () if self._has_passed else earlier:
            self.hear(row, pages.envelope(row) if row.status else None)

    def hear(self, row: Attempt, page: Envelope | None) -> FetchStopped | None:
        # A URL given up without a request of its own says nothing about the pages still to come.
        untried = row.sent_at is None and row.check not in (Check.ATTEMPTS, Check.ROBOTS_ON_REDIRECT)
        if self._has_passed or self._watch.is_decided or untried:
            return None
        if not (failures := self._watch.add(self._sampled(row, page))):
            return None
        findings = Findings(failures).sorted()
        cause = f"Fetching stopped, as {len(failures)} of the first {self._watch.sample} pages failed"
        remedies = Remedy.CORRECT_JOB, Remedy.REPLAY
        return FetchStopped(refusal_text(cause, findings, remedies, self._run.date_option), findings)

    def _sampled(self, row: Attempt, page: Envelope | None) -> Sampled:
        """Judge a page as parse will, by the job as it now is."""
        if page is None:
            return Sampled(row.url, Miss(row.check or Check.REFUSED, "a page", row.detail or "none"))
        host = host_of(row.url)
        profile = self._config.profile(host)
        expect, owns = profile.rules.expect, self._config.scope.owns
        miss = check_page(page, expect, region=profile.region, owns=owns, passed=row.body_rules)
        if miss is None and (failure := self._reader.read(page, self._run.job.host_key(host)).failure):
            miss = Miss(*failure)
        return Sampled(
            row.url,
            miss,
            None if Check.FINAL_URL in self._accepted else landing(row.url, row.final_url),
            None if Check.IDENTICAL_BODIES in self._accepted else fingerprint(page.body),
        )
