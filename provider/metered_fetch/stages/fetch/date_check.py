"""Makes sure that a site heeds the date in `params` before a past run relies on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc

from metered_fetch.errors import FetchStopped
from metered_fetch.parsing.page import visible_text
from metered_fetch.parsing.reader import PageReader
from metered_fetch.parsing.worker import GaveUp, Worker
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.findings import Finding, refusal_of
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.policy.urls import host_of, with_params
from metered_fetch.runs.run import Run, digest, now
from metered_fetch.runs.session_config import request_options
from metered_fetch.store.files.attempts import PageStore
from metered_fetch.store.files.documents import Plan
from metered_fetch.traffic.queued_request import CONTROL, QueuedRequest
from metered_fetch.traffic.session import Session


class DateCheck:
    """Asks for a few pages under today's date too. The first that differs settles it for the job."""

    SAMPLE = 3

    def __init__(self, run: Run, plan: Plan, session: Session) -> None:
        self._run, self._plan, self._session = run, plan, session
        settings = digest(run.job.discover, [rules.fetch.params for rules in run.job.all_rules().values()])
        self._memo = f"date-honoured-{settings}.json"

    @property
    def is_needed(self) -> bool:
        if not (self._plan.coverage == "dated" and self._plan.dated_params):
            return False
        return not (self._run.job_files.history.exists(self._memo) or self._run.accepts(Check.DATE_IGNORED))

    def require_honoured(self, sample: Sequence[QueuedRequest]) -> None:
        run = self._run
        self._session.journal.flush()
        today = request_options(run.job, replace(run, logical_date=now()).variables)
        wanted = pc.field("position").isin([queued.position for queued in sample] or [-2])
        pages, same = PageStore(run.files.log), []
        for row in run.files.log.rows(wanted & pc.field("settled") & pc.field("check").is_null()):
            key = run.job.host_key(host_of(row.url)) or ""
            if today[key].params == self._plan.options.get(key, self._plan.options[""]).params:
                continue
            control = QueuedRequest(with_params(row.url, today[key].params), purpose=CONTROL, url_count=0)
            if (answer := self._session.documents([control])[0].envelope) is None:
                continue
            if self._differs(pages.envelope(row), answer, key):
                run.job_files.history.write_json(self._memo, {"shown_by": row.url, "run": run.stamp})
                return
            same.append(row.url)
        if same:
            finding = Finding(
                Check.DATE_IGNORED,
                "another page for another date",
                "the same page as for today",
                len(same),
                same,
            )
            cause = "The site seems to ignore the date in fetch.params"
            remedies = Remedy.DROP_DATE, Remedy.ACCEPT_UNCHANGED
            raise refusal_of(FetchStopped, cause, [finding], remedies, run.date_option)

    def _differs(self, past: Envelope, today: Envelope, key: str) -> bool:
        """Compare what the pages say. Their markup differs anyway, by tokens and the like."""
        worker: Worker[str] = Worker()
        try:
            past_text, today_text = worker.call(visible_text, past), worker.call(visible_text, today)
        except GaveUp:
            past_text, today_text = past.text, today.text
        if past.status != today.status or not self._run.job.rules(key or None).fields:
            return (past.status, past_text) != (today.status, today_text)
        dates = self._plan.options.get(key, self._plan.options[""]).params.values()
        shows_its_date = any(value in past_text and value not in today_text for value in dates)
        reader = PageReader(self._run.job)
        return shows_its_date or reader.read(past, key or None).rows != reader.read(today, key or None).rows
