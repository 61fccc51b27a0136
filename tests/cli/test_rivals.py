"""Several commands on one run."""

import threading

import pytest

from metered_fetch.traffic.runner import Observer, Runner
from tests.support.project import NOW, wait_for


def test_a_rival_waits_until_the_run_is_published(project, box):
    box.set(pages=5)
    job, waiting, stages = project.job(fetch={"workers": 2}), threading.Event(), []

    class Rival(Observer):
        def waiting(self, reason, seconds):
            waiting.set()

        def progress(self, stage, done, total):
            stages.append(project.published(job))

    rival = threading.Thread(
        target=lambda: stages.append(project.run(job, runner=Runner(observer=Rival())).good)
    )

    class First(Observer):
        def progress(self, stage, done, total):
            if stage == "parse" and not starts.locked() and starts.acquire(blocking=False):
                rival.start()
                wait_for(lambda: waiting.is_set() or not rival.is_alive())

    starts = threading.Lock()
    assert project.run(job, runner=Runner(observer=First())).good == 5
    rival.join()
    assert (waiting.is_set(), stages[-1], all(stages), box.bill().pages) == (True, 5, True, 5)


@pytest.mark.slow
def test_three_commands_on_one_run_all_succeed_and_pay_once(cli, project, box):
    box.set(pages=60)
    job = project.job(fetch={"workers": 2}, fields={"name": {"css": "h1"}})
    for process in [cli.spawn("run", job, "--date", NOW) for _ in range(3)]:
        cli.finish(process)
    assert (len(project.records(job)), box.bill().pages, project.summary(job).state) == (60, 60, "published")
