"""A wall at any point of a run stops it within about 200 requests. Ordinary failures never do."""

import itertools
import random

import pytest

from metered_fetch.errors import FetchStopped
from metered_fetch.job.sections import Expect
from metered_fetch.policy.early_stop import ALL_HOSTS, FailureScores
from metered_fetch.sandbox import Page
from tests.support.command import Command
from tests.support.project import later

FIELDS = {"name": {"css": "h1"}}
WALLS = {
    "403": lambda hit: Page(status=403),
    "404": lambda hit: Page(status=404),
    "one body": lambda hit: "<h1>One moment</h1>",
    "no field": lambda hit: f"<h2>Item {hit.query['n']}</h2>",
    "a redirect": lambda hit: Page(status=302, headers={"Location": f"/consent?back={hit.target}"}),
}


class Site:
    """Serves `good` pages, and then the wall."""

    def __init__(self, box, wall, good=300, host=None):
        self.wall, self.good, self.served, self.walled = wall, good, 0, 0
        self.url = box.route("/item", self.answer, host=host)
        box.route("/consent", lambda hit: f"<h1>Agree to go on to {hit.query['back']}</h1>")

    def answer(self, hit):
        if self.served < self.good:
            self.served += 1
            return f"<h1>Item {hit.query['n']}</h1>"
        self.walled += 1
        return self.wall(hit)

    def urls(self, count):
        return [f"{self.url}?n={number}" for number in range(count)]


@pytest.mark.parametrize(
    ("wall", "lanes"),
    [
        *((wall, 1) for wall in WALLS),
        pytest.param("403", 4, marks=pytest.mark.slow),
        pytest.param("no field", 12, marks=pytest.mark.slow),
    ],
)
def test_a_wall_in_mid_run_stops_it(project, box, wall, lanes):
    site = Site(box, WALLS[wall])
    fetch = {"workers": lanes, "concurrency": max(lanes, 8)}
    with pytest.raises(FetchStopped, match="nearly all of the latest pages"):
        project.run(
            project.job(connection="direct", discover={"urls": site.urls(1500)}, fields=FIELDS, fetch=fetch)
        )
    assert 150 < site.walled < 260


@pytest.mark.slow
def test_pages_that_have_lost_their_values_stop_the_next_run_from_its_start(project, box):
    site = Site(box, WALLS["no field"], good=400)
    project.run(job := project.job(discover={"urls": site.urls(400)}, fields=FIELDS))
    with pytest.raises(FetchStopped, match="blank"):
        project.run(job, later(seconds=1))
    assert site.walled < 200


@pytest.mark.slow
def test_a_stopped_run_stops_again_while_the_wall_stands_and_then_finishes(project, box):
    site, command = Site(box, WALLS["403"]), Command(project)
    job = project.job(discover={"urls": site.urls(1000)}, fields=FIELDS, fetch={"workers": 2})
    command("run", job.path, code=1)
    stopped = command("run", job.path, code=1)
    assert 300 < site.walled < 450
    site.good = 10**6
    command(*stopped.suggested("metered-fetch replay")[1:])
    assert site.served == len(command("export", job.path).out.splitlines()) - 1 == 1000


def test_one_walled_host_of_two_stops_the_run(project, box):
    well, walled = (
        Site(box, WALLS["403"], good, host) for good, host in zip((10**6, 50), box.add_hosts(2), strict=True)
    )
    with pytest.raises(FetchStopped, match=r"pages of 127\.0\.0\.3"):
        project.run(project.job(discover={"urls": well.urls(600) + walled.urls(600)}))
    assert walled.walled < 200


@pytest.mark.slow
def test_a_walled_host_that_the_run_can_spare_is_left_and_the_rest_published(project, box):
    well, walled = (
        Site(box, WALLS["403"], good, host) for good, host in zip((10**6, 0), box.add_hosts(2), strict=True)
    )
    job = project.job(discover={"urls": well.urls(600) + walled.urls(400)}, expect={"min_success": "50%"})
    summary = project.run(job)
    assert (summary.good, summary.dead_letters, walled.walled < 200) == (600, 400, True)


@pytest.mark.parametrize("lanes", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_a_run_that_expects_most_pages_to_fail_or_be_blank_goes_to_its_end(project, box, lanes):
    kinds = itertools.cycle(
        [WALLS["404"]] * 6 + [WALLS["no field"]] * 3 + [lambda hit: f"<h1>{hit.target}</h1>"]
    )
    site = Site(box, lambda hit: next(kinds)(hit), good=0)
    settings = {"fields": FIELDS, "expect": {"max_gone": "70%"}, "fetch": {"workers": lanes}}
    assert project.run(project.job(discover={"urls": site.urls(800)}, **settings)).good == 320


@pytest.mark.parametrize("lanes", [1, 32])
@pytest.mark.parametrize(
    ("failing", "min_success"), [(0.05, "95%"), (0.5, "95%"), (0.85, "10%"), (0.97, "2%")]
)
def test_failures_spread_by_chance_are_no_wall(lanes, failing, min_success):
    dice = random.Random(0)
    scores = [FailureScores(Expect(min_success=min_success), lanes) for _ in range(lanes)]
    for lane in itertools.islice(itertools.cycle(scores), 10_000):
        if dice.random() >= failing:
            lane.add_good("shop.example")
            continue
        lane.add_failure("shop.example", gone=False)
        others = sum(each.notable().get(ALL_HOSTS, 0) for each in scores if each is not lane)
        assert not lane.is_walled(ALL_HOSTS, {ALL_HOSTS: others})
