import os
import signal

import psutil
import pytest

from metered_fetch.actions.lanes import CAN_FORK
from tests.support.project import NOW, wait_for

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="lanes are threads here")

TWO = {"workers": 2, "concurrency": 2}


def note_process(page):
    print(f"read {page.url}")
    return {"process": os.getpid()}


def under_way(cli, project, box):
    box.set(pages=30, latency=0.3)
    # A resume may find the killed requests still in flight, and be turned away until they end.
    job = project.job(fetch=TWO, retry={"base_delay": "500ms"})
    process = cli.spawn("run", job, start_new_session=True)
    wait_for(lambda: len(project.page_visits()) > 4)
    return job, process, psutil.Process(process.pid).children()


def is_over(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def resume(cli, project, box, job):
    box.set(latency=0)
    assert "Resuming the run" in cli("run", job).err
    assert len(project.published(job)) == 1
    assert box.bill().pages == 30


def test_each_lane_has_a_process_whose_output_and_counts_reach_the_command(cli, project, box):
    box.set(pages=20)
    job = project.job(fetch=TWO, parser=f"{__name__}:note_process", fields={"process": {"type": "integer"}})

    done = cli("run", job, "--date", NOW, "--json")

    processes = {row["process"] for row in project.records(job)}
    assert len(processes - {os.getpid()}) == 2
    assert done.json["requests_now"] == len(box.log())
    assert all(f"read {row['url']}\n" in done.err for row in project.records(job))


def test_a_lanes_error_is_the_commands(cli, project, box):
    box.set(pages=300)
    job = project.job(fetch=TWO, expect={"contains": "no page says this"})

    done = cli("run", job, "--json", code=1)

    assert "Fetching stopped" in done.err and done.json["failed_checks"]
    assert len(project.page_visits()) < 300


def test_a_signal_to_the_whole_group_stops_the_lanes_in_good_order(cli, project, box):
    job, process, lanes = under_way(cli, project, box)

    os.killpg(process.pid, signal.SIGTERM)

    assert "To resume" in cli.finish(process, code=143).err
    assert len(lanes) == 2 and all(map(is_over, lanes))
    assert box.bill().pages < 30
    resume(cli, project, box, job)


@pytest.mark.slow
def test_lanes_die_with_a_killed_command(cli, project, box):
    job, process, lanes = under_way(cli, project, box)

    process.kill()

    cli.finish(process, code=-9)
    wait_for(lambda: all(map(is_over, lanes)))
    assert box.bill().pages < 30
    resume(cli, project, box, job)


@pytest.mark.slow
def test_a_killed_lane_is_named_and_the_run_resumes(cli, project, box):
    job, process, lanes = under_way(cli, project, box)

    lanes[0].kill()

    assert "was killed by SIGKILL" in cli.finish(process, code=1).err
    resume(cli, project, box, job)
