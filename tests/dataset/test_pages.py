import random

import pytest

from metered_fetch.dataset.pages import PageFinder
from metered_fetch.store.files import folder as folder_module
from metered_fetch.store.files.attempts import Attempt, PageStore
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.files.segments import new_segment_name

STAMPS = "20260101T000000Z", "20260102T000000Z"


@pytest.fixture
def files(tmp_path):
    return JobFiles(Folder.local(tmp_path), "shop")


def store(log, count=5):
    """Add a segment in which every field that a page has is set."""
    segment = new_segment_name()
    bodies = [f"{segment} {number}".encode() for number in range(count)]
    rows = [
        Attempt(
            f"{segment}:{number}", 0.0, 0, "direct", "answered", f"https://shop.example/{number}", status=200,
            final_url="https://shop.example/", content_type="text/plain", encoding="latin1", bytes=len(body),
            region_used="de", exit="one", headers=f"etag: {number}",
        )
        for number, body in enumerate(bodies)
    ]  # fmt: skip
    log.append(segment, rows, bodies)
    return segment, rows


def test_pages_come_in_any_order_and_a_log_is_gone_through_once(files, monkeypatch):
    monkeypatch.setattr(folder_module, "BATCH_BYTES", 2000)
    wanted = []
    for stamp in STAMPS:
        log = files.run(stamp).log
        stored = dict(store(log) for _ in range(6))
        log.merge(list(stored))
        assert log.attempts.parquet(*log.attempts.names()).num_row_groups > 1
        wanted += [(stamp, row, PageStore(log).envelope(row)) for rows in stored.values() for row in rows]
    random.Random(1).shuffle(wanted)
    listed, names = [], Folder.names
    monkeypatch.setattr(Folder, "names", lambda folder: listed.append(folder) or names(folder))

    finder = PageFinder(files)

    for stamp, row, page in wanted:
        found = finder.page(stamp, row.attempt_id)
        assert found == page
        assert dict(found.headers) == dict(page.headers)
    assert len(listed) == 2 * len(STAMPS)


def test_a_run_may_go_on_and_merge_its_files_between_two_pages(files):
    stamp, finder = STAMPS[0], PageFinder(files)
    log = files.run(stamp).log
    first, second = store(log)[0], store(log)[0]
    assert finder.page(stamp, f"{first}:0").text == f"{first} 0"

    log.merge([first, second])
    assert finder.page(stamp, f"{second}:1").text == f"{second} 1"
    third = store(log)[0]
    assert finder.page(stamp, f"{third}:2").text == f"{third} 2"

    assert [finder.page(stamp, each) for each in (f"{third}:9", "other:0", "")] == [None] * 3
    assert finder.page(STAMPS[1], f"{first}:0") is None
