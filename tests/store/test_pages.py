"""A page is stored once, comes back byte for byte, and outlives the pruning of what it is built on."""

import random
import shutil
from itertools import count

import pytest

from metered_fetch.errors import SetupError
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.page_writer import PageWriter
from metered_fetch.store.files.pages import PageFiles, PageReader, Stored, segment_of
from metered_fetch.store.files.pruning import delete_segments, has_lost_bases


class Job:
    """Stores a site's pages run after run, each run a second after the last."""

    def __init__(self, path, pages=3, size=60_000, seed=0, *, has_template=False):
        self.path, self.files, self.random = path, PageFiles(Folder.local(path / "runs")), random.Random(seed)
        self.pages = [self.text(size) for _ in range(pages)]
        if has_template:
            template = self.template()
            self.pages = [page.join(template) for page in self.pages]
        self.latest, self.stored, self._clock = [None] * pages, {}, count(1)

    def text(self, size):
        return self.random.randbytes(size // 2).hex().encode()

    def template(self):
        return [b"".join(b'<a href="/%s">' % self.text(40) for _ in range(4000)) for _ in ("head", "foot")]

    def edit(self, number, size):
        page = self.pages[number]
        at = self.random.randrange(max(1, len(page) - size))
        self.pages[number] = page[:at] + self.text(size) + page[at + size :]

    def new_nonces(self):
        for number, page in enumerate(self.pages):
            self.pages[number] = self.text(16) + page[16:-16] + self.text(16)

    def run(self, numbers=None, **how):
        """Return the segment."""
        numbers = range(len(self.pages)) if numbers is None else numbers
        segment = f"run{(second := next(self._clock))}/{second}000-0"
        bodies, earlier = (
            [Stored(self.pages[each]) for each in numbers],
            [self.latest[each] for each in numbers],
        )
        PageWriter(self.files, **how).write(segment, bodies, earlier)
        for row, number in enumerate(numbers):
            self.latest[number] = address = f"{segment}:{row}"
            self.stored[address] = self.pages[number]
        return segment

    def sizes(self, segment):
        return [len(row.body or b"") for row in self.files.read(segment).values()]

    def segments(self):
        return {segment for stamp in self.files.runs.names() for segment in self.files.segments(stamp)}

    def assert_readable(self, segments):
        scanning = PageReader(self.files)
        for address, body in self.stored.items():
            if segment_of(address) in segments:
                assert scanning.body(address) == PageReader(self.files).body(address) == body


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize("size", [5_000, 3_000_000])
def test_an_unchanged_page_takes_no_space_and_new_nonces_little(tmp_path, size):
    job = Job(tmp_path, pages=2, size=size)
    job.run()
    assert job.sizes(job.run()) == [0, 0]
    job.new_nonces()
    assert 0 < max(job.sizes(job.run())) < 1000
    assert job.sizes(job.run()) == [0, 0]
    job.assert_readable(job.segments())


@pytest.mark.parametrize("has_template", [False, True])
def test_a_real_change_is_stored_once_and_not_again_with_each_nonce(tmp_path, has_template):
    job = Job(tmp_path, has_template=has_template)
    job.run()
    job.edit(1, 8000)
    assert 3000 < job.sizes(job.run())[1] < 6000
    for _ in range(3):
        job.new_nonces()
        assert max(job.sizes(job.run())) < 200
    job.assert_readable(job.segments())


def test_a_page_is_read_from_at_most_four_other_rows(job, monkeypatch):
    for size in [0, 100, 6000, 100, 0, 0, 100, 3000, 100] * 3:
        job.edit(1, size)
        job.run()
    read, rows = PageFiles.read, []
    monkeypatch.setattr(PageFiles, "read", lambda *given: rows.extend(found := read(*given)) or found)
    for address, body in job.stored.items():
        rows.clear()
        assert PageReader(job.files).body(address) == body
        assert len(rows) <= 5


@pytest.mark.parametrize("loss", [shutil.rmtree, lambda run: next(run.rglob("*.parquet")).write_text("torn")])
def test_a_page_whose_last_version_is_lost_is_stored_whole(job, loss):
    job.run()
    job.run()
    loss(job.path / "runs" / ("run1" if loss is shutil.rmtree else "run2"))
    job.assert_readable({job.run()})


def test_a_damaged_base_never_gives_wrong_bytes(job):
    first = job.run()
    job.new_nonces()
    job.run()
    job.files.write(first, list(job.files.read(first).values())[::-1])
    with pytest.raises(SetupError, match="damaged"):
        PageReader(job.files).body(job.latest[0])


def test_a_base_stays_until_no_kept_page_needs_it(job):
    first, second, third = job.run(), job.run(), job.run()
    assert delete_segments(job.files, {first, second}) == {second}
    job.assert_readable({third})
    fourth = job.run()
    assert delete_segments(job.files, {first, third}) == {first, third}
    job.assert_readable({fourth})


def test_a_segment_that_stays_as_a_base_may_lose_its_own(job):
    first = job.run()
    job.edit(0, 60_000)
    second, third = job.run(), job.run([0])
    assert delete_segments(job.files, {first, second}) == {first}
    assert [has_lost_bases(job.files, run) for run in ("run2", "run3")] == [True, False]
    job.assert_readable({third})


@pytest.mark.parametrize("prunes", ["before", "after"])
def test_a_run_that_writes_during_a_pruning_loses_nothing(job, monkeypatch, prunes):
    first, write = job.run(), PageFiles.write

    def racing(*given):
        monkeypatch.undo()
        if prunes == "after":
            write(*given)
        deleted = delete_segments(job.files, {first})
        if prunes == "before":
            write(*given)
        assert bool(deleted) == (prunes == "before")

    job.edit(0, 100)
    monkeypatch.setattr(PageFiles, "write", racing)
    job.assert_readable({job.run()})


@pytest.mark.parametrize("seed", range(12))
def test_kept_pages_survive_any_history_of_edits_prunings_and_kills(tmp_path, monkeypatch, seed):
    job, remove, kept = Job(tmp_path, pages=4, seed=seed, has_template=seed % 2), Folder.remove, set()
    draw = job.random

    def dying(*given):
        if draw.random() < 0.2:
            raise KeyboardInterrupt
        remove(*given)

    monkeypatch.setattr(Folder, "remove", dying)
    for _ in range(14):
        job.edit(draw.randrange(4), draw.choice([0, 50, 6000, 60_000]))
        kept.add(job.run(draw.sample(range(4), draw.randint(1, 4))))
        if draw.random() < 0.3:
            kept = {segment for segment in sorted(kept) if draw.random() < 0.6}
            try:
                delete_segments(job.files, job.segments() - kept)
            except KeyboardInterrupt:
                assert kept <= job.segments()
            job.assert_readable(kept)
    job.assert_readable(kept)


class Lane:
    """Stores the segments of one run, with one writer."""

    def __init__(self, job):
        self.job, self.writer, self._clock = job, PageWriter(job.files), count(1)

    def write(self, *bodies):
        segment = f"run/{next(self._clock)}000-0"
        self.writer.write(segment, list(map(Stored, bodies)), [])
        self.job.stored |= {f"{segment}:{row}": body for row, body in enumerate(bodies)}
        return segment


def test_each_template_is_stored_once_however_its_pages_are_mixed(job):
    lane, templates = Lane(job), [job.template() for _ in range(5)]
    segments = [lane.write(*(job.text(4000).join(each) for each in templates * 2)) for _ in range(3)]
    sizes = [size for segment in segments for size in job.sizes(segment)]
    assert min(sizes[:5]) > 400_000
    assert max(sizes[5:]) < 4500
    job.assert_readable(job.segments())


def test_another_kind_of_page_with_the_same_ends_gets_its_own_template(job):
    lane, ends = Lane(job), job.template()
    lane.write(job.text(1000).join(ends))
    middle = job.text(400_000)
    sizes = job.sizes(lane.write(*((middle + job.text(1000)).join(ends) for _ in range(12))))
    assert max(sizes[1:]) < 1500
    job.assert_readable(job.segments())


def test_pages_that_share_little_are_seldom_compressed_twice(job):
    lane, ends = Lane(job), [end[:10_000] for end in job.template()]
    segment = lane.write(*(job.text(100_000).join(ends) for _ in range(40)))
    assert sum(row.bases is None for row in job.files.read(segment).values()) <= 7
    job.assert_readable({segment})


def test_no_page_is_built_on_one_that_could_not_be_stored(job, monkeypatch):
    lane, template = Lane(job), job.template()

    def full_disk(*given):
        monkeypatch.undo()
        raise OSError("No space left on device")

    monkeypatch.setattr(PageFiles, "write", full_disk)
    with pytest.raises(OSError, match="No space"):
        lane.write(job.text(100).join(template))
    job.assert_readable({lane.write(job.text(100).join(template))})


def test_a_template_is_kept_for_its_pages_and_given_up_once_it_may_be_pruned(job):
    lane, template = Lane(job), job.template()
    first, second = (lane.write(job.text(100).join(template)) for _ in range(2))
    assert delete_segments(job.files, {first}) == set()
    job.assert_readable({second})
    assert delete_segments(job.files, {first, second}) == {first, second}
    later = [lane.write(job.text(100).join(template)) for _ in range(3)]
    assert job.sizes(later[-1])[0] < 500
    job.assert_readable(set(later))
