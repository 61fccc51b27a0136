"""`init`: the loader files and a first job."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from metered_fetch.airflow.loader_files import LOADER_FILES
from metered_fetch.cli.console import Console
from metered_fetch.cli.lookup import typed_url
from metered_fetch.job.loader import job_from_mapping

_JOB = """\
id: {id}
schedule: "@daily"
connection: direct  # or the Airflow connection of a fetch API

discover:
  {source}: {url}

extract:
  limit: 500  # pages a run; raise it, and the budget, once `plan` shows what you want
  # include: ["/product/"]

fetch:
  rate: 1/s  # a slower Crawl-delay in robots.txt wins

fields:
  title: {{css: title}}
  # price: {{css: .price, type: decimal, required: true}}

budget: {{per_run: 1000, per_day: 5000, per_month: 50000}}  # requests, when fetching directly
"""


def init(console: Console, site: str | None, folder: Path | None, sandbox_url: str) -> None:
    folder = folder or Path("." if Path.cwd().name == "dags" else "dags")
    url = _address(site or sandbox_url)
    job_id = _job_id(url)
    source = "sitemaps" if re.search(r"\.(xml|gz|rss|atom)$|/(feed|rss)/?$", urlsplit(url).path) else "site"
    job_from_mapping({"id": job_id, "discover": {source: url}})
    job = folder / f"{job_id}.yaml"
    texts = {folder / name: text for name, text in LOADER_FILES.items()}
    texts[job] = _JOB.format(id=json.dumps(job_id), source=source, url=json.dumps(url))
    folder.mkdir(parents=True, exist_ok=True)
    written = [path for path, text in texts.items() if _create(path, text)]
    kept = [path for path in texts if path not in written]
    data = {"job": str(job), "written": list(map(str, written)), "kept": list(map(str, kept))}
    console.report(data, _lines(job, written, kept, needs_sandbox=site is None))


def _address(site: str) -> str:
    is_local = re.match(r"(localhost|127(\.\d+){3}|\[::1\])([:/]|$)", site)
    return typed_url(site if "://" in site else f"{'http' if is_local else 'https'}://{site.strip()}")


def _job_id(url: str) -> str:
    host = (urlsplit(url).hostname or "").removeprefix("www.")
    is_address = ":" in host or host.replace(".", "").isdigit()
    return ("" if is_address else re.sub(r"[^a-z0-9]+", "_", host).strip("_")[:100]) or "first_job"


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _lines(job: Path, written: list[Path], kept: list[Path], *, needs_sandbox: bool) -> Iterator[str]:
    yield from (f"Wrote {path}" for path in written)
    yield from (f"Kept {path} as it is" for path in kept)
    if job in kept:
        yield "\nFor a second job on this host, copy that file and give the copy an id of its own."
    if needs_sandbox:
        yield "\nThe job collects the sandbox's shop. Start that in another terminal: metered-fetch sandbox"
    yield "\nNext:"
    yield from (f"  metered-fetch {command} {shlex.quote(str(job))}" for command in ("plan", "try", "run"))
    yield f"\nTo schedule it, make {job.parent.absolute()} Airflow's dags folder, or copy its files there."
