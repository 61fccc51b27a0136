"""`init`: the loader files and a first job, fitted to the site."""

from __future__ import annotations

import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from metered_fetch.actions.survey.proposal import Proposal, job_text, literal, with_literal_urls
from metered_fetch.airflow.loader_files import LOADER_FILES
from metered_fetch.cli.console import Console, note
from metered_fetch.cli.lookup import deployed, typed_url
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.loader import job_from_mapping

LOOKING = {"fetch": {"timeout": "20s", "rate": "1/s"}, "retry": {"attempts": 2}}


def init(console: Console, site: str | None, folder: Path | None, sandbox_url: str, *, offline: bool) -> None:
    folder = folder or Path("." if Path.cwd().name == "dags" else "dags")
    url = _address(site or sandbox_url)
    job_id, proposal = _job_id(url), _unseen(url)
    job = folder / f"{job_id}.yaml"
    job_from_mapping({"id": job_id, **with_literal_urls(proposal.settings)})
    folder.mkdir(parents=True, exist_ok=True)
    if site is None:
        proposal.settings["auto"] = "product"
    elif not (offline or job.exists()):
        proposal = _looked_at(url)
    texts = {folder / name: text for name, text in LOADER_FILES.items()}
    texts[job] = job_text(job_id, proposal.settings)
    written = [path for path, text in texts.items() if _create(path, text)]
    kept = [path for path in texts if path not in written]
    data = {
        "job": str(job),
        "written": list(map(str, written)),
        "kept": list(map(str, kept)),
        "notes": proposal.notes,
    }
    console.report(data, _lines(job, written, kept, proposal.notes, needs_sandbox=site is None))


def _address(site: str) -> str:
    is_local = re.match(r"(localhost|127(\.\d+){3}|\[::1\])([:/]|$)", site)
    return typed_url(site if "://" in site else f"{'http' if is_local else 'https'}://{site.strip()}")


def _job_id(url: str) -> str:
    host = (urlsplit(url).hostname or "").removeprefix("www.")
    is_address = ":" in host or host.replace(".", "").isdigit()
    return ("" if is_address else re.sub(r"[^a-z0-9]+", "_", host).strip("_")[:100]) or "first_job"


def _unseen(url: str) -> Proposal:
    """What the address alone suggests."""
    parts = urlsplit(url)
    if re.search(r"\.(xml|gz|rss|atom)$|/(feed|rss)/?$", parts.path):
        return Proposal({"discover": {"sitemaps": url}})
    if re.search(r"\.json$|/api/", parts.path):
        return Proposal({"discover": {"urls": url}, "fields": {"reply": {"json": "@", "type": "json"}}})
    return Proposal({"discover": {"site": f"{parts.scheme}://{parts.netloc}/"}})


def _looked_at(url: str) -> Proposal:
    from metered_fetch.actions.survey.site import Survey
    from metered_fetch.cli.progress import watching
    from metered_fetch.parsing.reader import load_auto
    from metered_fetch.runs.run import now
    from metered_fetch.store.state.ledger import forget
    from metered_fetch.traffic.runner import Runner

    note(f"Looking at a few pages of {url}, one a second at most.")
    with (
        tempfile.TemporaryDirectory(prefix="metered-fetch-") as scratch,
        deployed() as deployment,
        watching() as watcher,
    ):
        settings = {"discover": {"urls": literal(url)}, **LOOKING}
        job = job_from_mapping({"id": "init", "output": scratch, **settings})
        try:
            proposal = Survey(
                deployment.run(job, now()), deployment, Runner(observer=watcher), url
            ).proposal()
            job_from_mapping({"id": "init", **with_literal_urls(proposal.settings)})
        except MeteredFetchError as error:
            advice = "The job is a generic one. To fit it to the site, delete it and run this again when the site answers."
            return Proposal(
                _unseen(url).settings, [f"{url} could not be looked at: {str(error).rstrip('.')}.", advice]
            )
        finally:
            forget(deployment.database, job.id, [name for name, _ in deployment.files(job).logs()])
    try:
        load_auto(proposal.settings.get("auto", ""))
    except ValueError as error:
        del proposal.settings["auto"]
        proposal.settings["fields"] = {
            "title": {"css": "title"},
            "markdown": {
                "css": "article",
                "fallback": [{"css": "main"}, {"css": "body"}],
                "type": "markdown",
            },
        }
        proposal.notes.append(f"The job uses selectors for now. {error}")
    return proposal


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _lines(
    job: Path, written: list[Path], kept: list[Path], notes: list[str], *, needs_sandbox: bool
) -> Iterator[str]:
    yield from (*notes, "") if notes else ()
    yield from (f"Wrote {path}" for path in written)
    yield from (f"Kept {path} as it is" for path in kept)
    if job in kept:
        yield "\nFor a second job on this host, copy that file and give the copy an id of its own."
    if needs_sandbox:
        yield "\nThe job collects the sandbox's shop. Start that in another terminal: metered-fetch sandbox"
    yield "\nNext:"
    yield from (f"  metered-fetch {command} {shlex.quote(str(job))}" for command in ("plan", "try", "run"))
    yield f"\nTo schedule it, make {job.parent.absolute()} Airflow's dags folder, or copy its files there."
