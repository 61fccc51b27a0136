"""The templates' environment, in which every value is escaped, and the policy that lets nothing else load or run."""

from __future__ import annotations

import base64
import hashlib
import os
import time
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from metered_fetch.job.money import cost_of
from metered_fetch.job.values import format_duration, format_rate


def allowing(source: str) -> str:
    """Return what lets this one inline style or script through a Content-Security-Policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_STYLE = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
POLICY = f"default-src 'none'; style-src {allowing(_STYLE)}; base-uri 'none'; form-action 'self'"


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Compiling the report takes ten times as long as rendering it. Jinja keeps these in a private temporary folder."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def environment(*packages: str) -> jinja2.Environment:
    """Return an environment over the report's templates and those of `packages`."""
    loaders = [jinja2.PackageLoader(package) for package in (__package__, *packages)]
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # Jinja notices a changed template, but not a change to the settings here.
    with suppress(OSError, RuntimeError):
        made.bytecode_cache = _CompiledTemplates(pattern=f"metered-fetch-{os.stat(__file__).st_mtime_ns}-%s")
    made.globals.update(style=Markup(_STYLE), policy=POLICY)
    made.filters.update(
        number="{:,}".format,
        duration=format_duration,
        rate=format_rate,
        money=cost_of,
        when=_when,
        ago=ago,
        share=_share,
        with_code=_with_code,
    )
    return made


def ago(moment: datetime | float) -> str:
    seconds = time.time() - (moment.timestamp() if isinstance(moment, datetime) else moment)
    return f"{format_duration(round(seconds))} ago" if seconds >= 1 else "just now"


def _when(moment: datetime | float) -> str:
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, timezone.utc)
    return f"{moment.astimezone(timezone.utc):%Y-%m-%d %H:%M:%S}".removesuffix(":00") + " UTC"


def _share(part: int, whole: int) -> str:
    # A run with a failure never reads 100%.
    return f"{min(round(100 * part / whole, 1), 100 if part == whole else 99.9):g}%" if whole else ""


def _with_code(text: str) -> Markup:
    """Set what one of our messages has between backticks as code."""
    parts = enumerate(text.split("`") if text.count("`") % 2 == 0 else [text])
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)
