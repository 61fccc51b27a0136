"""The commands and their options. Each imports its own code when it runs, so that the others start quickly."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from metered_fetch import __version__
from metered_fetch.cli.session import session
from metered_fetch.cli.startup import importing

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

SANDBOX_PORT = 8901
SANDBOX_API_PORT = 8900

_DATE = "An ISO time, or a day that has only one run or scheduled time."
JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job file, or the id of a job.")]
Date = Annotated[str, typer.Option("--date", metavar="D", help=_DATE)]
AnyDate = Annotated[str | None, typer.Option("--date", metavar="D", help=_DATE)]
Start = Annotated[str | None, typer.Option("--from", metavar="D", help="The first day or time of a range.")]
End = Annotated[str | None, typer.Option("--to", metavar="D", help="Its last day or time, included.")]
Full = Annotated[
    bool, typer.Option("--full", help="Fetch every page, whether it seems to have changed or not.")
]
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
    """Collect web pages on a schedule: pay once for each, within rate limits and budgets."""


def _check_dates(
    date: str | None, start: str | None, end: str | None, *, open_start: bool = False, full: bool = False
) -> None:
    if full and start is not None:
        raise typer.BadParameter("--full is for one run, so it does not go with --from.")
    if date is not None and (start, end) != (None, None):
        raise typer.BadParameter("give --date, or --from and --to, but not both.")
    if end is not None and start is None and not open_start:
        raise typer.BadParameter("--to needs --from.")


@app.command()
def init(
    site: Annotated[
        str | None,
        typer.Argument(
            metavar="[SITE]", help="A site, its sitemap, or a JSON URL. Default: the sandbox's shop."
        ),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Where to write. Default: ./dags", metavar="PATH")
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Do not look at the site.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a first job for a site, and the loader files.

    It looks at a few pages, and overwrites nothing.
    """
    with session(as_json) as console:
        from metered_fetch.cli import init

        init.init(console, site, folder, f"http://127.0.0.1:{SANDBOX_PORT}", offline=offline)


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Job files, or folders of them.")],
    live: Annotated[bool, typer.Option("--live", help="Also try the connection, pool and output.")] = False,
    probe: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="With --live: test the vendor with a few billed requests for this page."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Validate job files, offline."""
    if probe is not None and (not live or len(paths) != 1 or paths[0].is_dir()):
        raise typer.BadParameter("--probe sends billed requests, so it needs --live and one job file.")
    with session(as_json) as console:
        from metered_fetch.cli import check

        check.check(console, paths, live=live, probe_url=probe)


@app.command("try")
def try_pages(
    job: JobName,
    urls: Annotated[
        list[str] | None, typer.Argument(metavar="[URL]...", help="Default: the first few of the plan.")
    ] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=100, help="How many pages to try.")] = 3,
    examples: Annotated[
        list[str] | None,
        typer.Option(
            "--example", metavar="FIELD=VALUE", help="Propose a selector for this. May be repeated."
        ),
    ] = None,
    date: AnyDate = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a few pages, and show their checks and fields."""
    with session(as_json) as console:
        from metered_fetch.cli import try_

        try_.try_pages(console, job, urls or [], count, date, examples or [])


