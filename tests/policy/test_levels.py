import pytest

from metered_fetch.policy.levels import Levels, Listed, share_left_by_edit
from metered_fetch.policy.sources import SEVERAL, UNKNOWN, Source, judge_sources


def reached(counts, **how):
    levels = Levels()
    for stamp, count in enumerate(counts):
        levels = levels.after(str(stamp), {"url_count": count}, **how)
    return levels.reached["url_count"]


@pytest.mark.parametrize(
    ("counts", "level"),
    [
        ([100, 90, 80, 70, 60, 50, 40], 100),
        ([100, 100, 900, 100], 100),
        ([100, 100, 300, 300, 300, 200], 300),
    ],
)
def test_a_level_follows_lasting_growth_and_nothing_else(counts, level):
    assert reached(counts) == level


def test_a_dated_jobs_level_follows_its_recent_runs():
    assert reached([100, 90, 80, 70, 60, 50, 40], floating=True) == 60


@pytest.mark.parametrize(
    ("now", "share"),
    [
        (Listed(["a"], "f", 50, 50), 1),
        (Listed(["a", "b"], "f", 50, 50), 1),
        (Listed(["b"], "f", 50, 50), 0.5),
        (Listed(["a"], "g", 50, 50), 1),
        (Listed(["a"], "g", 50, 10), 0.2),
    ],
)
def test_an_edit_is_credited_only_with_the_fall_that_it_can_explain(now, share):
    assert share_left_by_edit(Listed(["a"], "f", 100, 100), now) == share


def test_an_index_that_fails_silences_all_below_it_and_one_read_whole_can_drop_a_child():
    root, other = Source(1, listed=2), Source(4, 1, 5)
    known = judge_sources({}, [root, Source(2, 1, 1), Source(3, 2, 5), other]).known
    for turn in range(4):
        verdict = judge_sources(known, [root, Source(2, 1, gap="unread"), other])
        assert {2, 3, UNKNOWN} <= verdict.silent and verdict.silent.isdisjoint({1, 4})
        assert (SEVERAL in verdict.silent) == (turn < 2)
        known = verdict.known
    assert judge_sources(known, [root, other]).silent.isdisjoint({2, 3, UNKNOWN})
