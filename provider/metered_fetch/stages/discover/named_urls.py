"""The URLs that the user's own job, list or event names. Reading them sends no request."""

from __future__ import annotations

import io
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.job.templates import carries_date, render
from metered_fetch.policy.urls import hostname_of, normalise
from metered_fetch.runs.run import Run
from metered_fetch.sources.entry import Entry
from metered_fetch.sources.url_file import read_url_file


def rendered_url(run: Run, template: str) -> str:
    text = render(template, run.variables)
    if (url := normalise(text)) is None:
        raise JobError(f"{run.job.path or run.job.id}: {text!r} under discover is not an http or https URL.")
    return url


def start_urls(run: Run) -> list[str]:
    discover = run.job.discover
    templates = [*discover.site, *discover.sitemaps, *(listing.url for listing in discover.listing)]
    return [rendered_url(run, template) for template in templates]


def start_hosts(run: Run) -> set[str]:
    return set(map(hostname_of, start_urls(run)))


def listed_entries(run: Run) -> Iterator[tuple[Entry, bool]]:
    """Yield the entries of `urls` and `file`, and whether each carries the date."""
    for template in run.job.discover.urls:
        yield Entry(rendered_url(run, template)), carries_date(template)
    if (spec := run.job.discover.file) is not None:
        with _open(run, spec) as stream:
            yield from ((entry, False) for entry in read_url_file(stream, spec))


def _open(run: Run, spec: UrlFile) -> BinaryIO:
    beside = run.job.path.parent if run.job.path else Path()
    where = spec.path if "://" in spec.path else str(beside / Path(spec.path).expanduser())
    try:
        if "://" not in where:
            return open(where, "rb")
        if where.startswith(("http://", "https://")):
            raise JobError(
                "discover.file cannot be a web address. For a list that a site serves, use discover.sitemaps."
            )
        folder = run.deployment.open_folder(
            posixpath.dirname(where), spec.connection or run.job.output_connection
        )
        return io.BytesIO(folder.read_bytes(posixpath.basename(where)))
    except OSError as error:
        raise JobError(
            f"discover.file: cannot read {where} ({error.strerror or type(error).__name__}). "
            "A relative path counts from the job file's folder."
        ) from None
