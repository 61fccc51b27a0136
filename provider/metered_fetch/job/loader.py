"""Job files and folders of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from metered_fetch.errors import JobError
from metered_fetch.job.document import Document, Node, read_document
from metered_fetch.job.fields import ENGINES
from metered_fetch.job.model import Job
from metered_fetch.job.source import KeyPath, Mistake, job_error
from metered_fetch.job.validation import validate
from metered_fetch.job.web import normal_host

_SUFFIXES = (".yaml", ".yml")
_DEFAULTS = "defaults"


@dataclass
class LoadedFolder:
    jobs: list[Job] = field(default_factory=list)
    errors: dict[Path, JobError] = field(default_factory=dict)


def load_job(path: Path | str) -> Job:
    """Read a job file, over the defaults beside it. The JobError lists every mistake with its position."""
    path = Path(path)
    return _build(path, read_document(path), _read_defaults(path.parent))


def job_from_mapping(data: Mapping[str, Any]) -> Job:
    """Validate a job written in Python, with the keys and spellings of a job file."""
    if not isinstance(data, Mapping):
        raise JobError(f"A job is a mapping with `id` and `discover`, not a {type(data).__name__}.")
    job, mistakes = validate(dict(data))
    if job is None:
        raise job_error(mistakes)
    return job


def job_files(folder: Path | str) -> list[Path]:
    """The job files directly in a folder, by name. Defaults, hidden files and editors' locks are left out."""
    try:
        paths = sorted(Path(folder).iterdir())
    except OSError as error:
        raise JobError(f"{folder}: cannot list this folder of jobs: {error.strerror}") from None
    return [
        path
        for path in paths
        if path.suffix.lower() in _SUFFIXES
        and path.stem != _DEFAULTS
        and not path.name.startswith((".", "~$"))
        and not path.is_dir()
    ]


def load_folder(folder: Path | str, only_id: str | None = None) -> LoadedFolder:
    """Load every job in a folder, or just the one with `only_id`.

    Of several files with one id, the one named after it keeps it, else the first: copying a
    file neither stops nor replaces the job that is running.
    """
    loaded = LoadedFolder()
    defaults = cache(lambda: _read_defaults(Path(folder)))
    for path in sorted(job_files(folder), key=lambda path: path.stem != only_id):
        try:
            document = read_document(path)
            if only_id is None or _id_of(document) == only_id:
                loaded.jobs.append(_build(path, document, defaults()))
                if only_id is not None:
                    break
        except JobError as error:
            loaded.errors[path] = error
    _refuse_duplicates(loaded)
    return loaded


def error_at(job: Job, key_path: KeyPath, message: str) -> JobError:
    """Return an error that points at a key, or at the nearest enclosing one that the file states."""
    return errors_at(job, [(key_path, message)])


def errors_at(job: Job, problems: Iterable[tuple[KeyPath, str]]) -> JobError:
    mistakes = [Mistake(key_path, message) for key_path, message in problems]
    if job.path is not None:
        # Read again, so that a Job carries no source text (and no header's value) around.
        with suppress(JobError):
            root = _merge(_read_defaults(job.path.parent), read_document(job.path)).root
            mistakes = [_placed(mistake, root) for mistake in mistakes]
    return job_error(mistakes)


def _id_of(document: Document) -> object:
    node = _child(document.root, "id")
    return node and node.value


def _build(path: Path, own: Document, defaults: Document | None) -> Job:
    document = _merge(defaults, own)
    job, mistakes = validate(document.root.data())
    if job is None or document.mistakes:
        raise job_error([*document.mistakes, *(_placed(mistake, document.root) for mistake in mistakes)])
    job._path = path.absolute()
    return job


def _refuse_duplicates(loaded: LoadedFolder) -> None:
    owners: dict[str, Job] = {}
    for job in sorted(loaded.jobs, key=lambda job: not job.path or job.path.stem != job.id):
        owner = owners.setdefault(job.id, job)
        if owner is not job and job.path and owner.path:
            message = f"{job.id!r} is already the id of {owner.path.name}; give each job its own"
            loaded.errors[job.path] = error_at(job, ("id",), message)
    loaded.jobs = [job for job in loaded.jobs if owners[job.id] is job]


def _read_defaults(folder: Path) -> Document | None:
    paths = [path for suffix in _SUFFIXES if (path := folder / f"{_DEFAULTS}{suffix}").exists()]
    if len(paths) > 1:
        raise JobError(f"{paths[1]}: {paths[0].name} is beside it, and only one can apply; merge them")
    if not paths:
        return None
    document = read_document(paths[0])
    if node := _child(document.root, "id"):
        raise job_error([Mistake(("id",), "each job needs its own id; remove it from here", node.key_spot)])
    return document


def _merge(defaults: Document | None, own: Document) -> Document:
    if defaults is None:
        return own
    return Document(_overlay(defaults.root, own.root, ()), defaults.mistakes + own.mistakes)


def _overlay(base: Node, own: Node, path: KeyPath) -> Node:
    if own.value is None and not own.text:
        return base
    if not isinstance(base.value, dict) or not isinstance(own.value, dict):
        return own
    merged = dict(base.value)
    is_query = path[-1:] == ("items",) or path[-2:-1] == ("fields",)
    if is_query and not own.value.keys().isdisjoint(ENGINES):
        merged = {key: node for key, node in merged.items() if key not in ENGINES}
    for key, node in own.value.items():
        if path[-1:] == ("headers",):
            merged = {
                name: kept for name, kept in merged.items() if name == key or name.lower() != key.lower()
            }
        if key not in merged:
            merged[key] = node
        elif node.value is None and node.text:
            del merged[key]
        else:
            merged[key] = _overlay(merged[key], node, (*path, key))
    return replace(own, value=merged)


def _placed(mistake: Mistake, root: Node) -> Mistake:
    node = root
    for part in mistake.key_path:
        child = _child(node, part)
        if child is None and part != 0:  # A lone value stands for a list of one.
            return replace(mistake, spot=node.key_spot or node.spot)
        node = child or node
    at_key = mistake.about_key or not isinstance(node.value, str)
    return replace(mistake, spot=node.key_spot if at_key and node.key_spot else node.spot)


def _child(node: Node, part: str | int) -> Node | None:
    if isinstance(node.value, list):
        return node.value[part] if isinstance(part, int) and part < len(node.value) else None
    if not isinstance(node.value, dict) or isinstance(part, int):
        return None
    if part in node.value:
        return node.value[part]
    for key, child in node.value.items():
        with suppress(ValueError):
            if "." in part and normal_host(key) == part:
                return child
    return None
