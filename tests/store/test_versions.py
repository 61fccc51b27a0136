"""What a newer version wrote is refused, and left as it is."""

import json
from contextlib import closing

import pytest

from metered_fetch.errors import SetupError
from metered_fetch.store.files.layout import FORMAT_VERSION
from metered_fetch.store.state.database import META, Database
from metered_fetch.store.state.migrations import SCHEMA_VERSION


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_in_a_newer_format_is_neither_resumed_nor_overwritten(project, box):
    box.set(pages=3)
    job = project.job()
    project.run(job)
    for path in project.output.glob("shop/runs/*/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    before, calls = contents(project.output), box.bill().calls
    with pytest.raises(SetupError, match=rf"format {FORMAT_VERSION + 1}.*Upgrade"):
        project.run(job)
    assert (contents(project.output), box.bill().calls) == (before, calls)


def test_a_newer_state_is_refused(tmp_path):
    url, newer = f"sqlite:///{tmp_path / 'state.db'}", str(SCHEMA_VERSION + 1)
    with closing(Database(url)) as database:
        database.write(["schema"], lambda each: each.put(META, name="version", value=newer))
        with pytest.raises(SetupError, match=r"newer version.*Upgrade"):
            Database(url)
        assert database.read(lambda each: each.get(META, name="version").value) == newer
