"""A run's stored steps as parse sees them: each planned row's pages, and the values that were handed on to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.step_checks import kept_columns
from metered_fetch.parsing.lists import ListPage, ListReader
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.paging import Chain
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.urls import host_of
from metered_fetch.runs.run import Run
from metered_fetch.steps.fetcher_setup import offline_list_fetcher
from metered_fetch.steps.intermediate_steps import IntermediateSteps, steps_digest
from metered_fetch.steps.list_fetcher import MISSING
from metered_fetch.steps.list_judge import judge_of, list_rules, unanswered
from metered_fetch.steps.replies import Replies
from metered_fetch.steps.rows import RowTable
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.documents import Discovery, Plan
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Runner


class StoredSteps:
    def __init__(self, run: Run, found: Discovery, replies: Replies, table: RowTable, scope: Scope) -> None:
        job, steps = run.job, run.job.discover.steps
        self.replies, self._job, self._table = replies, job, table
        self._list_rules = list_rules(job)
        self._columns = [name for _, name, _ in kept_columns(job, found.step_files)]
        regions = {key: each.region for key, each in Plan.require(run.files).options.items()}
        self._judge = judge_of(job, len(steps) - 1, scope, regions) if steps and steps[-1].paginate else None

    def handed_on(self, url: str) -> list[tuple[object, ...]]:
        """Return the distinct values of the rows that led to a request."""
        if not self._columns:
            return [()]
        kept = (tuple(map(row.values.get, self._columns)) for row in self._table.rows_of(url))
        return list({repr(values): values for values in kept}.values()) or [(None,) * len(self._columns)]

    def pages(self, joined: Attempt, chain: Chain) -> Iterator[FetchResult]:
        """Yield the replies whose records count, judging the list by the job as it now is."""
        has_same_rules = joined.body_rules == self._list_rules
        if self._judge and joined.parts_counted is not None and has_same_rules:
            # It was found whole by the same settings as it was fetched.
            for part in (joined.parts or [])[: joined.parts_counted]:
                chain.pages += 1
                yield self.reply(part)
            return
        for part in joined.parts or ():
            reply = self.reply(part)
            if self._judge:
                if (page := self._judge.hear(chain, reply)) and page.leaf.size != 0:
                    yield reply
            elif reply.envelope:
                chain.is_over = True
                yield reply
            else:
                chain.hear_failure(unanswered(reply), None)
            if chain.is_over:
                # Fetching has had the step's other lists to compare a first page with.
                if not chain.miss and joined.check == Check.CUT_SHORT and has_same_rules:
                    chain.miss = Miss(Check.CUT_SHORT, *joined.miss or ("a whole list", str(joined.detail)))
                return
        # No request could be made of the row, or the job now wants more pages than it did.
        could_not_ask = joined.check and joined.detail and not joined.parts
        chain.hear_failure(
            Miss(str(joined.check), "a request", str(joined.detail)) if could_not_ask else MISSING, None
        )

    def reply(self, attempt_id: str) -> FetchResult:
        try:
            return self.replies.settled(self.replies.by_id(attempt_id))
        except FileNotFoundError:
            raise MeteredFetchError(
                "The run cannot be parsed again, as its pages have been deleted (see keep_pages). "
                "Its published records are untouched."
            ) from None

    def read_empty(self, page: Envelope) -> ListPage:
        """Tell an error from a reply that truly has no items."""
        return self._empty_readers[self._job.host_key(host_of(page.url))].read(page, None)

    @cached_property
    def _empty_readers(self) -> dict[str | None, ListReader]:
        return {
            key: ListReader(rules.items, {}, None, rules.expect)
            for key, rules in self._job.all_rules().items()
        }


@contextmanager
def stored_steps(run: Run, found: Discovery, runner: Runner) -> Iterator[StoredSteps]:
    scope, folder = Scope(found.named_hosts, run.job.extract.allow_hosts), run.files.folder
    with closing(Replies(run.files.log, since_round=found.since_round)) as replies:
        if run.job.discover.steps and steps_digest(run.job) != found.steps_settings:
            fetcher = offline_list_fetcher(run, replies, scope)
            table = IntermediateSteps(run.job, fetcher, scope, runner, folder).walk()
        else:
            table = RowTable(run.job)
        with closing(table):
            if any(kept_columns(run.job, found.step_files)):
                table.load(folder)
            yield StoredSteps(run, found, replies, table, scope)
