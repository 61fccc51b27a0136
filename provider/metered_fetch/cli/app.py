"""The commands and their options. Each imports its own code when it runs, so that the others start quickly."""

from __future__ import annotations

from typing import Annotated

import typer

from metered_fetch import __version__
from metered_fetch.cli.session import session

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_DATE = "An ISO time, or a day, which means its one run or scheduled time."
JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job file, or the id of a job.")]
Date = Annotated[str, typer.Option("--date", metavar="D", help=_DATE)]
AnyDate = Annotated[str | None, typer.Option("--date", metavar="D", help=_DATE)]
Start = Annotated[str | None, typer.Option("--from", metavar="D", help="The first day or time of a range.")]
End = Annotated[str | None, typer.Option("--to", metavar="D", help="Its last day or time, included.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"metered-fetch {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Collect web pages on a schedule: pay once for each, stay in pace and budget, publish only good data."""


def _check_dates(date: str | None, start: str | None, end: str | None, *, open_start: bool = False) -> None:
    if date is not None and (start, end) != (None, None):
        raise typer.BadParameter("give --date, or --from and --to, but not both.")
    if end is not None and start is None and not open_start:
        raise typer.BadParameter("--to needs --from.")


@app.command()
def plan(
    job: JobName,
    date: AnyDate = None,
    start: Start = None,
    end: End = None,
    urls: Annotated[bool, typer.Option("--urls", help="Print only lines of URL, tab, lastmod.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a run would fetch, its cost and duration."""
    _check_dates(date, start, end)
    if urls and (as_json or start is not None):
        raise typer.BadParameter("--urls prints one run's lines, so it goes with neither --json nor --from.")
    with session(as_json) as console:
        from metered_fetch.cli import planning

        if start is None:
            planning.plan(console, job, date, only_urls=urls)
        else:
            planning.plan_range(console, job, start, end)


@app.command()
def run(
    job: JobName, date: AnyDate = None, start: Start = None, end: End = None, as_json: AsJson = False
) -> None:
    """Run a job in this process, or resume it.

    With no date, an interrupted run is resumed; else a new one starts now.
    """
    _check_dates(date, start, end)
    with session(as_json) as console:
        from metered_fetch.cli import running

        if start is None:
            running.run(console, job, date)
        else:
            running.run_range(console, job, start, end)


@app.command()
def replay(job: JobName, date: Date, as_json: AsJson = False) -> None:
    """Fetch a run's dead letters again, and republish it."""
    with session(as_json) as console:
        from metered_fetch.cli import running

        running.replay(console, job, date)


@app.command()
def accept(job: JobName, date: Date, as_json: AsJson = False) -> None:
    """Overrule the drift or growth that a run was refused for."""
    with session(as_json) as console:
        from metered_fetch.cli import running

        running.accept(console, job, date)


@app.command()
def reparse(
    job: JobName, date: AnyDate = None, start: Start = None, end: End = None, as_json: AsJson = False
) -> None:
    """Rebuild runs from their stored pages, with no request.

    With no date, every run is rebuilt.
    """
    _check_dates(date, start, end, open_start=True)
    with session(as_json) as console:
        from metered_fetch.cli import running

        running.reparse_runs(console, job, date, start, end)
