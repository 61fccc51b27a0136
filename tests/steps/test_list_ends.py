"""Where a list of HTML ends, when its pages are only counted."""

import pytest

from metered_fetch.errors import ChecksFailed

WALL = "<html><head><title>Ett ögonblick</title></head><body><ul><li>Vi är strax tillbaka</ul></body></html>"


def framed(main):
    menu = '<ul id="menu"><li><a href="/">Home</a><li><a href="/help">Help</a></ul>'
    return f"<html><head><title>Boots | Northshop</title></head><body>{menu}<main>{main}</main></body></html>"


def counted(box, shop, site, **step):
    step = {
        "url": box.route("/boots", lambda hit: site(int(hit.query["page"]), hit.query.get("size"))),
        "params": {"page": "{{ page }}", "size": "{{ row.size }}" if step else "any"},
        "paginate": {"first_page": 1},
        **step,
    }
    return shop.job(
        step,
        connection="api",
        items={"css": "li.boot"},
        fields={"name": {"css": "li"}},
        fetch={"concurrency": 1},
    )


def boots(page, count=3, links_on=False, size=""):
    items = "".join(f'<li class="boot">Boot {size} {page}.{n}</li>' for n in range(count))
    return framed(f"<ul>{items}</ul>" + f'<a href="?page={page + 1}">Mer</a>' * links_on)


@pytest.mark.parametrize(
    ("wall", "links_on"),
    [(WALL, False), ("Försök igen om en stund", False), (framed("<p>Något gick snett</p>"), True)],
    ids=["another frame", "bare text", "an error where a page was promised"],
)
def test_a_page_that_no_check_knows_is_not_the_end(project, box, shop, wall, links_on):
    walled = {4}

    def site(page, size):
        return wall if page in walled else boots(page, 3 * (page <= 5), links_on and page < 5)

    job = counted(box, shop, site)
    with pytest.raises(ChecksFailed, match="on page 4"):
        project.run(job)
    assert not project.published(job) and shop.asked().total() == 4
    walled.clear()
    assert (project.run(job, replay="again").records, shop.asked().total()) == (15, 7)


@pytest.mark.parametrize(
    ("end", "last", "links_on"),
    [
        (framed("<ul></ul>"), 3, True),
        (framed("<p>Inga fler stövlar</p>"), 3, False),
        (framed("<p>No products were found.</p>"), 3, True),
        (WALL, 2, False),
    ],
    ids=["an empty holder", "its own frame", "says so", "anything after a short page"],
)
def test_an_ordinary_end_costs_one_request(project, box, shop, end, last, links_on):
    def site(page, size):
        return end if page > 10 else boots(page, last if page == 10 else 3, links_on)

    summary = project.run(counted(box, shop, site))
    assert (summary.records, summary.coverage, shop.asked().total()) == (27 + last, "full", 11)
    assert box.bill().total == 11 + 1  # And robots.txt.


def test_a_wall_on_a_first_page_is_told_by_the_other_lists(project, box, shop):
    sizes = []

    def site(page, size):
        sizes.extend({size} - set(sizes))
        return WALL if sizes.index(size) == 2 else boots(page, 3 * (page == 1), size=size)

    with pytest.raises(ChecksFailed, match="unlike the step's other lists"):
        project.run(counted(box, shop, site, for_each={"size": [38, 39, 40]}))
