"""Readers get each row once, whatever merges and zombies do beside them."""

import shutil
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.policy.envelope import Outcome
from metered_fetch.store.files.attempts import Attempt, AttemptLog, PageStore
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.segments import new_segment_name
from metered_fetch.store.files.spend import Tally


@pytest.fixture
def log(tmp_path):
    return AttemptLog(Folder.local(tmp_path))


def append(log, positions, *, keyed=True):
    segment = new_segment_name()
    rows = [
        Attempt(
            f"{segment}:{row}", 0.0, 0, "api", Outcome.ANSWERED,
            position=position, bytes=6, key=f"key {position}", keyed=keyed, units=1,
        )
        for row, position in enumerate(positions)
    ]  # fmt: skip
    log.append(segment, rows, [b"page %d" % position for position in positions])
    return segment


def positions_of(rows):
    return sorted(row.position for row in rows)


def test_a_merge_keeps_every_row_and_the_way_to_its_body(log):
    log.merge([append(log, range(start, start + 3)) for start in (0, 3, 6)])
    assert len(log.attempts.names()) == 1
    pages = PageStore(log)
    assert [pages.envelope(row).body for row in log.rows()] == [b"page %d" % each for each in range(9)]


@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(1, 3), min_size=2, max_size=4), read_first=st.integers(0, 12), data=st.data()
)
def test_a_reader_that_a_merge_overtakes_gets_each_row_once(sizes, read_first, data):
    with tempfile.TemporaryDirectory() as path:
        log, numbers = AttemptLog(Folder.local(path)), iter(range(sum(sizes)))
        segments = [append(log, [next(numbers) for _ in range(size)]) for size in sizes]
        reader = log.rows()
        early = [next(reader) for _ in range(min(read_first, sum(sizes)))]
        log.merge(data.draw(st.lists(st.sampled_from(segments), min_size=2, unique=True)))
        assert positions_of([*early, *reader]) == list(range(sum(sizes)))


def test_a_merge_that_was_killed_before_its_deletes_doubles_nothing(log, tmp_path):
    segments = [append(log, positions, keyed=False) for positions in ([0, 1], [2])]
    shutil.copytree(log.attempts.path, tmp_path / "before")
    log.merge(segments)
    shutil.copytree(tmp_path / "before", log.attempts.path, dirs_exist_ok=True)
    assert len(log.attempts.names()) == 3
    assert positions_of(log.rows()) == [0, 1, 2]
    assert Tally.of(log).units == 3


@pytest.mark.parametrize(("keyed", "billed"), [(True, 4), (False, 6)])
def test_a_zombies_requests_stay_on_record_and_count_as_the_vendor_bills_them(log, keyed, billed):
    zombie = [append(log, positions, keyed=keyed) for positions in ([0, 1], [2])]
    replacement = [append(log, positions, keyed=keyed) for positions in ([1, 2], [3])]
    log.merge(replacement)
    log.merge(zombie)
    assert positions_of(log.rows()) == [0, 1, 1, 2, 2, 3]
    assert Tally.of(log).units == billed


def test_no_row_is_on_record_without_its_body(log, tmp_path):
    (tmp_path / "pages").write_text("in the way")
    with pytest.raises(OSError):
        append(log, [0])
    assert not list(log.rows())
