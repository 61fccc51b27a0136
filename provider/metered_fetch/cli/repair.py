"""`repair`: proposes selectors for what a refused run lost. Also what `try --example` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from metered_fetch.actions.repair import Repair, apply, propose, refused_run
from metered_fetch.cli.console import Console, counted
from metered_fetch.cli.lookup import deployed, existing_run, open_job
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.edit import flow
from metered_fetch.policy.run_states import Stage
from metered_fetch.repair.examples import Option
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import check_job


def repair_job(console: Console, name: str, date: str | None, *, applies: bool) -> None:
    job = open_job(name)
    check_job(job, None)
    with deployed() as deployment:
        run = existing_run(job, deployment, date)[0] if date else refused_run(job, deployment.files(job))
        summary = run.require_summary()
        repair = propose(run, [str(finding.check) for finding in summary.failed_checks])
    data = {"job": job.id, "run": run.stamp, **asdict(repair), "applied": False}
    lines = list(_lines(run, repair))
    try:
        if applies and repair.proven:
            apply(job, repair)
            data["applied"] = True
            cost = (
                "paying only for the pages not yet fetched" if summary.stage is Stage.FETCH else "at no cost"
            )
            lines += [
                f"Changed {job.path}.",
                f"To publish the run, {cost}: metered-fetch run {run.date_option}",
            ]
        elif repair.proven:
            lines.append(
                f"Nothing was changed. To edit the job: metered-fetch repair {run.date_option} --apply"
            )
    finally:
        console.report(data, lines)
    unproven = [each.field or "items" for each in repair.proposals if not each.settings]
    if unproven or repair.obstacles:
        raise MeteredFetchError(
            f"No selector is proposed for {', '.join(unproven)}."
            if unproven
            else "Selectors alone do not fix this run."
        )


def _lines(run: Run, repair: Repair) -> Iterator[str]:
    yield f"Run {run.stamp} of {run.job.id}: compared {counted(repair.pages, 'stored page')} with their last records."
    yield ""
    for proposal in repair.proposals:
        yield f"{proposal}{'.' * bool(proposal.settings)}"
        if seen := proposal.evidence:
            if seen.held_out:
                yield f"  Confirmed on {seen.held_out_same:,} of the {seen.held_out:,} that it was not chosen on."
            yield from (f"  {each.url}: was {each.was}, now {each.now}" for each in seen.differences)
            yield f"  {proposal.note}"
            yield f"  {'.'.join(proposal.key_path)}: {flow(proposal.settings)}"
        yield ""
    yield from repair.obstacles
    if not (repair.proposals or repair.obstacles):
        yield "The current job finds what these pages had, so there is nothing to repair."


def typed_examples(texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for name, mark, value in pairs:
        if not (name.strip() and value.strip()):
            raise MeteredFetchError(
                f"--example takes a field and its value, like price=19.99, not {name + mark + value!r}."
            )
    return {name.strip(): value.strip() for name, _, value in pairs}


def example_lines(found: Mapping[str, list[Option]], examples: Mapping[str, str]) -> Iterator[str]:
    for name, options in found.items():
        if not options:
            yield f"No stable selector gives {examples[name]!r} for {name}. Copy the value as the page shows it."
        for number, option in enumerate(options):
            if number < 2:
                yield "Or:" if number else f"For {examples[name]!r}, put under `fields`:"
            others = f"  # elsewhere: {'; '.join(option.elsewhere)}" if option.elsewhere else ""
            yield f"  {flow(name)}: {flow(option.settings)}{others}"
        yield ""
