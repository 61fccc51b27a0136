"""Random histories of a site and its job. Set HISTORY_SEEDS=100-400 to play others."""

import contextlib
import os
import random
import threading

import pytest

from metered_fetch import Dataset
from metered_fetch.actions.reparse import reparse
from metered_fetch.errors import (
    ChecksFailed,
    DiscoveryError,
    FetchStopped,
    MeteredFetchError,
    PlanRefused,
    Skip,
)
from metered_fetch.policy.pages import LONGEST_REST
from tests.support.project import later
from tests.support.site import FIELDS, ITEMS, Site, number_of

if "HISTORY_SEEDS" in os.environ:
    SEEDS = range(*map(int, os.environ["HISTORY_SEEDS"].split("-")))
else:
    SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 3))]
RUNS = 12


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(writes):
    """Let so many files be put in place, and then none, as when the process has died."""
    replace = os.replace

    def dying(*paths):
        nonlocal writes
        writes -= threading.current_thread() is threading.main_thread()
        if writes < 0:
            raise Killed
        replace(*paths)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(os, "replace", dying)
        yield


class Play:
    def __init__(self, project, seed):
        self.project, self.dice = project, (dice := random.Random(seed))
        self.has_items, self.currency, self.hour = dice.random() < 0.3, "EUR", -1
        # A list that runs empty and a wall of the same size look alike, so such pages have a real page's bulk.
        padding = 20_000 if self.has_items or dice.random() < 0.3 else 0
        self.site = Site(project, dice.choice([12, 30, 60]), children=dice.choice([1, 3, 5]), padding=padding)
        self.next_number = len(self.site.versions)
        self.settings = {
            **(ITEMS if self.has_items else {"fields": FIELDS}),
            "extract": {"select": dice.choice(["changed", "changed", "all"])},
            "discover": {"site": project.box.site_url, "skip_failed": "sitemap-"},
            **({"keep_pages": "0"} if dice.random() < 0.4 else {}),
        }
        if dice.random() < 0.3:
            self.site.more_children.append("https://elsewhere.example/sitemap.xml")

    def some(self, most):
        numbers = sorted(self.site.versions)
        return self.dice.sample(numbers, self.dice.randint(0, int(most * len(numbers))))

    def churn(self):
        """What any site does: edits, deletions and as many new pages. Returns the pages that are new or edited."""
        site, dice = self.site, self.dice
        site.delete(deleted := self.some(0.1))
        added = range(self.next_number, self.next_number + len(deleted) + dice.randint(0, 1))
        self.next_number = added.stop
        site.edit(edited := [*self.some(dice.choice([0, 0.1, 0.5])), *added])
        site.items.update({number: dice.randint(2, 6) for number in edited})
        return sorted(edited)

    def edit_job(self):
        """Returns whether every page must be fetched again."""
        dice, settings = self.dice, self.settings
        kind = dice.choice(["field", "field", "currency", "harmless"])
        if kind == "field":
            sku = {"css": ".sku", "page": self.has_items}
            fields = settings["fields"]
            settings["fields"] = {name: fields[name] for name in FIELDS} | (
                {} if "sku" in fields else {"sku": sku}
            )
        elif kind == "currency":
            self.currency = f"C{self.hour}"
            settings["fetch"] = {"params": {"currency": self.currency}}
        else:
            settings["discover"]["max_urls"] = dice.randrange(1000, 9999)
            settings["extract"]["exclude"] = f"/nothing{self.hour}/"
        return kind == "currency"

    def misbehave(self):
        site, dice = self.site, self.dice
        if dice.random() < 0.5:
            site.heal()
        fault = dice.choice(
            [site.walled, site.missing, site.broken, site.empty_children, site.broken_children]
        )
        if fault is site.empty_children or fault is site.broken_children:
            fault.add(dice.randrange(site.children))
        else:
            # Now and then it meets the pages to come, too.
            fault.update(
                self.some(dice.choice([0.1, 0.4, 1])),
                range(self.next_number, self.next_number + dice.choice([0, 3])),
            )

    def run(self, *, again=False):
        self.hour += not again
        return self.project.run(self.project.job(**self.settings), later(hours=self.hour))

    def look_back(self):
        """What users do to earlier runs and dates."""
        project, kind = self.project, self.dice.choice(["reparse", "replay", "backfill"])
        job, date = project.job(**self.settings), later(hours=self.dice.randint(0, self.hour))
        # Each may be refused, as when the run has no pages or has lost them.
        with contextlib.suppress(MeteredFetchError, Skip):
            if kind == "reparse":
                reparse(project.pipeline(job, date))
            elif kind == "replay":
                project.run(job, date, replay=f"at {self.hour}")
            else:
                job = project.job(**self.settings, backfill="live")
                project.run(job, later(days=-self.dice.randint(2, 30)), kind="backfill")

    def view(self):
        return Dataset(self.project.output, "shop").current().to_pylist()

    def versions_in_view(self):
        return {number: int(price.split()[0]) for number, price in self.site.current().items() if price}

    def is_true(self):
        site, rows = self.site, self.view()
        wanted = [
            (number, f"{number}.{item}" if self.has_items else f"Page {number}", price)
            for number, price in site.truth(self.currency).items()
            for item in range(site.items[number] if self.has_items else 1)
        ]
        has_skus = "sku" not in self.settings["fields"] or all(row.get("sku") for row in rows)
        seen = [(number_of(row["url"]), row["name"] or "", row["price"] or "") for row in rows]
        return has_skus and sorted(seen) == sorted(wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_publishes_a_false_value_or_loses_a_page_and_the_view_recovers(project, seed):
    play = Play(project, seed)
    site, dice = play.site, play.dice
    play.run()
    for _ in range(RUNS):
        had = play.versions_in_view()
        play.churn()
        if dice.random() < 0.6:
            play.misbehave()
        if dice.random() < 0.2:
            play.edit_job()
        site.bought()
        with contextlib.suppress(ChecksFailed, DiscoveryError, FetchStopped, PlanRefused):
            if dice.random() < 0.25:
                with killed_after(dice.randrange(4, 34)):
                    play.run()
                # Otherwise the next run finds it as it was left.
                if dice.random() < 0.6:
                    play.run(again=True)
            else:
                play.run()
        bought = site.bought()
        assert len(bought) == len(set(bought))
        if dice.random() < 0.3:
            play.look_back()
        for row in Dataset(project.output, "shop").records().to_pylist():
            assert row["price"] is None or row["price"] in site.shown[number_of(row["url"])]
        excused = site.missing | {
            n for n in had if n not in site.versions or n % site.children in site.empty_children
        }
        has = play.versions_in_view()
        assert [number for number in had.keys() - excused if has.get(number, -1) < had[number]] == []

    site.heal()
    for _ in range(LONGEST_REST):
        play.run()
        if play.is_true():
            break
    assert play.is_true()


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_churn_is_never_refused_and_only_what_changed_is_bought(project, seed):
    play = Play(project, seed)
    site = play.site
    play.run()
    for _ in range(RUNS):
        site.bought()
        edited = play.churn()
        buys_all = (play.dice.random() < 0.2 and play.edit_job()) or play.settings["extract"][
            "select"
        ] == "all"
        play.run()
        assert site.bought() == (sorted(site.versions) if buys_all else edited)
        # A child sitemap that has lost its last page is doubted for a while.
        if len({number % site.children for number in site.versions}) == site.children:
            assert play.is_true()
