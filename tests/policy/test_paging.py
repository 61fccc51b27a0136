import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.job.steps import Paginate
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.paging import Chain, Leaf

COUNTED = {"first_page": 1}
CURSOR = {"cursor": {"json": "next"}}
NEXT = {"next": {"css": "a"}}
TOTAL = {"total": {"json": "count"}}


def page(items, onward=None, total=None, **more):
    return Leaf(more.pop("url", "first"), len(items), list(items), onward, total, **more)


def hear(settings, *replies):
    """Return the check that the list fails, and the items that count. It must ask for exactly these replies."""
    chain, items = Chain(Paginate(**settings)), []
    for reply in replies:
        assert not chain.is_over
        if isinstance(reply, int):
            chain.hear_failure(Miss("gone" if reply == 404 else "status", "2xx", str(reply)), reply)
        elif chain.hear(reply):
            items += reply.marks
    assert chain.is_over
    return chain.miss and chain.miss.check, items


@pytest.mark.parametrize(
    ("settings", "replies", "check"),
    [
        (COUNTED, [page([1, 2]), page([3, 4]), page([])], None),
        (COUNTED, [page([1, 2]), page([3, 4]), page([3, 4])], None),
        (COUNTED, [page([1, 2]), page([3, 4]), page([1, 2])], "loop"),
        (COUNTED, [page([1, 2]), page([3]), 400], None),
        (COUNTED, [page([1, 2]), page([3, 4]), 400], "cut_short"),
        (COUNTED, [page([1, 2]), 404, 404], None),
        (COUNTED, [page([1, 2]), 404, page([5, 6])], "cut_short"),
        (COUNTED, [page([1, 2]), page([3]), 500], "cut_short"),
        (COUNTED, [page([1, 2]), page([], doubt="an error")], "cut_short"),
        (COUNTED, [404], "gone"),
        (COUNTED | TOTAL, [page([1, 2], total=4), page([3, 4], total=4)], None),
        (COUNTED | TOTAL, [page([1, 2], total=1), page([3], total=1), page([])], None),
        (COUNTED | TOTAL, [page([1, 2], total=4), page([2, 3], total=4), page([])], "total"),
        (COUNTED | TOTAL, [page([1, 2], total=4), page([4], total=3), page([])], "total"),
        (COUNTED | TOTAL, [page([1, 2])], "total"),
        (CURSOR, [page([1], "a"), page([], "b"), page([2])], None),
        (CURSOR, [page([1], "a"), page([], "a")], None),
        (CURSOR, [page([1], "a"), page([2], "b"), page([3], "a")], "loop"),
        (CURSOR, [page([1], "a"), page([1], "b")], "loop"),
        (CURSOR, [page([1], "a"), 404], "cut_short"),
        (CURSOR | {"max_pages": 2}, [page([1], "a"), page([2], "b")], None),
        (CURSOR, [page([n], n + 1) for n in range(100)], "max_pages"),
        (NEXT, [page([1, 2], "b", is_html=True), page([3], "b", url="b", is_html=True)], None),
        (NEXT, [page([1, 2], "b", is_html=True), page([], doubt="no items", is_html=True)], "cut_short"),
    ],
)
def test_a_list_ends_whole_or_says_why_not(settings, replies, check):
    assert hear(settings, *replies)[0] == check


@given(st.integers(1, 60), st.integers(1, 9), st.sampled_from([COUNTED, CURSOR]), st.data())
def test_a_list_with_a_total_passes_only_with_every_item_that_stayed(count, size, style, data):
    """Items come and go while it is read by offset."""
    site, chain, seen = list(range(count)), Chain(Paginate(**style | TOTAL)), set()
    stayed, was_changed = set(site), False
    while not chain.is_over:
        start = chain.pages * size
        leaf = page(site[start : start + size], start + size if start + size < len(site) else None, len(site))
        seen.update(leaf.marks if chain.hear(leaf) else ())
        if not was_changed and (was_changed := data.draw(st.booleans())):
            at = data.draw(st.integers(0, len(site) - 1))
            if data.draw(st.booleans()):
                site.insert(at, -1)
            else:
                stayed.discard(site.pop(at))
    assert chain.miss or stayed <= seen
    assert was_changed or (chain.miss is None and chain.pages == -(-count // size))
