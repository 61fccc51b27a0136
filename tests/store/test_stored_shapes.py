"""Fails when a stored shape changes in a way that needs a migration step, and has none."""

import json
from dataclasses import asdict
from functools import reduce

import pyarrow.parquet as pq
import pytest

from metered_fetch.job.loader import load_job
from metered_fetch.stages.discover.stage import new_discovery
from metered_fetch.stages.extract.stage import changed_since
from metered_fetch.store.files import attempts, documents, migrations, tables
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.files.rows import schema_of
from metered_fetch.store.state.database import GATES, JOBS, Database
from metered_fetch.store.state.gates import recent_gates
from metered_fetch.store.state.run_queries import entry_of
from tests.store.releases import unpack

ROW_TYPES = {
    "**/attempts/*.parquet": attempts.Attempt,
    "*/runs/*/entries.parquet": tables.Found,
    "*/runs/*/robots.parquet": tables.RobotsRow,
    "*/runs/*/plan/*.parquet": tables.Planned,
    "*/runs/*/parsed/*results*.parquet": tables.Result,
    "*/runs/*/dead_letters.parquet": tables.Result,
    "*/history/urls.parquet": tables.Known,
}


@pytest.fixture
def output(release, tmp_path):
    unpack(release, tmp_path)
    return tmp_path / "output"


def lost(stored, read, path=""):
    """Yield the path of each stored value that did not come through reading."""
    if isinstance(stored, dict) and isinstance(read, dict):
        for key, value in stored.items():
            yield from lost(value, read[key], f"{path}.{key}") if key in read else [f"{path}.{key}"]
    elif isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        for pair in zip(stored, read, strict=True):
            yield from lost(*pair, path)
    elif stored != read:
        yield path


def kinds(document=documents.Document):
    for kind in document.__subclasses__():
        yield kind
        yield from kinds(kind)


@pytest.mark.parametrize("pattern", ROW_TYPES)
def test_each_stored_column_is_still_read_and_each_new_one_has_a_default(output, pattern):
    row_type = ROW_TYPES[pattern]
    today = {field.name: field.type for field in schema_of(row_type)}
    files = [pq.ParquetFile(path) for path in output.glob(pattern)]
    batches = [
        (migrations.version_of(file.schema_arrow), batch) for file in files for batch in file.iter_batches()
    ]
    assert batches
    for version, batch in batches:
        upgraded = reduce(lambda each, step: step(each), migrations.row_steps(row_type, version), batch)
        stored = {field.name: field.type for field in upgraded.schema}
        assert stored == {name: today.get(name) for name in stored}, "Add a step to ROW_STEPS."
        assert today.keys() - stored.keys() <= row_type._field_defaults.keys(), "Give it a default."
        assert version < migrations.FORMAT_VERSION or stored == today, "Raise FORMAT_VERSION."


def test_each_value_of_a_stored_document_is_still_read(output):
    by_name = {kind.name: kind for kind in kinds()}
    folder, missed = Folder.local(output), set()
    paths = list(output.glob("*/runs/*/**/*.json"))
    assert paths
    for path in paths:
        name = "/".join(path.relative_to(output).with_suffix("").parts[3:])
        upgraded = migrations.upgrade_document(name, folder.read_json(str(path.relative_to(output))))
        del upgraded["format_version"]
        read = by_name[name.rstrip("0123456789")].model_validate(upgraded)
        missed.update(lost(upgraded, read.model_dump(mode="json"), name))
    assert not missed, "Add a step to DOCUMENT_STEPS."


def test_each_value_that_the_state_holds_as_json_is_still_read(output):
    database = Database(f"sqlite:///{output.parent / 'state.db'}")
    gates, _ = recent_gates(database, within=1e10)
    stored = dict(database.read(lambda each: [row[:2] for row in each.rows(GATES.select())]))
    assert stored
    missed = [path for name in stored for path in lost(json.loads(stored[name]), asdict(gates[name]), name)]
    for job, text in database.read(lambda each: each.rows(JOBS.select())):
        entry = database.read(lambda each, job=job: entry_of(each, job))
        missed += lost(json.loads(text), entry.model_dump(mode="json"), job)
    database.close()
    assert not missed, "Add a step to the state's STEPS, and raise SCHEMA_VERSION."


def test_a_job_that_was_not_edited_does_not_look_so(release, project):
    """Or `run JOB` would leave an interrupted run, and pay for its pages again."""
    unpack(release, project.folder)
    runs = list(project.output.glob("*/runs/*"))
    assert runs
    for path in runs:
        job = load_job(project.folder / "dags" / f"{path.parents[1].name}.yaml")
        run = project.deployment.run(job, moment_of(path.name))
        assert changed_since(run, documents.Plan.require(run.files)) == ""
        assert new_discovery(run).settings == documents.Discovery.require(run.files).settings
