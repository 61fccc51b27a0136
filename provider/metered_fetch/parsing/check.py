"""The checks of a job that need the parsers, and so are too heavy for parsing a DAG."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from functools import partial

from lxml import etree
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from metered_fetch.job.auto import AutoField
from metered_fetch.job.coherence import declared_fields
from metered_fetch.job.fields import FieldSpec, Query
from metered_fetch.job.loader import errors_at
from metered_fetch.job.model import Job
from metered_fetch.job.source import KeyPath
from metered_fetch.job.spelling import did_you_mean
from metered_fetch.job.step_checks import step_fields
from metered_fetch.job.step_templates import is_one_expression
from metered_fetch.job.templates import as_template, check_template, row_names_in
from metered_fetch.parsing.cldr import family
from metered_fetch.parsing.exact_json import compile_jmespath
from metered_fetch.parsing.reader import load_auto, load_parser
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.xpath import compile_xpath, evaluator_for

_Check = tuple[KeyPath, Callable[[str], object], str | None]


def check_selectors(job: Job) -> None:
    """Raise a JobError for every selector, date setting or parser that could not work on any page."""
    problems = []
    for path, check, text in _checks(job):
        try:
            if text is not None:
                check(text)
        except (ValueError, BadValue) as error:
            problems.append((path, str(error)))
    if problems:
        raise errors_at(job, problems)


def _checks(job: Job) -> Iterator[_Check]:
    yield ("parser",), load_parser, job.parser
    yield ("auto",), load_auto, job.auto
    for index, listing in enumerate(job.discover.listing):
        yield ("discover", "listing", index, "links"), _css_or_jmespath, listing.links
        yield ("discover", "listing", index, "next"), _css_or_jmespath, listing.next
    yield from _query_checks(("items",), job.items)
    for host, overrides in job.hosts.items():
        yield from _query_checks(("hosts", host, "items"), overrides.items)
    for index, step in enumerate(job.discover.steps):
        yield from _query_checks(("discover", "steps", index, "items"), step.items)
        for name in ("next", "cursor", "total") if step.paginate else ():
            yield from _query_checks(
                ("discover", "steps", index, "paginate", name), getattr(step.paginate, name)
            )
    for path, _, spec in (*declared_fields(job), *step_fields(job)):
        yield from _query_checks(path, spec)
        for index, selector in enumerate(spec.fallback):
            yield from _query_checks((*path, "fallback", index), selector)
        yield (*path, "language"), _language, spec.language
        yield (*path, "date_format"), _date_format, spec.date_format
    for key, rules in job.all_rules().items():
        own = job.hosts[key].fields if key else rules.fields
        path = ("hosts", key, "fields") if key else ("fields",)
        yield from _template_checks(path, rules.fields, own)
    for index, step in enumerate(job.discover.steps):
        yield from _template_checks(("discover", "steps", index, "fields"), step.fields, step.fields)


def _template_checks(path: KeyPath, fields: Mapping[str, FieldSpec], own: Container[str]) -> Iterator[_Check]:
    above: tuple[str, ...] = ()
    for name, spec in fields.items():
        is_selected = bool(spec.selectors) or isinstance(spec, AutoField)
        if name in own:
            check = partial(_template, above, ("record", "url"))
            yield (*path, name, "value"), check, spec.value
            for index, selector in enumerate(spec.fallback):
                yield (*path, name, "fallback", index, "value"), check, selector.value
            yield (*path, name, "where"), partial(_condition, above, is_selected), spec.where
        above += (name,) if is_selected else ()


def _template(above: Sequence[str], names: Sequence[str], template: str) -> None:
    check_template(template, names)
    for name in sorted(row_names_in(template, "record").difference(above)):
        raise ValueError(f"no field above this one is called {name!r}{did_you_mean(name, above)}")


def _condition(above: Sequence[str], is_selected: bool, condition: str) -> None:
    if not is_selected:
        raise ValueError("the parser fills this field, so leave records out there")
    _template(above, ("value", "record", "url"), template := as_template(condition))
    if not is_one_expression(template):
        raise ValueError("give one expression, such as value == 'shop'")


def _query_checks(path: KeyPath, query: Query | None) -> Iterator[_Check]:
    if query:
        yield (*path, "css"), _css, query.css
        yield (*path, "xpath"), _xpath, query.xpath
        yield (*path, "json"), _jmespath, query.jmespath
        yield from _query_checks((*path, "within"), query.within)


def _css(selector: str) -> None:
    try:
        LexborHTMLParser("<p>").css(selector)
    except SelectolaxError:
        hint = "check its brackets and pseudo-classes"
        if ":contains" in selector:
            hint = 'write :lexbor-contains("text")'
        elif selector.startswith(("/", "./")):
            hint = "it looks like `xpath`"
        raise ValueError(f"this is not a CSS selector; {hint}") from None


def _xpath(expression: str) -> None:
    try:
        compile_xpath(expression)(etree.Element("html"))
    except (etree.XPathError, TypeError, re.error) as error:
        hint = "; leave out namespace prefixes" if "prefix" in str(error) else ""
        raise ValueError(f"this is not an XPath 1.0 expression: {error}{hint}") from None
    # lxml looks at a predicate only when something matches.
    evaluator_for(expression)


def _jmespath(expression: str) -> None:
    try:
        compile_jmespath(expression)
    except ValueError as error:
        cause = "leave out the leading $." if expression.startswith("$") else str(error).split("\n")[0]
        raise ValueError(
            f"this is not a JMESPath expression: {cause.removesuffix(', for expression:')}"
        ) from None


def _css_or_jmespath(expression: str) -> None:
    for check in (_css, _jmespath):
        try:
            return check(expression)
        except ValueError:
            continue
    raise ValueError("this is neither a CSS selector nor a JMESPath expression")


def _language(language: str) -> None:
    try:
        family(language)
    except ValueError:
        raise ValueError(f"{language!r} is not a language code; write it like de or pt-BR") from None


def _date_format(date_format: str) -> None:
    if date_format in ("unix", "unix_ms"):
        return
    sample = datetime(2026, 11, 23, tzinfo=timezone.utc)
    try:
        is_whole = datetime.strptime(sample.strftime(date_format), date_format).date() == sample.date()  # noqa: DTZ007
    except (ValueError, re.error):
        is_whole = False
    if not is_whole:
        raise ValueError("give a strptime format with year, month and day, like %d.%m.%Y, or unix or unix_ms")
