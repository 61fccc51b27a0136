"""Places in a job file, and how an error shows them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from metered_fetch.errors import JobError
from metered_fetch.job.web import HEADER_NAME

KeyPath = tuple[str | int, ...]

MAX_SHOWN = 50
_MAX_WIDTH = 160
_HEADERS = re.compile(r"\bh[ea]+d\w*\W?\s*[:=]", re.IGNORECASE)
_SECRET_KEY = re.compile(
    rf"{_HEADERS.pattern}|(authorization|cookie|token|secret|password|key)\W?\s*[:=]|\bbearer\b",
    re.IGNORECASE,
)
_LEADING_KEY = re.compile(r"\s*(- )?[\w-]+:")


@dataclass(frozen=True)
class Source:
    """The text of one file."""

    path: Path
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.splitlines()

    def shown(self, number: int) -> str:
        """Return a line, cut short where a header's value may begin.

        This goes by the text alone, since the file may not parse or may have the header in a wrong place.
        """
        line = self.lines[number] if number < len(self.lines) else ""
        if number in self._lines_under_headers:
            return up_to(line, _LEADING_KEY.match(line))
        secret = _SECRET_KEY.search(line)
        return up_to(line, secret) if secret else line

    @cached_property
    def _lines_under_headers(self) -> set[int]:
        numbers = set()
        headers_indent = None
        for number, line in enumerate(self.lines):
            indent = len(line.expandtabs()) - len(line.expandtabs().lstrip())
            if headers_indent is not None:
                if indent <= headers_indent and re.match(r"\s*[a-z0-9_.]+:", line):
                    headers_indent = None
                else:
                    numbers.add(number)
            if headers_indent is None and _HEADERS.search(line):
                headers_indent = indent
        return numbers


def up_to(line: str, match: re.Match[str] | None) -> str:
    kept = line[: match.end()] if match else ""
    return line if kept == line.rstrip() else f"{kept} ..."


class Spot(NamedTuple):
    """A line and column, counted from 0."""

    source: Source
    line: int
    column: int


@dataclass(frozen=True)
class Mistake:
    """One thing that is wrong with a job."""

    key_path: KeyPath
    message: str
    spot: Spot | None = None
    about_key: bool = False
    """The key is at fault. Its value is not shown, as there is no telling what it is."""

    def __str__(self) -> str:
        text = f"{_label(self.key_path)}: {self.message}" if self.key_path else self.message
        if self.spot is None:
            return text
        source, number, column = self.spot
        line = source.shown(number)
        if self.about_key:
            line = up_to(line, re.match(rf".{{0,{column}}}[^:=]*[:=]?", line))
        return f"{source.path}:{number + 1}:{column + 1}: {text}{_pointing_at(line, column)}"


def _pointing_at(line: str, column: int) -> str:
    if not line.strip(" ."):
        return ""
    skipped = max(0, min(column, len(line)) - _MAX_WIDTH // 2) if len(line) > _MAX_WIDTH else 0
    shown = "".join(c if c.isprintable() else " " for c in line[skipped : skipped + _MAX_WIDTH])
    return f"\n    {shown.rstrip()}\n    {' ' * min(column - skipped, len(shown))}^"


def _label(key_path: KeyPath) -> str:
    label = ""
    for parent, part in zip((None, *key_path), key_path, strict=False):
        if parent == "headers" and not HEADER_NAME.fullmatch(str(part)):
            break  # `{Name:value}` is one key to YAML.
        label += f"[{part}]" if isinstance(part, int) else f".{re.sub(r'(?s)([:=])[^0-9].*', '', part)[:80]}"
    return label.removeprefix(".")


def job_error(mistakes: Iterable[Mistake]) -> JobError:
    """Return one error that lists the mistakes in the order of their lines."""
    ordered = sorted(mistakes, key=lambda m: (str(m.spot.source.path), *m.spot[1:]) if m.spot else ("", 0, 0))
    lines = [str(mistake) for mistake in ordered[:MAX_SHOWN]]
    if len(ordered) > MAX_SHOWN:
        lines.append(f"... and {len(ordered) - MAX_SHOWN} more")
    return JobError("\n".join(lines))
