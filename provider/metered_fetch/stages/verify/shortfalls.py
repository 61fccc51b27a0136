"""Counts a run's pages, and judges whether too many have failed or are gone."""

from __future__ import annotations

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.model import Job
from metered_fetch.policy.checks import tolerated_failures, tolerated_gone
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.pages import A_FEW, GONE
from metered_fetch.policy.reasons import Check
from metered_fetch.store.files.documents import Plan
from metered_fetch.store.files.folder import to_rows


class Count:
    def __init__(self, job: Job, plan: Plan) -> None:
        self.good = self.records = 0
        self.unpublished = Counter(plan.left_out)
        self._job, self._plan = job, plan
        self._fresh: Counter[str] = Counter()
        self._repeats: Counter[str] = Counter()
        self._newly_gone = 0

    def add(self, pages: pa.Table) -> None:
        is_good = pc.is_null(pages["check"])
        self.good += pages["check"].null_count
        self.records += pc.sum(pages["records"].filter(is_good), min_count=0).as_py()
        failures = pages.select(["check", "failed_before", "was_state"]).filter(pc.invert(is_good))
        for check, failed_before, state in to_rows(failures):
            self.unpublished[check] += 1
            self._newly_gone += check == Check.GONE and state != GONE
            if check != Check.ROBOTS:
                (self._repeats if failed_before and check != Check.NOT_FETCHED else self._fresh)[check] += 1

    def shortfalls(self) -> list[Finding]:
        expect, plan, good, fresh = self._job.expect, self._plan, self.good, self._fresh
        failed = fresh.total() - fresh[Check.GONE]
        # Pages that fail again must not sink every quiet run, so long as the site as a whole can spare them.
        if (again := self._repeats.total() - self._repeats[Check.GONE]) > max(
            tolerated_failures(expect, plan.eligible), 2
        ):
            failed += again
        findings = []
        if waiting := fresh[Check.NOT_FETCHED]:
            findings.append(
                Finding(Check.FETCH, "a finished fetch stage", f"{waiting:,} URLs still to fetch")
            )
        elif failed > tolerated_failures(expect, good + failed):
            actual = f"{good:,} of {good + failed:,} ({good / (good + failed):.1%})"
            findings.append(
                Finding(Check.MIN_SUCCESS, f"{expect.min_success * 100:g}% of pages to be good", actual)
            )
        if share := self._too_many_gone(failed):
            findings.append(
                Finding(Check.MAX_GONE, f"at most {expect.max_gone * 100:g}% of pages to be gone", share)
            )
        if plan.planned and plan.coverage == "full" and not (good or findings):
            findings.append(Finding(Check.MIN_SUCCESS, "at least one good page", "none"))
        return findings

    def _too_many_gone(self, failed: int) -> str | None:
        expect, plan, gone = self._job.expect, self._plan, self._fresh[Check.GONE]
        # In an incremental run, the pages that it had no need to fetch are the success beside which some may be gone.
        successes, asked = self.good or plan.eligible - plan.planned, self.good + failed + gone
        of_site, of_run = (tolerated_gone(expect, urls, successes) for urls in (plan.eligible, asked))
        if self._job.extract.is_incremental and plan.is_baseline:
            # What is deleted is also what has changed, so a few may be all of a quiet run.
            of_run = max(of_run, min(of_site, 2 * A_FEW - 1))
        if gone > of_run:
            return f"{gone:,} of {asked:,}"
        # Asking again, or a few at a time, does not make it any fewer.
        in_all = gone + self._repeats[Check.GONE] + plan.still_gone
        return f"{in_all:,} of {plan.eligible:,}" if self._newly_gone and in_all > of_site else None
