"""Settings that are each valid but do not go together."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from metered_fetch.job.auto import AutoField, auto_types
from metered_fetch.job.fields import SCHEMA_ENGINES, FieldSpec, Items, Selector
from metered_fetch.job.model import TAKEN_NAMES, Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.job.source import KeyPath, Mistake
from metered_fetch.job.spelling import did_you_mean
from metered_fetch.job.step_checks import FileColumns, kept_columns, step_mistakes


def contradictions(job: Job, unknown: Collection[str] = ()) -> Iterator[Mistake]:
    """Skip the checks that rest on a key in `unknown`, whose value could not be read."""
    for check, keys in (
        (_dates, {"timezone"}),
        (_catchup, {"schedule", "start_date"}),
        (_columns, set()),
        (step_mistakes, {"items"}),
        (_key, {"discover", "fields", "hosts", "auto"}),
        (_step_scopes, set()),
        (_crawl, set()),
        (_sources, {"parser", "items", "fields", "hosts", "auto"}),
        (_scopes, {"items", "hosts"}),
        (_shifts, {"fields", "hosts", "auto"}),
        (_change_rules, {"discover", "fields", "hosts", "auto", "key", "items", "alerts"}),
    ):
        if keys.isdisjoint(unknown):
            yield from check(job)


def contradictions_with_files(job: Job, files: FileColumns) -> Iterator[Mistake]:
    """The checks that wait for the headers of the files under `for_each`."""
    yield from (*step_mistakes(job, files), *_columns(job, files), *_key(job, files))


def declared_fields(job: Job) -> Iterator[tuple[KeyPath, str, FieldSpec]]:
    """Yield the job's fields, those of `auto` among them, and then each host's, with their key paths and names."""
    for name, spec in job.with_auto(job.fields).items():
        yield ("fields", name) if name in job.fields else ("auto",), name, spec
    for host, overrides in job.hosts.items():
        specs = job.with_auto(overrides.fields)
        for name in overrides.fields:
            yield ("hosts", host, "fields", name), name, specs[name]


def _dates(job: Job) -> Iterator[Mistake]:
    schedule = Schedule.of(job)
    if schedule.start and schedule.end and schedule.end < schedule.start:
        yield Mistake(("end_date",), f"this is before start_date ({job.start_date}), so nothing would run")


def _catchup(job: Job) -> Iterator[Mistake]:
    if job.catchup and not isinstance(job.schedule, str):
        yield Mistake(("catchup",), "there are no runs to catch up on without a timed `schedule`; add one")
    elif job.catchup and job.start_date is None:
        yield Mistake(("catchup",), "this needs a start_date to catch up from")


def _columns(job: Job, files: FileColumns | None = None) -> Iterator[Mistake]:
    seen: dict[str, tuple[str, FieldSpec]] = {}
    handed_on = list(kept_columns(job, files or {}))
    own = {name for _, name, _ in declared_fields(job)}
    for path, name, _ in handed_on:
        if name in own:
            message = "the job's `fields` have this column too; rename one, or add `keep: false` here"
            yield Mistake(path, message, about_key=True)
    for path, name, spec in (*declared_fields(job), *(each for each in handed_on if each[1] not in own)):
        # Warehouses ignore the case of column names.
        first_name, first = seen.setdefault(name.lower(), (name, spec))
        if name.lower() in TAKEN_NAMES:
            message = f"every record already has a column {name.lower()!r}; use a name like item_{name}"
            yield Mistake(path, message, about_key=True)
        elif not name or name != name.strip() or ":" in name:
            yield Mistake(path, "a field's name cannot be empty, padded, or hold a colon", about_key=True)
        elif first_name != name:
            yield Mistake(path, f"this differs from {first_name!r} only in case; use one", about_key=True)
        elif first.column_type != spec.column_type:
            message = f"this is {spec.column_type} here and {first.column_type} before; a column has one type"
            yield Mistake((*path, "type"), message)


def _key(job: Job, files: FileColumns | None = None) -> Iterator[Mistake]:
    # A list's other columns are known only once it is read.
    if job.discover.file or (files is None and any(step.file for step in job.discover.steps)):
        return
    specs = {name: spec for _, name, spec in (*kept_columns(job, files or {}), *declared_fields(job))}
    for index, name in enumerate(job.key):
        if name not in (*specs, "url", "final_url"):
            yield Mistake(("key", index), f"the records have no column {name!r}{did_you_mean(name, specs)}")
        elif name in specs and specs[name].all:
            yield Mistake(("key", index), f"{name!r} is a list, and a key's columns hold one value each")


def _crawl(job: Job) -> Iterator[Mistake]:
    if job.discover.crawl is None:
        return
    if job.discover.connection:
        yield Mistake(
            ("discover", "connection"), "a crawl's pages are the run's, so it uses the job's `connection`"
        )
    for name in ("select", "tiers", "limit"):
        if getattr(job.extract, name) not in ("all", [], None):
            yield Mistake(
                ("extract", name), "a crawl fetches every page that it reaches; bound it with max_pages"
            )


def _step_scopes(job: Job) -> Iterator[Mistake]:
    for index, step in enumerate(job.discover.steps):
        for name, spec in step.fields.items():
            for selector in spec.selectors:
                if message := _out_of_scope(selector, None if selector.page else step.items):
                    yield Mistake(("discover", "steps", index, "fields", name), message)


def _sources(job: Job) -> Iterator[Mistake]:
    declared = list(declared_fields(job))
    if job.parser and all(spec.selectors or isinstance(spec, AutoField) for _, _, spec in declared):
        yield Mistake(
            ("parser",), "it fills the `fields` that have no selector, and there are none; add them"
        )
    if job.items and all(isinstance(spec, AutoField) for _, _, spec in declared):
        yield Mistake(("items",), "this needs `fields` to read from each item")
    # Such a field only declares a column for the hosts that say where its value is.
    placed = {name for _, name, spec in declared if spec.selectors or isinstance(spec, AutoField)}
    for path, name, spec in declared:
        if isinstance(spec, AutoField) and (spec.all or spec.type != auto_types(job.auto)[name]):
            wanted = auto_types(job.auto)[name]
            yield Mistake(
                path, f"`auto` reads this as one {wanted} value; give a selector to read it otherwise"
            )
        if not job.parser and name not in placed:
            yield Mistake(
                path, "give one of css, xpath, json, jsonld, schema, header or regex, or name a `parser`"
            )


def _scopes(job: Job) -> Iterator[Mistake]:
    mistakes: dict[KeyPath, Mistake] = {}
    for host, rules in job.all_rules().items():
        for name, spec in rules.fields.items():
            own = ("hosts", host) if host and name in job.hosts[host].fields else ()
            path = (*own, "fields", name)
            for selector in spec.selectors:
                if message := _out_of_scope(selector, None if selector.page else rules.items):
                    mistakes[path] = Mistake(path, message)
    return iter(mistakes.values())


def _out_of_scope(selector: Selector, items: Items | None) -> str | None:
    if selector.within:
        outer = _out_of_scope(selector.within, None if selector.within.page else items)
        return outer or _out_of_scope(selector.model_copy(update={"within": None}), None)
    in_data = items is not None and items.engine in ("json", *SCHEMA_ENGINES)
    if selector.attr and not selector.engine and (items is None or in_data):
        return "give css or xpath for the element that has this attribute"
    if in_data and selector.engine in ("css", "xpath"):
        return f"the items are data, which {selector.engine} cannot look in; use json, or add `page: true`"
    if items and (selector.xpath or "").lstrip("( ").startswith("/"):
        return (
            "an XPath that starts with / gives every item the same value; start it with . or add `page: true`"
        )
    if selector.engine in SCHEMA_ENGINES and not selector.expression[0].isupper() and not in_data:
        return "a JSON-LD path starts with a type, as in Product.offers.price"
    return None


def _change_rules(job: Job) -> Iterator[Mistake]:
    if job.alerts.changes and not job.alerts.notify:
        yield Mistake(("alerts", "changes"), "nobody would be told; add `notify`")
    specs = {name: spec for _, name, spec in (*kept_columns(job, {}), *declared_fields(job))}
    has_files = job.discover.file or any(step.file for step in job.discover.steps)
    for index, rule in enumerate(job.alerts.changes):
        path, spec = ("alerts", "changes", index, "field"), specs.get(rule.field or "")
        if rule.field is None:
            continue
        if job.items and not job.key:
            yield Mistake(path, "items with no `key` are only ever added and removed; give the job its key")
        elif spec is None and not has_files and not (rule.field == "url" and job.key):
            yield Mistake(path, f"the records have no field {rule.field!r}{did_you_mean(rule.field, specs)}")
        elif spec and rule.measures and (spec.all or spec.type not in ("integer", "decimal")):
            yield Mistake(path, "only a field of type integer or decimal can fall or rise")


def _shifts(job: Job) -> Iterator[Mistake]:
    numeric = {
        n for _, n, spec in declared_fields(job) if spec.type in ("integer", "decimal") and not spec.all
    }
    for name in job.expect.max_shift:
        if name not in numeric:
            message = f"this is not a field of type integer or decimal{did_you_mean(name, numeric)}"
            yield Mistake(("expect", "max_shift", name), message, about_key=True)
