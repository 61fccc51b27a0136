"""The changes and views of random histories. HISTORY_SEEDS picks others."""

import contextlib

import pyarrow.compute as pc
import pytest

from metered_fetch import Dataset
from metered_fetch.errors import ChecksFailed, DiscoveryError, FetchStopped, PlanRefused
from metered_fetch.runs.history import IS_CURRENT, History
from metered_fetch.runs.view import untouched
from metered_fetch.runs.view.timeline import Timeline
from tests.stages.test_histories import SEEDS, Play, killed_after
from tests.support.views import assert_changes_fold, published_dates, stored_changes


def worked_out(files):
    timeline = Timeline(files)
    return [
        (
            [row for part in step.view() for row in part.to_pylist()],
            step.departures,
            timeline.changes_of(step).counts,
        )
        for step in timeline.steps(0)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_changes_fold_to_the_view_and_each_view_can_be_had_again(project, seed, monkeypatch):
    play, data = Play(project, seed), Dataset(project.output, "shop")
    dice, key, views = play.dice, "name" if seed % 2 else "url", {}
    if key == "name":
        play.settings["key"] = key
    as_sets = play.has_items and key == "url"
    play.run()
    for turn in range(10):
        play.churn()
        if dice.random() < 0.6:
            play.misbehave()
        if dice.random() < 0.2:
            play.edit_job()
        with contextlib.suppress(ChecksFailed, DiscoveryError, FetchStopped, PlanRefused):
            if turn >= 5 and dice.random() < 0.4:
                with killed_after(dice.randrange(24, 38)):
                    play.run()
                continue
            play.run()
            views[published_dates(data)[-1]] = data.current()
        if turn == 4:
            # From here on earlier runs are published again, which rightly alters their views.
            assert all(data.current(as_of=date) == view for date, view in views.items())
        elif turn > 4 and dice.random() < 0.7:
            play.look_back()
            assert_changes_fold(data, key, as_sets=as_sets, last=2)
    assert_changes_fold(data, key, as_sets=as_sets)

    play.site.heal()
    play.run()
    assert stored_changes(project) == data.changes().to_pylist()
    # The view holds what selection and the checks take it to hold.
    known = History(data._files).select(IS_CURRENT, ["url", "published", "records"]).to_pylist()
    held = {(row["url"], row["logical_date"].timestamp()) for row in data.current().to_pylist()}
    assert held == {(page["url"], page["published"]) for page in known if page["records"]}

    # Setting entries aside, a few at a time, changes neither a view nor its order.
    monkeypatch.setattr(untouched, "PART", 3)
    in_parts = worked_out(data._files)
    monkeypatch.setattr(untouched, "among", lambda values, _: pc.is_valid(values))
    assert in_parts == worked_out(data._files)
