"""Changes the selectors in a job file, and leaves every other character as it is."""

from __future__ import annotations

import codecs
import json
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from metered_fetch.errors import JobError
from metered_fetch.job.document import LOADER, without_blank_tabs
from metered_fetch.job.fields import ENGINES, FieldSpec, Items, Query
from metered_fetch.job.loader import load_job
from metered_fetch.job.model import Job
from metered_fetch.job.web import normal_host

SELECTOR_KEYS = (*ENGINES, "within", "attr", "regex", "value", "page", "fallback")

Splice = tuple[int, int, str]
_is_plain = re.compile(r"(?!(?:null|true|false|yes|no|y|n|on|off)$)\.?[a-z_][\w.-]*", re.I | re.A).fullmatch
_MARKS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))


def flow(value: object, *, as_json: bool = False) -> str:
    """YAML on one line, in which any text stays text."""
    if as_json or not isinstance(value, dict | list | str):
        return json.dumps(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if _is_plain(value):
        return value
    return "'" + value.replace("'", "''") + "'" if value.isprintable() else json.dumps(value)


def stated(selector: Query) -> dict[str, Any]:
    """Return a field, a selector or `items` as a job file has it."""
    return selector.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def other_settings(spec: Query) -> dict[str, Any]:
    """Return what it states besides where to look."""
    return {key: value for key, value in stated(spec).items() if key not in SELECTOR_KEYS}


def replace_selectors(job: Job, changes: Mapping[tuple[str, ...], Mapping[str, Any]]) -> None:
    """Make all the changes or none. Each is the key path of a field or of `items`, and its new selector keys.

    What the job takes from defaults.yaml, or a host from the job, is overridden and not edited, as others share it.
    """
    if job.path is None:
        raise JobError(f"{job.id} has no file to edit.")
    content = job.path.read_bytes()
    mark, encoding = next((each for each in _MARKS if content.startswith(each[0])), (b"", "utf-8"))
    text, expected = content[len(mark) :].decode(encoding), job.model_dump(by_alias=True)
    for key_path, keys in changes.items():
        spec, is_inherited = _spec_at(job, key_path)
        was, settings = stated(spec), other_settings(spec)
        text = _edited(text, key_path, {**keys, **(settings if is_inherited else {})}, was, is_inherited)
        section = expected
        for key in key_path[:-1]:
            section = section[key]
        model = FieldSpec if key_path[-2:-1] == ("fields",) else Items
        section[key_path[-1]] = model.model_validate({**keys, **settings}).model_dump(by_alias=True)
    _replace_if_as_meant(job.path, mark + text.encode(encoding), expected)


def _spec_at(job: Job, key_path: Sequence[str]) -> tuple[Any, bool]:
    """Return what is in force there, and whether a host only inherits it."""
    host = key_path[1] if key_path[0] == "hosts" else None
    rules, own = job.rules(host), job.hosts[host] if host else job
    if key_path[-2:-1] == ("fields",):
        return rules.fields[key_path[-1]], key_path[-1] not in own.fields
    return rules.items, own.items is None


def _replace_if_as_meant(path: Path, content: bytes, expected: dict[str, Any]) -> None:
    # Beside the job, so that the same defaults apply. Hidden files are not jobs.
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        draft.write_bytes(content)
        try:
            is_as_meant = load_job(draft).model_dump(by_alias=True) == expected
        except JobError:
            is_as_meant = False
        if not is_as_meant:
            raise JobError(
                f"{path} was not changed, as the edit would not mean just what is proposed. The setting may be "
                "shared through a YAML anchor, or merged with defaults.yaml. Make the change by hand."
            )
        if path.is_symlink():
            path.write_bytes(content)
        else:
            shutil.copymode(path, draft)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _edited(
    text: str, key_path: Sequence[str], keys: dict[str, Any], was: Mapping[str, Any], is_inherited: bool
) -> str:
    documents = yaml.compose_all(without_blank_tabs(text), LOADER)
    node = next(each for each in documents if isinstance(each, yaml.MappingNode))
    editor, missing = _Editor(text, as_json=node.flow_style and node.value[0][0].style == '"'), list(key_path)
    while missing and isinstance(child := _child(node, missing[0]), yaml.MappingNode):
        node, missing = child, missing[1:]
    own = [] if missing else [pair for pair in node.value if pair[0].value in SELECTOR_KEYS]
    # Null takes away what defaults.yaml or a merge key would add.
    left_over = (was.keys() & SELECTOR_KEYS) - keys.keys() - {key.value for key, _ in own} - set(ENGINES)
    keys = keys | dict.fromkeys(() if is_inherited else sorted(left_over))
    for key in reversed(missing):
        keys = {key: keys}
    if missing:
        own = [pair for pair in node.value if pair[0].value == missing[0]]
    for start, end, new in sorted(editor.splices(node, own, keys), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _child(node: Any, name: str) -> Any:
    for key, value in node.value:
        try:
            if key.value.strip() == name or ("." in name and normal_host(key.value) == name):
                return value
        except ValueError:
            continue
    return None


class _Editor:
    def __init__(self, text: str, *, as_json: bool) -> None:
        self._text, self._as_json = text, as_json
        self._newline = next(iter(re.findall(r"\r\n|\r|\n", text[:10_000])), "\n")

    def splices(self, node: Any, old: Sequence[Any], keys: Mapping[str, Any]) -> Iterator[Splice]:
        """Put `keys` in the place of the `old` pairs of a mapping, or else at its end."""
        pairs = [
            f"{flow(key, as_json=self._as_json)}: {flow(value, as_json=self._as_json)}"
            for key, value in keys.items()
        ]
        spans = [(key.start_mark.index, self._end(value)) for key, value in old]
        comments = [comment for span in spans for comment in self._comments(node, *span)]
        if node.flow_style:
            kept = "".join(
                f"{comment}{self._newline}{' ' * (node.start_mark.column + 1)}" for comment in comments
            )
            yield from self._in_flow(node, spans, kept + ", ".join(pairs))
            return
        indent = self._newline + " " * node.value[0][0].start_mark.column
        if spans:
            yield *spans[0], indent.join([*comments, pairs.pop(0)])
        at = self._line_end(spans[0][1] if spans else self._end(node))
        yield at, at, "".join(indent + pair for pair in pairs)
        for start, end in spans[1:]:
            line_end = self._line_end(end)
            if rest := self._text[end:line_end].strip():
                yield start, line_end, rest
            else:
                yield len(self._text[:start].rstrip(" ").removesuffix(self._newline)), line_end, ""

    def _in_flow(self, node: Any, spans: Sequence[tuple[int, int]], pairs: str) -> Iterator[Splice]:
        if not spans:
            at = self._end(node.value[-1][1]) if node.value else node.end_mark.index - 1
            yield at, at, ", " * bool(node.value) + pairs
            return
        yield *spans[0], pairs
        for start, end in spans[1:]:
            before = self._text[:start].rstrip()
            if (
                before.endswith(",")
                and "#" not in re.split("[\r\n]", before)[-1].rpartition("'")[2].rpartition('"')[2]
            ):
                yield len(before) - 1, end, ""
            else:
                yield start, end + len(re.findall(r"^\s*,|$", self._text[end:])[0]), ""

    def _end(self, node: Any) -> int:
        """A block's own end lies past the comments that follow it."""
        if isinstance(node, yaml.ScalarNode) or node.flow_style:
            return len(self._text[: node.end_mark.index].rstrip())
        return self._end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])

    def _line_end(self, index: int) -> int:
        return index + len(re.split("[\r\n]", self._text[index:], maxsplit=1)[0])

    def _comments(self, node: Any, start: int, end: int) -> list[str]:
        between = list(self._text[start:end])
        for scalar in _scalars(node):
            for index in range(max(scalar.start_mark.index, start), min(scalar.end_mark.index, end)):
                between[index - start] = " "
        return [each.rstrip() for each in re.findall(r"#[^\r\n]*", "".join(between))]


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, yaml.ScalarNode):
        yield node
    else:
        for part in node.value:
            for each in part if isinstance(part, tuple) else [part]:
                yield from _scalars(each)