@app.command()
def plan(
    job: JobName,
    date: AnyDate = None,
    start: Start = None,
    end: End = None,
    urls: Annotated[bool, typer.Option("--urls", help="Print only lines of URL, tab, lastmod.")] = False,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Show what a run would fetch, its cost and duration."""
    _check_dates(date, start, end, full=full)
    if urls and (as_json or start is not None):
        raise typer.BadParameter("--urls prints one run's lines, so it goes with neither --json nor --from.")
    with session(as_json) as console:
        from metered_fetch.cli import plan

        if start is None:
            plan.plan(console, job, date, only_urls=urls, full=full)
        else:
            plan.plan_range(console, job, start, end)


@app.command()
def run(
    job: JobName,
    date: AnyDate = None,
    start: Start = None,
    end: End = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Run a job in this process, or resume it.

    With no date, an interrupted run is resumed; else a new one starts now.
    """
    _check_dates(date, start, end, full=full)
    with session(as_json) as console:
        with importing():
            from metered_fetch.cli import run

        if start is None:
            run.run(console, job, date, full=full)
        else:
            run.run_range(console, job, start, end)


@app.command()
def replay(job: JobName, date: Date, as_json: AsJson = False) -> None:
    """Fetch a run's dead letters again, and republish it."""
    with session(as_json) as console:
        from metered_fetch.cli import replay

        replay.replay_run(console, job, date)


@app.command()
def accept(job: JobName, date: Date, as_json: AsJson = False) -> None:
    """Publish a run that was refused for drift or growth."""
    with session(as_json) as console:
        from metered_fetch.cli import accept

        accept.accept_run(console, job, date)


@app.command()
def repair(
    job: JobName,
    date: Annotated[str | None, typer.Option(metavar="D", help="Default: the latest refused run.")] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Edit the job file. Its comments stay.")] = False,
    as_json: AsJson = False,
) -> None:
    """Propose new selectors after a redesign."""
    with session(as_json) as console:
        from metered_fetch.cli import repair

        repair.repair_job(console, job, date, applies=apply)


@app.command()
def reparse(
    job: JobName, date: AnyDate = None, start: Start = None, end: End = None, as_json: AsJson = False
) -> None:
    """Rebuild runs from their stored pages, for free.

    With no date, every run is rebuilt.
    """
    _check_dates(date, start, end, open_start=True)
    with session(as_json) as console:
        from metered_fetch.cli import reparse

        reparse.reparse_runs(console, job, date, start, end)


@app.command()
def status(
    job: JobName,
    start: Start = None,
    end: End = None,
    last: Annotated[
        int | None, typer.Option(min=1, help="Runs to list. Default: 14, or a whole range.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a job's runs and gaps, and how to fill the gaps."""
    with session(as_json) as console:
        from metered_fetch.cli import status

        status.status(console, job, start, end, last or (None if start else 14))


@app.command()
def dead_letters(job: JobName, date: Date, as_json: AsJson = False) -> None:
    """List the URLs that failed in a run."""
    with session(as_json) as console:
        from metered_fetch.cli import dead_letters

        dead_letters.dead_letters(console, job, date)


@app.command()
def usage(
    jobs: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB]...", help="Jobs or folders. Default: every job.")
    ] = None,
    start: Start = None,
    end: End = None,
    as_json: AsJson = False,
) -> None:
    """Show this month's spend by job, account and day."""
    with session(as_json) as console:
        from metered_fetch.cli import usage

        usage.usage(console, jobs or [], start, end)


@app.command()
def trace(
    job: JobName,
    url: Annotated[str, typer.Argument(metavar="URL")],
    date: AnyDate = None,
    attempt: Annotated[str | None, typer.Option(metavar="ID", help="Only this attempt_id.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write out the latest stored page.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show every attempt at one URL."""
    with session(as_json) as console:
        from metered_fetch.cli import trace

        trace.trace(console, job, url, date, attempt, save)


class Format(str, Enum):
    csv = "csv"
    jsonl = "jsonl"
    parquet = "parquet"


Day = Annotated[str | None, typer.Option("--date", metavar="D", help="One run, or all of one day's.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
]


@app.command()
def changes(
    job: JobName,
    date: Day = None,
    start: Start = None,
    end: End = None,
    output: Output = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: by FILE's name, else a table.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the records that were added, changed and removed.

    With no date, those of the latest published run.
    """
    _check_dates(date, start, end, open_start=True)
    if as_json and (output or form):
        raise typer.BadParameter("--json goes with neither --output nor --format.")
    with session(as_json) as console:
        from metered_fetch.cli import changes

        file = None if output == Path("-") else output
        changes.changes(console, job, date, start, end, file, form.value if form else None)


@app.command()
def export(
    job: JobName,
    date: Day = None,
    start: Start = None,
    end: End = None,
    current: Annotated[bool, typer.Option("--current", help="The latest version of each record.")] = False,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="D", help="The current view as it was at this time, or this day's end."),
    ] = None,
    keep_unlisted: Annotated[
        bool, typer.Option("--keep-unlisted", help="With --current, keep pages that left the sitemap.")
    ] = False,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="Only these columns.")] = None,
    output: Output = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: by FILE's name, else csv.")
    ] = None,
    bom: Annotated[bool, typer.Option("--bom", help="Start CSV with a byte order mark, for Excel.")] = False,
) -> None:
    """Write published records as CSV, JSON Lines or Parquet.

    With no date, every run is exported.
    """
    _check_dates(date, start, end, open_start=True)
    current = current or as_of is not None
    if (current and (date or start or end)) or (keep_unlisted and not current):
        raise typer.BadParameter(
            "--current and --as-of take no other dates, and --keep-unlisted needs one of them."
        )
    with session() as console:
        from metered_fetch.cli import export

        names = [name.strip() for name in columns.split(",") if name.strip()] if columns else None
        choice = export.Choice(date, start, end, current, as_of, keep_unlisted, names)
        file = None if output == Path("-") else output
        export.export(console, job, choice, file, form.value if form else None, bom=bom)


@app.command()
def pools(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A folder of jobs, or one job.")],
    apply: Annotated[
        bool, typer.Option("--apply", help="Create the missing pools. None is resized.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show or create the Airflow pools that the jobs name."""
    with session(as_json) as console:
        from metered_fetch.cli import pools

        pools.pools(console, folder, apply=apply)


@app.command()
def adopt(job: JobName, as_json: AsJson = False) -> None:
    """Assign a job's output to this shared state."""
    with session(as_json) as console:
        from metered_fetch.cli import adopt

        adopt.adopt(console, job)


@app.command()
def schema(as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print the JSON Schema of job files, for editors."""
    with session(as_json) as console:
        from metered_fetch.job.schema import json_schema

        console.report(json_schema(), ())


@app.command()
def sandbox(
    pages: Annotated[int, typer.Option(help="Products in the shop.")] = 300,
    port: Annotated[int, typer.Option(help="The shop's port; 0 for any.")] = SANDBOX_PORT,
    api_port: Annotated[int, typer.Option(help="The API's port; 0 for any.")] = SANDBOX_API_PORT,
    bind: Annotated[
        str, typer.Option(help="The address to listen on. Whoever can reach it controls the sandbox.")
    ] = "127.0.0.1",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting, such as latency=0.2. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serve a local shop and fetch API, until Ctrl-C."""
    with session(as_json) as console:
        from metered_fetch.cli import sandbox

        sandbox.serve(console, pages, port, api_port, bind, settings or [])
