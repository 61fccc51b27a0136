import pytest

from metered_fetch.policy.validators import FULL_EVERY, Candidate, sample_of, validator_of, would_confirm

NOON, LATER = "Sun, 01 Mar 2026 12:00:00 GMT", "Sun, 01 Mar 2026 12:00:09 GMT"


@pytest.mark.parametrize(
    ("headers", "line"),
    [
        ({"etag": 'W/"a"', "last-modified": NOON}, 'if-none-match: W/"a"'),
        ({"last-modified": NOON, "date": LATER}, f"if-modified-since: {NOON}"),
        ({"last-modified": NOON, "date": NOON}, None),
        ({"etag": '"a"', "cache-control": "private, No-Store"}, None),
        ({"etag": '"a"\r\nx: y'}, None),
        ({"etag": '"\xe9"'}, None),
        ({"etag": "a" * 5000}, None),
        ({}, None),
    ],
)
def test_the_header_to_ask_with(headers, line):
    assert validator_of(headers) == line


@pytest.mark.parametrize("count", [1, 7, 200, 1001])
def test_every_page_has_its_turn_however_many_others_are_suspect(count):
    downloaded = [0] * count
    for run in range(1, FULL_EVERY + 1):
        sample = sample_of([Candidate(at, page, page % 9 == 8) for page, at in enumerate(downloaded)])
        assert len(sample) <= 1 + count // 2
        downloaded = [run if page in sample else at for page, at in enumerate(downloaded)]
    assert all(downloaded)


def test_the_pages_whose_lastmod_moved_are_all_in_the_sample():
    assert {150, 199} <= sample_of([Candidate(0, page, page in (150, 199)) for page in range(200)])


def test_a_tag_is_the_same_whether_or_not_it_is_weak_and_a_date_confirms_any_earlier_one():
    assert would_confirm('if-none-match: "a"', 'if-none-match: W/"a"')
    assert not would_confirm('if-none-match: "a"', 'if-none-match: "b"')
    assert would_confirm(f"if-modified-since: {LATER}", f"if-modified-since: {NOON}")
    assert not would_confirm(f"if-modified-since: {NOON}", f"if-modified-since: {LATER}")
    assert not would_confirm('if-none-match: "a"', None)
