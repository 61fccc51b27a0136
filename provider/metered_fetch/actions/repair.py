"""Proposes selectors for what a refused run lost, from its stored pages. Sends no request."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from metered_fetch.actions.repair_pages import HostPages, PageSampler
from metered_fetch.errors import MeteredFetchError, Refusal
from metered_fetch.job.edit import replace_selectors
from metered_fetch.job.model import Job
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.worker import GaveUp, Worker
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.reasons import Check, Remedy, field_check
from metered_fetch.policy.urls import host_of
from metered_fetch.repair.deadline import Deadline, OutOfTime
from metered_fetch.repair.examples import Option, options_for
from metered_fetch.repair.proposal import Proposal
from metered_fetch.repair.search import Search
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Document, Summary
from metered_fetch.store.files.layout import JobFiles, moment_of

log = logging.getLogger(__name__)
T = TypeVar("T")

SECONDS = 24.0
SECONDS_IN_A_RUN = 15.0
_SAMPLING_SHARE = 0.4
_SIGNS_OF_REDESIGN = (Check.BLANK, Check.ITEMS, Check.RECORD_COUNT)


@dataclass
class Repair:
    pages: int = 0
    """How many were compared with their last records."""
    proposals: list[Proposal] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """What is wrong that no selector mends."""

    @property
    def proven(self) -> list[Proposal]:
        return [each for each in self.proposals if each.settings]


class SavedRepair(Document):
    """What the search found when the run was last refused, for the dashboard."""

    name, made_by = "repair", "verify"

    repair: Repair


def refused_run(job: Job, files: JobFiles) -> Run:
    """Return the latest run that failed with pages in hand, unless a later one was published."""
    for stamp in reversed(files.run_stamps()):
        run = Run(job, moment_of(stamp), files)
        summary = Summary.load(run.files)
        if summary and summary.state.is_refused(summary.reason) and run.is_frozen:
            return run
        if run.files.is_published:
            break
    raise MeteredFetchError(
        f"{job.id} has no refused run since it was last published. Name a run with --date."
    )


def propose(run: Run, checks: Collection[str], seconds: float = SECONDS) -> Repair:
    """`checks` are those that the run failed."""
    deadline = Deadline(seconds)
    try:
        hosts = PageSampler(run, Deadline(seconds * _SAMPLING_SHARE)).sample()
    except FileNotFoundError:
        raise MeteredFetchError(f"The pages of run {run.stamp} have been deleted (see keep_pages).") from None
    repair = Repair(sum(len(each.samples) for each in hosts.values()))
    for key, pages in hosts.items():
        rules = run.job.rules(key)
        suspects = [name for name in rules.fields if field_check(name) in checks]
        search = Search(rules.fields, rules.items, pages.samples, pages.earlier, suspects)
        try:
            proposals = _apart(search.run, deadline) if pages.samples else []
        except GaveUp as error:
            proposals = []
            repair.obstacles.append(f"The pages could not be searched: {error}.")
        for proposal in proposals:
            proposal.host = key
        repair.proposals += proposals
        repair.obstacles += _obstacles(pages, proposals, len(rules.fields), f" of {key}" if key else "")
    if not (repair.pages or repair.obstacles):
        repair.obstacles.append(
            "None of the run's stored pages has a record from an earlier run to compare with. To find a selector "
            f"from a value that you can see: metered-fetch try {run.job_option} URL --example FIELD=VALUE"
        )
    return repair


def apply(job: Job, repair: Repair) -> None:
    replace_selectors(job, {each.key_path: each.settings or {} for each in repair.proven})


def offer_repair(refusal: Refusal, run: Run) -> None:
    """Add the proposals to a refusal that a redesign could explain. Whatever the search does, the refusal stands."""
    try:
        SavedRepair.discard(run.files)
        checks = {str(finding.check) for finding in refusal.findings}
        fields = (name for rules in run.job.all_rules().values() for name in rules.fields)
        if not checks.isdisjoint([*_SIGNS_OF_REDESIGN, *map(field_check, fields)]):
            _add_proposals(refusal, run, propose(run, checks, SECONDS_IN_A_RUN))
    except Exception:
        log.exception("Could not look for a repair. The run itself is not affected.")


def from_examples(
    job: Job, pages: Sequence[Envelope], examples: Mapping[str, str]
) -> dict[str, list[Option]]:
    """Return the selectors that give each field's example on one of the pages."""
    rules = job.rules(job.host_key(host_of(pages[0].url)))

    def search(deadline: Deadline) -> dict[str, list[Option]] | str:
        found = {}
        for name, text in examples.items():
            try:
                found[name] = options_for(name, text, rules.fields.get(name), rules.items, pages, deadline)
            except BadValue as error:
                return f"The example for {name}, {text!r}, {error}."
            except OutOfTime:
                return f"The search for {name} ran out of time. Try fewer pages."
        return found

    try:
        result = _apart(search, Deadline(SECONDS))
    except GaveUp as error:
        result = f"The pages could not be searched: {error}."
    if isinstance(result, str):
        raise MeteredFetchError(result)
    return result


def _apart(search: Callable[[Deadline], T], deadline: Deadline) -> T:
    """Search in a child process, which a page can hang or crash without harm. Raises GaveUp."""
    return Worker[T]().call(lambda _: search(deadline), Envelope("", 0))


def _add_proposals(refusal: Refusal, run: Run, repair: Repair) -> None:
    SavedRepair(repair=repair).save(run.files)
    if repair.proven:
        refusal.proposals = [f"Proposed for {each}." for each in repair.proven]
        refusal.remedies.append(Remedy.REPAIR)
        refusal.args = ("\n".join([str(refusal), *refusal.proposals, Remedy.REPAIR.advice(run.date_option)]),)


def _obstacles(pages: HostPages, proposals: Sequence[Proposal], fields: int, of_host: str) -> Iterator[str]:
    if pages.failures.total() > len(pages.samples) or (pages.failures and not proposals):
        yield (
            f"Pages{of_host} are not the pages wanted ({_counts(pages.failures)}). "
            "No selector fixes a block page or an error; replay the run once the site answers."
        )
    elif len(proposals) >= max(fields, 2) and not any(each.settings for each in proposals):
        yield f"No field can be found on the pages{of_host}. They may be a block page; see one with `trace --save`."
    if pages.unmet.total() * 2 > len(pages.samples):
        yield f"Pages{of_host} also fail `expect` ({_counts(pages.unmet)}), which has to be corrected by hand."


def _counts(checks: Counter[str]) -> str:
    return ", ".join(f"{check}: {count:,}" for check, count in checks.most_common())
