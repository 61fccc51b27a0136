"""A page to its rows, by a job's fields for its host and the job's parser."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping

from metered_fetch.job.auto import AutoField
from metered_fetch.job.coherence import declared_fields
from metered_fetch.job.fields import FieldSpec
from metered_fetch.job.loader import error_at
from metered_fetch.job.model import Job
from metered_fetch.parsing.field import Cells, FieldReader, Problem, unpacked
from metered_fetch.parsing.page import Page
from metered_fetch.parsing.records import Reading, RecordReader, read_within_limits
from metered_fetch.parsing.worker import Worker
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.reasons import Check

__all__ = ["PageReader", "Problem", "Reading", "load_parser"]

Parser = Callable[[Envelope], object]


def load_parser(path: str) -> Parser:
    """Raises ValueError."""
    try:
        function: Parser = pkgutil.resolve_name(path)
    except Exception as error:
        raise ValueError(
            f"{path} cannot be imported ({type(error).__name__}: {error}); install its module, "
            "or put it in a folder on PYTHONPATH"
        ) from None
    if not callable(function):
        raise ValueError(f"{path} is not a function; name one that takes an Envelope")
    return function


def load_auto(kind: str) -> None:
    """Raises ValueError."""
    if kind == "article":
        from metered_fetch.parsing.auto.article import load_extractor

        load_extractor()


def _is_the_parsers(spec: FieldSpec) -> bool:
    return not spec.selectors and not isinstance(spec, AutoField)


class PageReader:
    """Reads the fields of a job whose selectors have passed `check_selectors`."""

    def __init__(self, job: Job, *, traces: bool = False) -> None:
        """With `traces`, each reading says where its values came from."""
        self._columns = dict.fromkeys(name for _, name, _ in declared_fields(job))
        self._rules = job.all_rules()
        self._selected = {
            key: RecordReader(
                {name: spec for name, spec in rules.fields.items() if not _is_the_parsers(spec)},
                rules.items,
                traces=traces,
            )
            for key, rules in self._rules.items()
        }
        self._parsed = {
            key: [FieldReader(name, spec) for name, spec in rules.fields.items() if _is_the_parsers(spec)]
            for key, rules in self._rules.items()
        }
        self._worker: Worker[Reading] = Worker()
        try:
            self._parser = load_parser(job.parser) if job.parser else None
        except ValueError as error:
            raise error_at(job, ("parser",), str(error)) from None

    def read(self, envelope: Envelope, host_key: str | None) -> Reading:
        """Each row has every column of the job."""
        if not self._rules[host_key].fields:
            return Reading([self._columns.copy()])
        reading = read_within_limits(self._worker, self.select, envelope, host_key)
        return self.completed(reading, lambda: envelope, host_key)

    def select(self, envelope: Envelope, host_key: str | None) -> Reading:
        """The first half of `read`: the selectors, in this process and with no limit on the time."""
        if not self._rules[host_key].fields:
            return Reading([{}])
        return self._selected[host_key].read_page(Page(envelope))

    def completed(self, reading: Reading, envelope: Callable[[], Envelope], host_key: str | None) -> Reading:
        """The second half: the job's parser, and the columns that only other hosts have."""
        if self._parsed[host_key] and (reading.rows or not reading.failure):
            reading = self._with_parsed(reading, envelope(), host_key)
        if reading.rows and list(reading.rows[0]) != list(self._columns):
            reading.rows = [self._columns | row for row in reading.rows]
        return reading

    def _with_parsed(self, reading: Reading, envelope: Envelope, host_key: str | None) -> Reading:
        """The parser is the user's own code, which may keep state or be slow, so it runs in this process."""
        try:
            result = self._parser(envelope) if self._parser else {}
        except Exception as error:
            return Reading.failed(Check.PARSER, "no exception", f"{type(error).__name__}: {error}")
        rows = [result] if isinstance(result, Mapping) else result
        if not isinstance(rows, list) or not all(isinstance(row, Mapping) for row in rows):
            return Reading.failed(Check.PARSER, "a dict or a list of dicts", f"a {type(result).__name__}")
        if self._rules[host_key].items and len(rows) > 1:
            return Reading.failed(
                Check.PARSER, "one dict, since `items` makes the rows", f"a list of {len(rows)}"
            )
        if unknown := sorted({str(key) for row in rows for key in row}.difference(self._columns)):
            return Reading.failed(Check.PARSER, "only keys declared under `fields`", ", ".join(unknown))
        if not (rows and reading.rows):
            return Reading([], reading.problems)
        page, parsed = Page(envelope), [dict[str, object]() for _ in rows]
        for reader in self._parsed[host_key]:
            cells = [reader.converted(unpacked(row.get(reader.name), reader.spec), page) for row in rows]
            for row, value in zip(parsed, reading.add(reader, Cells.of(cells)), strict=True):
                row[reader.name] = value
        reading.rows = [selected | row for selected in reading.rows for row in parsed]
        if reading.sources is not None and self._parser:
            reading.sources |= {reader.name: ["the parser"] for reader in self._parsed[host_key]}
        return reading
