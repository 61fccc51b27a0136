"""What a job's steps need that only `check` and a run can see: their files' columns, and a vendor that can send them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from metered_fetch.job.coherence import contradictions_with_files
from metered_fetch.job.loader import errors_at
from metered_fetch.job.model import Job
from metered_fetch.job.source import KeyPath
from metered_fetch.job.step_checks import FileColumns
from metered_fetch.job.step_roles import roles_of
from metered_fetch.job.steps import Step
from metered_fetch.job.templates import row_names_in
from metered_fetch.policy.headers import is_stored
from metered_fetch.sources.value_file import ValueFile
from metered_fetch.vendors.base import Vendor


def check_steps(job: Job, vendor: Vendor, *, in_discovery: bool = False) -> None:
    """Refuse the steps that this vendor would be asked to send, and cannot."""
    if problems := list(_vendor_problems(job, vendor, in_discovery)):
        raise errors_at(job, problems)


def check_step_files(job: Job) -> None:
    """Check the steps' names against the headers of their files, where those are on this disk."""
    problems: list[tuple[KeyPath, str]] = []
    headers: dict[int, list[str]] = {}
    files = {index: step.file for index, step in enumerate(job.discover.steps) if step.file}
    for index, name in files.items():
        if "://" in name:
            continue  # It is read, and its names are checked, when a run starts.
        try:
            with ((job.path.parent if job.path else Path()) / Path(name).expanduser()).open("rb") as stream:
                headers[index] = ValueFile(stream, name).names
        except OSError as error:
            why = f"cannot read {name} ({error.strerror}); a relative path counts from the job file's folder"
            problems.append((("discover", "steps", index, "for_each", "file"), why))
    if problems:
        raise errors_at(job, problems)
    if files and len(headers) == len(files):
        check_file_columns(job, headers)


def check_file_columns(job: Job, headers: FileColumns) -> None:
    if mistakes := list(contradictions_with_files(job, headers)):
        raise errors_at(job, [(mistake.key_path, mistake.message) for mistake in mistakes])


def _vendor_problems(job: Job, vendor: Vendor, in_discovery: bool) -> Iterator[tuple[KeyPath, str]]:
    steps = job.discover.steps
    for index, (step, role) in enumerate(zip(steps, roles_of(steps), strict=True)):
        is_last = index == len(steps) - 1
        is_its = not is_last if in_discovery else is_last or step.opens_session or not job.discover.connection
        if not is_its:
            continue
        for name in _headers_read(step) if not step.secret else ():
            if not is_stored(name):
                yield (
                    ("discover", "steps", index),
                    f"the header {name} is never stored, so only a secret step can read it",
                )
        problems = vendor.request_problems(
            method=step.verb,
            # A secret field is as much a secret as a connection's.
            headers={
                name: "{{ conn }}" if row_names_in(text) & role.secret else text
                for name, text in step.headers.items()
            },
            has_body=step.has_body,
            cookies=not is_last and (role.sets_apart or step.opens_session) and not step.fields,
            reads_headers=bool(_headers_read(step)),
            render=job.fetch.render,
        )
        for part, message in problems:
            yield ("discover", "steps", index, *([part] if part == "headers" else ())), message


def _headers_read(step: Step) -> list[str]:
    paginate = step.paginate
    selectors = [selector for spec in step.fields.values() for selector in spec.selectors]
    selectors += filter(None, (paginate.next, paginate.cursor, paginate.total) if paginate else ())
    return [name for each in selectors if (name := (each.within or each).header)]
