"""What the search proposes, and what it must not."""

import json
from decimal import Decimal

import pytest

from metered_fetch.job.fields import FieldSpec, Items
from metered_fetch.parsing.page import Page
from metered_fetch.parsing.records import RecordReader
from metered_fetch.policy.envelope import Envelope
from metered_fetch.repair.deadline import Deadline
from metered_fetch.repair.names import is_stable
from metered_fetch.repair.search import Sample, Search

PRICE = {"css": ".price", "type": "decimal"}


def was(n):
    return Decimal(f"{20 + 3 * n}.95")


def now(n):
    return was(n) - 5 * (n % 7 == 3)


def envelope(n, body):
    return Envelope(f"https://shop.example/p/{n}", 200, None, "text/html; charset=utf-8", body.encode())


def propose(page, spec=PRICE, known=was, name="price", earlier=(), seconds=600):
    samples = [Sample(envelope(n, page(n)), [{name: known(n)}]) for n in range(30)]
    search = Search(
        {name: FieldSpec.model_validate(spec)}, None, samples, [envelope(0, each) for each in earlier]
    )
    return next(iter(search.run(Deadline(seconds))), None)


def struck(n):
    return f"<s class=amt>${was(n)}</s>" * (now(n) != was(n))


@pytest.mark.parametrize(
    ("page", "selector"),
    [
        (
            lambda n: (
                f'<b id=cost>{now(n)}</b><script type="application/ld+json">'
                + json.dumps({"@type": "Product", "offers": {"price": str(now(n))}})
                + "</script>"
            ),
            {"jsonld": "Product.offers.price"},
        ),
        (lambda n: f"<b class='css-1x9zq cost' data-qa=cost>{now(n)}</b>", {"css": "[data-qa=cost]"}),
        (lambda n: f"<b class=Buy_cost__x8Kq2>{now(n)}</b>", {"css": '[class*="Buy_cost__"]'}),
        (
            lambda n: f"<dl><dt>Tax<dd>19<dt>Cost:<dd>{now(n)}</dl>",
            {"css": 'dt:lexbor-contains("Cost") + dd'},
        ),
        (lambda n: f"{struck(n)}<b class=amt>${now(n)}</b>", {"css": ".amt:not(s, del, s *, del *)"}),
        (lambda n: f"<p data-cost={was(n)}></p><b class=now>{now(n)}</b>", {"css": ".now"}),
        (
            lambda n: f'<script>window.state = {{"item": {{"cost": {now(n)}}}}};</script><p>Lamp',
            {"within": {"css": "script", "regex": r"\bwindow\.state\s*=\s*(.+)"}, "json": "item.cost"},
        ),
        (
            lambda n: json.dumps({"prices": [{"kind": "net", "v": 1}, {"kind": "gross", "v": str(now(n))}]}),
            {"json": "prices[?kind=='gross'] | [0].v"},
        ),
        (lambda n: f"<?xml version='1.0'?><offer><cost>{now(n)}</cost></offer>", {"xpath": "//cost"}),
    ],
)
def test_the_most_stable_selector_is_chosen(page, selector):
    proposal = propose(page)
    assert proposal.selector == selector
    assert (proposal.evidence.same, proposal.evidence.filled, proposal.evidence.total) == (26, 30, 30)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(lambda n: f"<del class=amt>{was(n)}</del><b class=amt>{was(n) - 5}</b>", id="sale"),
        pytest.param(lambda n: f"<p>Was <b class=amt>{was(n)}</b>", id="label"),
        pytest.param(lambda n: f"<div class=recently-viewed><b class=amt>{was(n)}</b></div>", id="related"),
        pytest.param(lambda n: f"<i class=one>{was(n)}</i><i class=two>{now(n)}</i>", id="two that disagree"),
        pytest.param(lambda n: f"<div><b class=kXyZab>{now(n)}</b></div>", id="generated class"),
        pytest.param(lambda n: f"<b class=amt>{was(n) if n % 2 == 0 else 1}</b>", id="not confirmed"),
    ],
)
def test_nothing_is_proposed_without_proof(page):
    assert propose(page).selector is None


def test_prices_that_all_changed_are_no_redesign():
    assert propose(lambda n: f"<i class=ref>{was(n)}</i><b class=price>{was(n) - 5}</b>") is None


