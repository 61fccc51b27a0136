import itertools
import resource

import pytest

from metered_fetch.store.state.database import Database
from tests.support.command import Command
from tests.traffic.conftest import Clock


def spread_over(site, hosts, pages):
    return [url for number in range(hosts) for url in site.urls(pages, f"shop{number}.example")]


def test_a_slow_shared_state_neither_holds_back_many_hosts_nor_lets_one_go_too_fast(
    project, site, monkeypatch
):
    write = Database.write

    def slowly(*arguments):
        Clock.now += 0.01
        return write(*arguments)

    monkeypatch.setattr(Database, "write", slowly)
    project.run(site.job(spread_over(site, 200, 10), fetch={"rate": "1/s", "concurrency": 100}))
    times = [site.times(f"shop{number}.example") for number in range(200)]
    assert min(later - at for each in times for at, later in itertools.pairwise(each)) >= 0.999
    assert max(each[-1] - each[4] for each in times) <= 5 / 0.95
    assert max(visit.in_flight for visit in site.visits) <= 100


def test_names_of_one_site_that_ask_together_share_its_pace(project, site):
    urls = [url for name in ("", "www.", "m.") for url in site.urls(8, f"{name}shop.example")]
    project.run(site.job(urls, fetch={"rate": "1/s"}))
    assert len(site.visits) == 24
    assert min(later - at for at, later in itertools.pairwise(site.times())) >= 0.999


@pytest.mark.slow
def test_600_hosts_fit_in_256_open_files(project, box):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    urls = [
        f"{host}/product/{number % 300 + 1}"
        for number, host in enumerate(box.add_hosts(600, same_address=True))
    ]
    job = project.job(connection="direct", discover={"urls": urls}, fetch={"concurrency": 32})
    process = Command(project).spawn(
        "run", job.path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert len(box.log()) == len({(visit.host, visit.path) for visit in box.log()}) == 1200
