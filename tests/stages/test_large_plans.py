import random

import pyarrow as pa
import pytest

from metered_fetch.stages.verify.stage import verify
from metered_fetch.store.files.documents import Plan
from metered_fetch.store.files.spill import sorted_by_fingerprint
from metered_fetch.store.files.tables import VERIFIED_FILE, read_planned
from tests.support.project import later


@pytest.mark.parametrize("extract", [{}, {"limit": 70}, {"exclude": "7$"}])
def test_a_plan_made_in_many_parts_is_the_plan_made_at_once(project, box, monkeypatch, extract):
    box.set(pages=200)
    twice = [f"{box.site_url}/product/{number}" for number in range(1, 200, 3)]

    def plan(name):
        job = project.job(name, discover={"site": box.site_url, "urls": twice}, extract=extract)
        pipeline = project.pipeline(job, later(seconds=0))
        pipeline.discover(), pipeline.extract()
        made = Plan.require(pipeline.run.files)
        return made.left_out, list(read_planned(pipeline.run.files, range(len(made.shards))))

    at_once = plan("whole")
    monkeypatch.setattr("metered_fetch.store.files.spill.SORTED_AT_ONCE", 20)
    monkeypatch.setattr("metered_fetch.stages.extract.eligible.PART_ROWS", 7)
    monkeypatch.setattr("metered_fetch.stages.extract.stage.SHARD_ROWS", 33)

    assert plan("parts") == at_once
    assert len(at_once[1]) == {"": 200, "limit": 70, "exclude": 180}["".join(extract)]


@pytest.mark.slow
def test_a_run_verified_in_many_parts_is_the_run_verified_at_once(project, box, monkeypatch):
    box.set(pages=60)
    monkeypatch.setattr("metered_fetch.stages.extract.stage.SHARD_ROWS", 7)
    job = project.job(discover={"site": box.site_url}, fields={"name": {"css": "h1"}, "none": {"css": "h6"}})
    project.pipeline(job, later(seconds=0)).run_all()
    pipeline = project.pipeline(job, later(seconds=1))
    pipeline.discover(), pipeline.extract(), pipeline.fetch(), pipeline.parse()

    def verified():
        summary = verify(pipeline.run)
        return summary.good, summary.site, pipeline.run.files.folder.read_table(VERIFIED_FILE).to_pylist()

    at_once = verified()
    for module in ("columns", "results"):
        monkeypatch.setattr(f"metered_fetch.runs.{module}.PART_ROWS", 5)
    monkeypatch.setattr("metered_fetch.runs.history.GROUP_ROWS", 11)

    assert verified() == at_once
    assert at_once[0] == at_once[1].pages == len({row["content"] for row in at_once[2]}) == 60


def test_fingerprints_that_differ_only_in_their_last_bits_are_sorted_too():
    draw = random.Random(0)
    orders = [draw.getrandbits(63) >> shift << back for shift in (0, 30, 60) for back in (0, shift) * 1500]
    table = pa.table({"order": orders, "row": range(len(orders))})

    assert sorted_by_fingerprint(table, "order").equals(table.sort_by("order"))
