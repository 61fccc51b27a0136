"""The sections of a job file and their keys, read off the models."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from metered_fetch.job.model import Job
from metered_fetch.job.source import KeyPath
from metered_fetch.job.values import Section

ANY_NAME = "*"


@cache
def sections() -> dict[tuple[str, ...], type[Section]]:
    """Every section by its path, in which `*` stands for a field's or a host's name."""
    return dict(_sections_in(Job, ()))


def keys_of(section: type[Section]) -> list[str]:
    return [info.alias or name for name, info in section.model_fields.items()]


def section_at(key_path: KeyPath) -> type[Section] | None:
    path: tuple[str, ...] = ()
    for part in key_path:
        if isinstance(part, str) and not (part == "within" and path[-1:] == ("within",)):
            path = (*path, ANY_NAME if (*path, ANY_NAME) in sections() else part)
    return sections().get(path)


def _sections_in(annotation: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], type[Section]]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Section):
        yield path, annotation
        for name, info in annotation.model_fields.items():
            # `within` nests to any depth, and is the same section at each.
            if (name,) != path[-1:] or name != "within":
                yield from _sections_in(info.annotation, (*path, name))
    for argument in get_args(annotation):
        yield from _sections_in(argument, (*path, ANY_NAME) if get_origin(annotation) is dict else path)
