"""What Airflow shows of a job in its DAG's documentation."""

from __future__ import annotations

import re
from typing import Any

import yaml

from metered_fetch.job.model import Job
from metered_fetch.policy.job_secrets import secrets_in_path
from metered_fetch.policy.secrets import MASK, is_secret_name, mask

_BODIES = ("params", "form", "json")
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def job_docs(job: Job) -> str:
    """Show the stated settings, defaults.yaml's included. The file's own text may have secrets in comments."""
    stated = _without_secrets(job.model_dump(mode="json", exclude_unset=True, by_alias=True))
    heading = f"# {job.path.name}\n" if job.path else ""
    return code_block(
        heading + yaml.dump(stated, Dumper=_Dumper, sort_keys=False, allow_unicode=True), "yaml"
    )


def code_block(text: str, language: str = "text") -> str:
    """Fence text so that nothing in it is read as Markdown or HTML."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}\n"


def _without_secrets(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {
            name: MASK if _is_secret(key, name) else _without_secrets(item, key if key in _BODIES else name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(item, key) for item in value]
    if isinstance(value, str):
        return mask(value, (secret for _, secret in secrets_in_path(value)))
    return value


def _is_secret(section: str, name: str) -> bool:
    return section in ("headers", "args") or (section in _BODIES and is_secret_name(str(name)))
