"""Templates in URLs, parameters and headers, rendered in Jinja's sandbox.

A template may hold a secret, so no message here quotes one.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import lru_cache

import pendulum
from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from metered_fetch.errors import JobError, MeteredFetchError
from metered_fetch.job.spelling import did_you_mean

DATE_NAMES = ("ds", "ds_nodash", "ts", "logical_date", "window_start")


def _refuse_none(value: object) -> object:
    # Jinja would send the word "None" for a connection that has no password.
    if value is None:
        raise UndefinedError("a value is not set")
    return value


def _b64encode(text: object) -> str:
    return base64.b64encode(str(text).encode()).decode()


def new_sandbox(finalize: Callable[..., object]) -> ImmutableSandboxedEnvironment:
    """`finalize` turns each inserted value into its text."""
    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=finalize)
    sandbox.filters.update(
        ds=lambda moment: moment.strftime("%Y-%m-%d"),
        ds_nodash=lambda moment: moment.strftime("%Y%m%d"),
        ts=lambda moment: moment.isoformat(),
        ts_nodash=lambda moment: moment.strftime("%Y%m%dT%H%M%S"),
        ts_nodash_with_tz=lambda moment: moment.isoformat().replace("-", "", 2).replace(":", ""),
        b64encode=_b64encode,
    )
    return sandbox


_SANDBOX = new_sandbox(_refuse_none)


def date_variables(
    logical_date: datetime, window_start: datetime, timezone: str, macros: object
) -> dict[str, object]:
    """Return what every template sees, with the dates in the job's timezone."""
    local = pendulum.instance(logical_date).in_timezone(timezone)
    return {
        **{name: _SANDBOX.call_filter(name, local) for name in ("ds", "ds_nodash", "ts")},
        "logical_date": local,
        "window_start": pendulum.instance(window_start).in_timezone(timezone),
        "macros": macros,
    }


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def as_template(expression: str) -> str:
    """A condition may be written with or without its braces."""
    return expression.strip() if is_template(expression) else f"{{{{ {expression} }}}}"


def render(template: str, variables: Mapping[str, object]) -> str:
    if not is_template(template):
        return template
    try:
        return _compiled(template).render(variables)
    except MeteredFetchError:
        raise
    except Exception as error:
        if "conn" not in variables:
            cause = f"{type(error).__name__}: {error}"
        elif isinstance(error, UndefinedError):
            cause = "it uses a name, or a part of a connection, that is not set"
        else:
            cause = type(error).__name__
    # Raised out here so that no traceback chains to an error that quotes a connection's values.
    where = "fetch.headers or fetch.params" if "conn" in variables else "discover or fetch.params"
    raise JobError(f"A template could not be rendered ({cause}). Correct it under {where}.")


def carries_date(template: str) -> bool:
    """Whether the rendered text depends on the run's date."""
    return not names_in(template).isdisjoint(DATE_NAMES)


def uses_conn(template: str) -> bool:
    """Whether the rendered text holds a part of a connection, and so is a secret."""
    try:
        return "conn" in names_in(template)
    except TemplateSyntaxError:
        return False


def conn_expressions(template: str) -> list[str]:
    """Return each `{{ ... }}` that uses `conn`."""
    return list(filter(uses_conn, re.findall(r"(?s)\{\{.*?\}\}", template))) if "conn" in template else []


def check_template(template: str, known: Collection[str]) -> None:
    """Raise ValueError for wrong syntax or a name that is not among `known`."""
    if not is_template(template):
        return
    try:
        unknown = sorted(names_in(template).difference(known))
    except (TemplateSyntaxError, RecursionError) as error:
        detail = "" if "conn" in known else f" ({str(error).rstrip('.')})"
        raise ValueError(f"the template's syntax is wrong{detail}; write it like {{{{ ds }}}}") from None
    if "conn" in unknown:
        raise ValueError("in this URL `conn` can be used only inside {{ }}, and after the host")
    if unknown:
        hint = did_you_mean(unknown[0], known) or f"; it can use {', '.join(known)}"
        name = "a name" if "conn" in known else repr(unknown[0])
        raise ValueError(f"the template uses {name}, which is not defined{hint}")


@lru_cache(maxsize=1024)
def _compiled(template: str) -> Template:
    return _SANDBOX.from_string(template)


@lru_cache(maxsize=1024)
def names_in(template: str) -> frozenset[str]:
    if not is_template(template):
        return frozenset()
    return frozenset(meta.find_undeclared_variables(_SANDBOX.parse(template)))


@lru_cache(maxsize=1024)
def row_names_in(template: str, holder: str = "row") -> frozenset[str]:
    """Return the names that follow `row.`, or stand in `row["..."]`."""
    if holder not in names_in(template):
        return frozenset()
    tree, row = _SANDBOX.parse(template), nodes.Name(holder, "load")
    by_dot = (each.attr for each in tree.find_all(nodes.Getattr) if each.node == row)
    keys = (each.arg for each in tree.find_all(nodes.Getitem) if each.node == row)
    return frozenset([*by_dot, *(str(key.value) for key in keys if isinstance(key, nodes.Const))])
