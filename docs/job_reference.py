"""Writes docs/reference/job-reference.md from the models: `python -m docs.job_reference [PAGE]`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metered_fetch.job.document import MAX_ALIASED_VALUES, MAX_BYTES, MAX_DEPTH
from metered_fetch.job.fields import FieldSpec
from metered_fetch.job.model import TAKEN_NAMES, Job
from metered_fetch.job.outline import ANY_NAME, keys_of, sections
from metered_fetch.job.schema import meanings
from metered_fetch.job.steps import StepField
from metered_fetch.job.values import Section

_TYPE_NAMES = {"number": "number", "string": "text", "integer": "whole number", "boolean": "true or false"}
_INTRODUCTION = f"""\
# Job reference

<!-- Written by `python -m docs.job_reference`. Edit the models in provider/metered_fetch/job/. -->

This page lists every key of a job file. A job is one `.yaml` or `.yml` file, such as:

```yaml
id: shop
schedule: "@daily"
discover:
  site: https://shop.example
auto: product
```

`metered-fetch check` validates it, and `metered-fetch schema` prints a JSON Schema for your editor.
[Fields](fields.md) explains selectors, and the [glossary](glossary.md) defines the terms.

## Writing values

| Kind | Written |
|---|---|
| duration | `500ms`, `0.1s`, `15m`, `2h`, `1d`, or `0` |
| rate | `5/s`, `100/m`, `10000/h`, `1/10s` or `unlimited` |
| percentage | `95%` |
| date or time | `2026-12-01` or `2026-12-01T02:00`, in the job's `timezone` unless it has an offset |
| text | as typed: `no`, `007` and `1.10` stay text |
| list | `[a, b]`, one `- item` a line, or a single value |

Quote a value that starts with `*`, `@`, `#`, `[` or `{{{{`. Use single quotes around backslashes. A key with
nothing after it counts as not set.

Files are UTF-8, or UTF-16 with a byte order mark. A file may have {MAX_BYTES // 2**20} MiB,
nest {MAX_DEPTH} deep, and repeat {MAX_ALIASED_VALUES:,} values through aliases.

## Defaults and folders

A `defaults.yaml` beside the jobs supplies defaults for all of them. Mappings merge key by key; a list or a single value
replaces the default, and `null` removes it. An error in a default points into `defaults.yaml`.

If two files have the same id, the file named after the id keeps it, or else the first by name.
The other is an error.

## Schedules

| `schedule` | Runs |
|---|---|
| `"0 2 * * *"` | by cron (five parts), in `timezone` |
| `"@hourly"`, `"@daily"`, `"@weekly"`, `"@monthly"`, `"@quarterly"`, `"@yearly"` | at the start of each |
| `15m`, `6h`, `1d`: minutes that divide the hour, hours that divide the day | on the clock, as cron would |
| any other duration, such as `90m` | that long after the last run |
| `{{assets: [s3://bucket/list]}}` | on an event for any of the assets |

When the clocks change, a daily time that is skipped runs an hour later, and one that is repeated runs once,
the second time.

## Templates

`urls`, `sitemaps`, a listing's `url`, a crawl's `start`, `params`, `headers` and every part of a step's request are
Jinja templates, rendered in a sandbox.

| Name | Value |
|---|---|
| `ds`, `ds_nodash`, `ts` | the logical date as `2026-12-01`, `20261201` and ISO 8601, in `timezone` |
| `logical_date`, `window_start` | the run's time and the scheduled time before it, as pendulum objects |
| `macros` | Airflow's macros |
| `conn` | Airflow's connections, in `headers`, `params` and steps |
| `row`, `cursor`, `page` | in [steps](steps.md) only |

The filters `ds`, `ds_nodash`, `ts`, `ts_nodash` and `ts_nodash_with_tz` format a date. `b64encode` gives Base64,
for Basic authentication.

## Reserved names

No field may be called {", ".join(f"`{name}`" for name in TAKEN_NAMES)}, in any case.
"""


def reference() -> str:
    """Return the page's Markdown."""
    schema = Job.model_json_schema()
    by_name = schema["$defs"] | {"Job": schema}
    titles: dict[type[Section], str] = {}
    # A section that steps share with the job is named after its place in the job.
    for path, section in sorted(sections().items(), key=lambda each: each[0][:2] == ("discover", "steps")):
        titles.setdefault(section, ".".join(path).replace(ANY_NAME, "NAME") or "Top level")
    links = {section.__name__: title for section, title in titles.items()}
    blocks = ("\n".join(_block(section, by_name[section.__name__], links)) for section in titles)
    return "\n".join([_INTRODUCTION, *blocks])


def _block(section: type[Section], schema: dict[str, Any], links: dict[str, str]) -> Iterator[str]:
    yield f"## {links[section.__name__]}\n\n{schema['description']}\n"
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    defaults = section.model_construct().model_dump(mode="json", by_alias=True)
    meaning = meanings(section)
    inherited = keys_of(FieldSpec) if section is StepField else []
    for key, setting in schema["properties"].items():
        if key in inherited:
            continue
        default = "required" if key in schema.get("required", ()) else _default(defaults[key])
        yield f"| `{key}` | {_kind(setting, links)} | {default} | {meaning[key]} |"
    yield ""


def _default(value: object) -> str:
    if value is None or isinstance(value, list | dict):
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _kind(schema: dict[str, Any], links: dict[str, str]) -> str:
    if "$ref" in schema:
        title = links[schema["$ref"].rpartition("/")[2]]
        return f"[{title}](#{title.lower().replace('.', '')})"
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        if choices[0].get("type") == "array":
            return f"{_kind(choices[0]['items'], links)}, or a list"
        return " or ".join(_kind(choice, links) for choice in choices if choice.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{word}`" for word in schema["enum"])
    if "type" not in schema:
        return "any value"
    if schema["type"] == "object":
        values = schema.get("additionalProperties")
        return f"names to {_kind(values, links) if isinstance(values, dict) and values else 'any value'}"
    return str(schema.get("$comment") or _TYPE_NAMES[schema["type"]])


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else "docs/reference/job-reference.md").write_text(
        reference(), encoding="utf-8"
    )
