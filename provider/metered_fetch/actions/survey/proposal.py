"""A proposed job, and its file. Whatever a site supplied is written as quoted text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from metered_fetch.job.edit import flow

FIRST_LIMIT = 500
_JOB = """\
id: {id}
schedule: "@daily"
connection: direct  # or the Airflow connection of a fetch API

discover:
{discover}

{extract}fetch:
  rate: 1/s  # a slower Crawl-delay in robots.txt wins

{columns}

budget: {{per_run: 1000, per_day: 5000, per_month: 50000}}  # requests, when fetching directly
"""
_LIMIT = f"  limit: {FIRST_LIMIT}  # pages a run; raise it, and the budget, once `plan` shows what you want"
_OWN_FIELDS = """\
# fields:  # these replace or add to the columns of `auto`
#   heading: {css: h2}"""
_PLAIN_FIELDS = """\
# auto: product  # or article: a table with no selectors
fields:
  title: {css: title}
  # price: {css: .price, type: decimal, required: true}"""


@dataclass
class Proposal:
    settings: dict[str, Any]
    """Keys of a job file."""
    notes: list[str] = field(default_factory=list)
    """What was found, for the user."""


def job_text(job_id: str, settings: dict[str, Any]) -> str:
    columns = [f"auto: {settings['auto']}\n{_OWN_FIELDS}"] if "auto" in settings else []
    columns += _block({"items": settings["items"]} if "items" in settings else {}, "", 0)
    columns += _block({"fields": settings["fields"]} if "fields" in settings else {}, "", 1)
    # A crawl or a chain of pages has its own bound.
    extract = [_LIMIT] if {"crawl", "steps"}.isdisjoint(settings["discover"]) else []
    extract += _block(settings.get("extract", {}), "  ", 0)
    return _JOB.format(
        id=flow(job_id),
        discover="\n".join(_block(with_literal_urls(settings["discover"]), "  ", 2)),
        extract="".join(f"{line}\n" for line in ("extract:", *extract, "")) if extract else "",
        columns="\n".join(columns) or _PLAIN_FIELDS,
    )


def literal(url: str) -> str:
    """A job's URLs are templates, and these come from the site."""
    return url.replace("{", "%7B").replace("}", "%7D")


def with_literal_urls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_literal_urls(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(with_literal_urls, value))
    return literal(value) if isinstance(value, str) and value.startswith(("http://", "https://")) else value


def _block(settings: dict[str, Any], indent: str, depth: int) -> Iterator[str]:
    """Yield YAML with a line for each key, down to `depth` levels. What is deeper is written inline."""
    for key, value in settings.items():
        if depth and isinstance(value, dict):
            yield f"{indent}{flow(key)}:"
            yield from _block(value, f"{indent}  ", depth - 1)
        elif depth and isinstance(value, list) and isinstance(value[0], dict):
            first, *rest = _block(value[0], f"{indent}    ", 0)
            yield from (f"{indent}{key}:", f"{indent}  - {first.lstrip()}", *rest)
        else:
            yield f"{indent}{flow(key)}: {flow(value)}"
