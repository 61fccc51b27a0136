"""`repair` and `try --example`, against a shop that is redesigned between two runs."""

import json

import pytest
import yaml

from metered_fetch.job.loader import load_job
from metered_fetch.sandbox.messages import Page
from tests.support.command import Command
from tests.support.project import NOW, later

NEXT = later(minutes=1)
FIELDS = """\
fields:
  name: {css: h1}   # the heading
  price:
    css: .price     # as shown
    type: decimal
"""


def price(number, *, day):
    return f"{10 + number + 100 * (day == 2 and number % 10 == 3)}.50"


def old_page(number):
    return f"<h1>Lamp {number}</h1><p class=price>${price(number, day=1)}</p>"


def new_page(number):
    was = f"<del class=amt>${price(number, day=1)}</del>" * (number % 10 == 3)
    now = f"<div data-role=now><b class=amt>${price(number, day=2)}</b></div>"
    return f"<h1>Lamp {number}</h1><aside><b class=amt>$7.00</b></aside>{was}{now}"


class Shop:
    def __init__(self, project, pages=30, fields=FIELDS, page=old_page, more=""):
        self.project, self.page, self.command = project, page, Command(project)
        urls = [f"{project.box.site_url}/p/{number}" for number in range(pages)]
        for number in range(pages):
            project.box.route(f"/p/{number}", lambda hit, number=number: self.page(number))
        self.path = project.folder / "shop.yaml"
        self.path.write_text(
            f"# Lamps\nid: shop\nconnection: api\nfetch: {{rate: unlimited}}\n"
            f"{more or f'discover: {{urls: {json.dumps(urls)}}}'}\n{fields}"
        )
        self.command("run", self.path, "--date", NOW)

    def refused(self, page):
        self.page = page
        done = self.command.ahead("run", self.path, "--date", NEXT, code=1)
        self.project.box.reset_books()
        return done

    def published(self):
        self.command.ahead("run", self.path, "--date", NEXT)
        return self.project.records(load_job(self.path), NEXT)


@pytest.mark.parametrize("required", ["", "    required: true\n"], ids=["drift", "required"])
def test_a_redesign_is_repaired_and_published_at_no_cost(project, required):
    shop = Shop(project, fields=FIELDS + required)
    refusal, before = shop.refused(new_page), shop.path.read_text()
    evidence = "gives the last value on 27 of 30 pages, and a value on all"
    assert evidence in refusal.err
    assert evidence in next(project.output.glob(f"shop/runs/*{NEXT:%H%M%S}Z/report.html")).read_text()

    shown = shop.command("repair", shop.path).out
    assert "price: {css: '[data-role=now]'} " + evidence in shown
    assert "was 13.5, now 113.5" in shown
    assert shop.path.read_text() == before

    shop.command(*refusal.suggested("metered-fetch repair")[1:], "--apply")
    assert shop.path.read_text() == before.replace(
        "css: .price     # as shown", "css: '[data-role=now]'     # as shown\n    fallback: {css: .price}"
    )
    assert {row["name"]: float(row["price"]) for row in shop.published()} == {
        f"Lamp {number}": float(price(number, day=2)) for number in range(30)
    }
    shop.command("reparse", shop.path, "--date", NOW)
    assert all(row["price"] for row in project.records(load_job(shop.path)))
    assert project.box.log() == [] and not project.box.bill().by_url


def test_a_run_that_stopped_early_pays_only_for_the_rest(project):
    shop = Shop(project, pages=330, fields=FIELDS + "    required: true\n")
    refusal = shop.refused(new_page)
    assert "Fetching stopped" in refusal.err and "Proposed for price" in refusal.err
    fetched = {row.url for row in project.attempts(load_job(shop.path), NEXT) if row.status == 200}

    assert "only for the pages not yet fetched" in shop.command("repair", shop.path, "--apply").out
    assert len(shop.published()) == 330
    assert not {url for url in project.box.bill().by_url if "/p/" in url} & fetched


@pytest.mark.parametrize(
    "wall",
    [
        lambda number: f"<title>Just a moment...</title><h1>Checking your browser</h1>{number}",
        lambda number: f"<h2>Kestrel Gate</h2><p>Reference {number * 7919}</p>",
        lambda number: Page("No", 403),
    ],
    ids=["challenge", "unknown", "403"],
)
def test_a_block_page_gets_no_proposal(project, wall):
    shop = Shop(project, pages=8)
    assert "Proposed" not in shop.refused(wall).err
    before = shop.path.read_text()
    assert "block page" in shop.command("repair", shop.path, "--apply", code=1).out
    assert shop.path.read_text() == before


@pytest.mark.parametrize("source", ["urls", "steps"])
def test_the_items_of_an_api_are_found_again(project, source):
    def reply(wrap, keys):
        def page(number):
            rows = [dict(zip(keys, (f"S{number}-{n}", 5 * number + n), strict=True)) for n in range(12)]
            return json.dumps(wrap(rows))

        return page

    fields = "items: {json: results}\nfields:\n  sku: {json: sku}\n  stock: {json: stock, type: integer}\n"
    url = project.box.site_url + "/p/{{ row.n }}"
    steps = f"discover: {{steps: [{{url: '{url}', for_each: {{n: [0, 1, 2, 3]}}}}]}}" * (source == "steps")
    shop = Shop(project, 4, fields, reply(lambda rows: {"results": rows}, ("sku", "stock")), steps)
    shop.refused(reply(lambda rows: {"data": {"hits": rows}}, ("sku", "units left")))

    assert shop.command("repair", shop.path, "--apply", "--json").json["applied"]
    assert yaml.safe_load(shop.path.read_text())["items"] == {"json": "data.hits || results"}
    assert {row["sku"]: row["stock"] for row in shop.published()} == {
        f"S{number}-{n}": 5 * number + n for number in range(4) for n in range(12)
    }
    assert not project.box.bill().by_url


def test_a_search_that_fails_leaves_the_refusal_as_it_is(project, monkeypatch):
    shop = Shop(project, pages=8, fields=FIELDS + "    required: true\n")
    monkeypatch.setattr("metered_fetch.actions.repair.PageSampler.sample", lambda self: 1 / 0)
    shop.page = new_page
    with pytest.raises(Exception, match="was not published"):
        project.run(load_job(shop.path), NEXT)
    assert "min_success" in [each.check for each in project.summary(load_job(shop.path), NEXT).failed_checks]


def test_an_example_gives_a_selector(project):
    shop = Shop(project, pages=2, fields="", page=new_page)
    urls = [f"{project.box.site_url}/p/{number}" for number in range(2)]
    shown = shop.command("try", shop.path, *urls, "--example", "price=10.50", "--example", "name=Lamp 0").out
    assert "price: {css: '[data-role=now]', type: decimal}  # elsewhere: 11.5" in shown
    assert "name: {css: h1}" in shown
    assert (
        "No stable selector"
        in shop.command("try", shop.path, urls[0], "--example", "price=99.10", code=1).out
    )
    assert "like price=19.99" in shop.command("try", shop.path, "--example", "price", code=1).err
    assert "no refused run" in shop.command("repair", shop.path, code=1).err
