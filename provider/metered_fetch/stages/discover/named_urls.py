"""The URLs that the user's own job, list or event names. Reading them sends no request."""

from __future__ import annotations

import io
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from metered_fetch.errors import JobError
from metered_fetch.job.model import Job
from metered_fetch.job.sections import UrlFile
from metered_fetch.job.templates import carries_date, render
from metered_fetch.policy.job_secrets import without_conn
from metered_fetch.policy.urls import hostname_of, normalise
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.sources.url_file import read_url_file
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import RECORDS, JobFiles

Variables = Mapping[str, object]
OpenFolder = Callable[[str, str | None], Folder]


def rendered_url(job: Job, variables: Variables, template: str) -> str:
    text = render(without_conn(template), variables)
    if (url := normalise(text)) is None:
        raise JobError(f"{job.path or job.id}: {text!r} under discover is not an http or https URL.")
    return url


def start_urls(job: Job, variables: Variables) -> list[str]:
    discover = job.discover
    templates = [*discover.site, *discover.sitemaps, *(listing.url for listing in discover.listing)]
    templates += [template for step in discover.steps for template in (*step.site, *step.sitemaps)]
    templates += discover.crawl.start if discover.crawl else ()
    return [rendered_url(job, variables, template) for template in templates]


def start_hosts(job: Job, variables: Variables) -> set[str]:
    return set(map(hostname_of, start_urls(job, variables)))


def listed_entries(
    job: Job, variables: Variables, open_folder: OpenFolder
) -> Iterator[tuple[Entry | Invalid, bool]]:
    """Yield the entries of `urls` and `file`, and whether each carries the date."""
    for template in job.discover.urls:
        yield Entry(rendered_url(job, variables, template)), carries_date(template)
    if (spec := job.discover.file) is not None:
        with open_file(job, spec, open_folder) as stream:
            yield from ((entry, False) for entry in read_url_file(stream, spec))


def file_urls(job: Job, open_folder: OpenFolder) -> Iterator[str]:
    """Read the file again, for the secrets that the plan does not hold."""
    if (spec := job.discover.file) is not None:
        with open_file(job, spec, open_folder) as stream:
            yield from (entry.url for entry in read_url_file(stream, spec) if isinstance(entry, Entry))


def open_file(job: Job, spec: UrlFile, open_folder: OpenFolder) -> BinaryIO:
    beside = job.path.parent if job.path else Path()
    where = spec.path if "://" in spec.path else str(beside / Path(spec.path).expanduser())
    if where.startswith(("http://", "https://")):
        raise JobError(
            "discover.file cannot be a web address. For a list that a site serves, use discover.sitemaps."
        )
    home, name = posixpath.split(where.rstrip("/"))
    folder = (
        open_folder(home, spec.connection or job.output_connection) if "://" in where else Folder.local(home)
    )
    try:
        # Some object stores answer for a folder as for an empty file.
        with suppress(FileNotFoundError, IsADirectoryError):
            if (stream := _stream(folder, name)).read(1):
                stream.seek(0)
                return stream
            stream.close()
        # Another job's folder stands for its latest run.
        other = JobFiles(folder.parent, folder.name) if name == "records" else JobFiles(folder, name)
        if stamp := next(other.published_newest_first(), None):
            return _stream(other.records(stamp), RECORDS)
        if other.run_stamps():
            raise JobError(f"discover.file: the job {other.job_id} has published nothing yet. Run it first.")
        return _stream(folder, name)
    except OSError as error:
        raise JobError(
            f"discover.file: cannot read {where} ({error.strerror or type(error).__name__}). "
            "A relative path counts from the job file's folder."
        ) from None


def _stream(folder: Folder, name: str) -> BinaryIO:
    return Path(folder.path, name).open("rb") if folder.is_local else io.BytesIO(folder.read_bytes(name))
