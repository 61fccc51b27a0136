"""Gathers what a run's files say about it, and writes `report.html`."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from metered_fetch.policy.findings import Explanation, Finding
from metered_fetch.policy.run_states import RunState
from metered_fetch.report.charts import Timeline
from metered_fetch.report.rendering import environment
from metered_fetch.report.steps import StepRow, step_rows
from metered_fetch.report.traffic import Traffic
from metered_fetch.store.files.documents import Discovery, Plan, StepCount, Summary
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.tables import Result, read_dead_letters

REPORT_FILE = "report.html"
DEAD_LETTERS_SHOWN = 25


class FunnelBar(NamedTuple):
    """One bar of the funnel."""

    name: str
    urls: int
    lost: dict[str, int]
    """What fell away on the way to it, by reason."""


@dataclass
class RunReport:
    summary: Summary
    plan: Plan | None
    traffic: Traffic
    timeline: Timeline | None
    dead_letters: list[Result]
    published_earlier: bool
    """Records from an earlier pass over this run are still in place."""
    steps: list[StepCount]

    @classmethod
    def of(cls, files: RunFiles, summary: Summary) -> RunReport:
        traffic, found = Traffic.of(files.log), Discovery.load(files)
        return cls(
            summary,
            Plan.load(files),
            traffic,
            Timeline(traffic) if traffic.buckets else None,
            list(islice(read_dead_letters(files), min(summary.dead_letters, DEAD_LETTERS_SHOWN))),
            published_earlier=summary.state is not RunState.PUBLISHED and files.is_published,
            steps=found.steps if found else [],
        )

    @property
    def explanation(self) -> Explanation:
        return self.summary.explanation or Explanation(self.summary.reason or "")

    def step_rows(self) -> list[StepRow]:
        return step_rows(self.steps, self.summary)

    @property
    def is_judged(self) -> bool:
        """Verify has counted the good pages."""
        return self.summary.profile is not None

    @property
    def funnel(self) -> list[FunnelBar]:
        summary = self.summary
        left_out = self.plan.left_out if self.plan else summary.unpublished
        failed = {why: count - left_out.get(why, 0) for why, count in summary.unpublished.items()}
        steps = [
            FunnelBar("Discovered", summary.discovered, {}),
            FunnelBar("Planned", summary.planned, left_out),
        ]
        if self.is_judged:
            steps.append(
                FunnelBar("Good", summary.good, {why: count for why, count in failed.items() if count})
            )
        return [
            *steps,
            FunnelBar("Published", summary.good if summary.state is RunState.PUBLISHED else 0, {}),
        ]

    @property
    def checks(self) -> list[tuple[str, Finding]]:
        """Return each finding once, with what came of it."""
        summary = self.summary
        failed = summary.failed_checks if summary.state is not RunState.PUBLISHED else []
        return [
            *(("failed", each) for each in failed),
            *(("tolerated", each) for each in summary.page_failures if each not in failed),
            *(("left empty", each) for each in summary.field_problems),
            *(("accepted", each) for each in summary.accepted),
        ]

    def html(self) -> str:
        return environment().get_template("report.html").render(report=self)


def write_report(files: RunFiles, summary: Summary) -> None:
    files.folder.write_text(REPORT_FILE, RunReport.of(files, summary).html())
