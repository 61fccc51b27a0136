"""`check`: finds what would stop a job, before it runs."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from metered_fetch.airflow.pools import default_pool_problem, review_pools
from metered_fetch.airflow.settings import using_airflow
from metered_fetch.cli.console import Console, counted, indented, note
from metered_fetch.cli.lookup import deployed, jobs_at, make_importable, open_job
from metered_fetch.errors import JobError, MeteredFetchError, SetupError
from metered_fetch.job.loader import error_at
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.job.sections import DIRECT
from metered_fetch.job.templates import date_variables
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import now
from metered_fetch.runs.session_config import check_job, request_options
from metered_fetch.runs.step_needs import check_step_files, check_steps
from metered_fetch.stages.discover.named_urls import listed_entries, start_hosts


@dataclass
class _Verdict:
    file: str
    job: str | None = None
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check(console: Console, paths: list[Path], *, live: bool, probe_url: str | None = None) -> None:
    if probe_url is not None:
        _check_and_probe(console, paths[0], probe_url)
        return
    verdicts = []
    with deployed() as deployment:
        for path in paths:
            jobs, errors = jobs_at(path)
            verdicts += [
                _Verdict(str(file.absolute()), errors=[str(error)]) for file, error in errors.items()
            ]
            verdicts += [_Checks(job, deployment, live).verdict() for job in jobs]
    _report(console, verdicts)


def _check_and_probe(console: Console, path: Path, url: str) -> None:
    from metered_fetch.cli.probe import probe

    job = open_job(str(path))
    with deployed() as deployment:
        verdict = _Checks(job, deployment, live=True).verdict()
        if verdict.errors:
            _report(console, [verdict])
        data, lines = probe(job, deployment, url)
    differing = [each["subject"] for each in data["observations"] if each["verdict"] == "differs"]
    console.report(
        {"ok": not differing, "jobs": [asdict(verdict)], "probe": data}, [*_lines([verdict]), *lines]
    )
    if differing:
        raise MeteredFetchError(
            f"The probe did not go as assumed ({', '.join(differing)}). Find out why before a large run."
        )


def _report(console: Console, verdicts: list[_Verdict]) -> None:
    """Raises JobError if any job is broken."""
    verdicts.sort(key=lambda verdict: verdict.file)
    broken = [verdict for verdict in verdicts if verdict.errors]
    console.report({"ok": not broken, "jobs": [asdict(each) for each in verdicts]}, _lines(verdicts))
    if broken:
        # A mistake in defaults.yaml is every job's, and is told once.
        for error in dict.fromkeys(error for verdict in broken for error in verdict.errors):
            note(f"\n{error}")
        note("")
        raise JobError(
            f"{len(broken):,} of {counted(len(verdicts), 'job')} cannot run. Correct what is listed above."
        )


class _Checks:
    """Each step raises its problem or yields what it has found, and none keeps the others from running."""

    def __init__(self, job: Job, deployment: Deployment, live: bool) -> None:
        self._job, self._deployment, self._live = job, deployment, live

    def verdict(self) -> _Verdict:
        make_importable(self._job)
        verdict = _Verdict(str(self._job.path), self._job.id)
        steps: list[Callable[[], Iterator[str]]] = [self._settings, self._sources, self._pool]
        for step in [*steps, self._connections, self._output] if self._live else steps:
            try:
                verdict.notes += step()
            except MeteredFetchError as error:
                text, name = str(error), self._job.path.name if self._job.path else self._job.id
                verdict.errors.append(text if name in text else f"{verdict.file}: {text}")
        return verdict

    def _settings(self) -> Iterator[str]:
        conn_id = self._job.connection or DIRECT
        check_job(self._job, None)
        check_step_files(self._job)
        if self._job.alerts.notify:
            with using_airflow():
                from metered_fetch.airflow.alerts import check_notifiers

                check_notifiers(self._job)
        if self._is_at_hand(conn_id):
            check_job(self._job, self._deployment.vendor(self._deployment.account(conn_id)))
        else:
            yield f"The options were not checked against the vendor of connection {conn_id!r}; --live does that."
        if (own := self._job.discover.connection) and self._is_at_hand(own):
            check_steps(self._job, self._deployment.vendor(self._deployment.account(own)), in_discovery=True)

    def _is_at_hand(self, conn_id: str) -> bool:
        return self._live or conn_id == DIRECT or f"AIRFLOW_CONN_{conn_id.upper()}" in os.environ

    def _sources(self) -> Iterator[str]:
        job, deployment = self._job, self._deployment
        variables = date_variables(now(), Schedule.of(job).previous(now()), job.timezone, deployment.macros)
        start_hosts(job, variables)
        request_options(job, variables)
        file = self._job.discover.file
        if file and "://" in file.path and not file.path.startswith(("http", "file:")) and not self._live:
            yield f"{file.path} was not read; --live does that."
        elif (count := sum(1 for _ in listed_entries(job, variables, deployment.open_folder))) and file:
            yield f"{file.path} lists {counted(count - len(self._job.discover.urls), 'URL')}."

    def _pool(self) -> Iterator[str]:
        if problem := default_pool_problem(self._job):
            raise error_at(self._job, ("fetch", "concurrency"), problem)
        if not self._live:
            return
        try:
            (pool,) = review_pools([self._job])
        except SetupError as error:
            # `run` needs no Airflow database, so a job can be sound without one.
            yield f"The pool was not checked. {error}"
            return
        if pool.problem:
            raise SetupError(pool.problem)
        yield f"The pool {pool.name!r} can hold it."

    def _connections(self) -> Iterator[str]:
        for conn_id in dict.fromkeys([self._job.connection, self._job.discover.connection]):
            if conn_id in (None, DIRECT):
                continue
            self._deployment.account(conn_id)
            with using_airflow():
                from metered_fetch.hooks.fetch import MeteredFetchHook

                works, message = MeteredFetchHook(conn_id).test_connection()
            if not works:
                raise SetupError(f"Connection {conn_id!r}: {message}")
            yield f"Connection {conn_id!r}: {message}"

    def _output(self) -> Iterator[str]:
        output, probe = self._deployment.files(self._job).output, f".check-{uuid.uuid4().hex}"
        try:
            output.write_text(probe, "")
            output.remove(probe)
            self._deployment.writable_files(self._job)
        except OSError as error:
            raise SetupError(
                f"The output {output} cannot be written ({error.strerror or error}). Allow that, or set another `output`."
            ) from None
        yield f"The output {output} can be written, and the shared state answers."


def _lines(verdicts: list[_Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        named = f" ({verdict.job})" if verdict.job else ""
        yield f"{'FAILED' if verdict.errors else 'ok    '} {verdict.file}{named}"
        yield from indented(f"     {text}" for text in verdict.notes)