def test_a_constant_does_not_pass_for_a_value_that_seldom_differs():
    spec = {"css": ".stock", "type": "boolean"}
    assert propose(lambda n: "<p class=gift>yes", spec, lambda n: n % 10 > 0, "in_stock").selector is None


def test_the_old_selector_is_kept_only_where_it_is_safe():
    def page(n):
        return f"<b id=cost>{now(n)}</b>"

    old, new = {"css": ".price"}, {"css": "#cost"}
    assert propose(page, earlier=["<b class=price>5</b>"]).settings == new | {"fallback": old}
    assert propose(page, earlier=["<b id=cost>1</b><b class=price>5</b>"]).settings == old | {"fallback": new}
    # Here it would give another product's price to the pages that have none.
    proposal = propose(
        lambda n: page(n) * (n > 2) + "<p class=price>7", known=lambda n: was(n) if n > 2 else None
    )
    assert proposal.settings == new


def test_a_label_from_the_site_cannot_break_out_of_a_selector():
    label = "Code\"), *, ('{{ x }}"
    proposal = propose(lambda n: f"<dl><dt>{label}<dd>K{n}X</dl>", {"css": ".sku"}, "K{}X".format, "sku")
    assert proposal.selector == {"css": 'dt:lexbor-contains("Code") + dd'}


@pytest.mark.parametrize(
    ("spec", "page", "known"),
    [
        ({}, lambda n: f"<p>Item no: K{n}X | New", "K{}X".format),
        (
            {"type": "url"},
            lambda n: f"<img class=hero src=/i/{n}.jpg>",
            "https://shop.example/i/{}.jpg".format,
        ),
        ({"all": True}, lambda n: f"<ul id=tags><li>a{n}<li>b{n}</ul><li>x", lambda n: [f"a{n}", f"b{n}"]),
        (
            {"type": "markdown"},
            lambda n: f"<div id=story><h2>No {n}</h2><p>Hi</div>",
            "## No {}\n\nHi".format,
        ),
    ],
)
def test_fields_of_other_kinds_are_repaired(spec, page, known):
    settings = propose(page, {"css": ".gone", **spec}, known, "x").settings
    reader = RecordReader({"x": FieldSpec.model_validate(spec | settings)})
    assert reader.read_page(Page(envelope(99, page(99)))).rows == [{"x": known(99)}]


@pytest.mark.parametrize("pages", [1, 4])
def test_items_are_found_without_the_cards_around_them(pages):
    def card(n):
        return (
            f"<div class=tile><a href=/p/{n}><h3>Lamp {n}</h3></a>{struck(n)}<b class=amt>${now(n)}</b></div>"
        )

    def page(first):
        cards = "".join(map(card, reversed(range(first, first + 20))))
        return envelope(first, f"<div class=promoted>{card(900)}{card(901)}</div><div id=hits>{cards}</div>")

    fields = {"name": FieldSpec(css=".name"), "price": FieldSpec(**PRICE)}
    samples = [
        Sample(page(first), [{"name": f"Lamp {n}", "price": was(n)} for n in range(first, first + 20)])
        for first in range(0, 20 * pages, 20)
    ]
    found = {
        each.field: each.settings for each in Search(fields, Items(css="li.p"), samples).run(Deadline(600))
    }
    mended = {"name": FieldSpec(**found["name"]), "price": FieldSpec(**found["price"], type="decimal")}
    rows = RecordReader(mended, Items(**found[None])).read_page(Page(page(200))).rows
    assert rows == [{"name": f"Lamp {n}", "price": now(n)} for n in reversed(range(200, 220))]


def test_a_search_without_time_proposes_nothing():
    assert "out of time" in propose(lambda n: f"<b id=cost>{now(n)}</b>", seconds=0).note


def test_generated_names_are_told_from_chosen_ones():
    assert all(
        map(is_stable, ["price", "pdp-price", "product__title", "productPrice", "sku", "amt", "buy-box"])
    )
    assert not any(
        map(is_stable, ["css-1x9zq", "sc-bdVaJa", "kXyZab", "_3fK9", "mt-2", "product-8812", "xkcdq"])
    )
