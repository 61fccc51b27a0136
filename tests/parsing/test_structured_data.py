"""JSON-LD and microdata give the values of the thing that the page is about."""

import json
from decimal import Decimal

import pytest

HERE = "https://shop.example/shop/item"


def script(*blocks):
    texts = (block if isinstance(block, str) else json.dumps(block) for block in blocks)
    return "".join(f'<script type="application/ld+json">{text}</script>' for text in texts)


MAIN = {"@type": "Product", "name": "Lamp", "image": "/lamp.jpg"}
OTHER = {
    "@type": "Product",
    "name": "Shade",
    "image": "/shade.jpg",
    "offers": {"@type": "Offer", "price": 3},
    "aggregateRating": {"@type": "AggregateRating", "ratingValue": 4},
}
CAROUSEL = {"@type": "ItemList", "itemListElement": [{"@type": "ListItem", "item": OTHER}]}


@pytest.mark.parametrize("engine", ["jsonld", "schema"])
@pytest.mark.parametrize(
    "page",
    [
        *(
            script(MAIN | {name: [OTHER]})
            for name in ("isRelatedTo", "isSimilarTo", "isAccessoryOrSparePartFor", "hasPart")
        ),
        script(CAROUSEL, MAIN),
        script(CAROUSEL, {"@type": "WebPage", "mainEntity": MAIN}),
        script(OTHER, MAIN) + "<h1>Lamp</h1>",
        script([OTHER, MAIN]) + "<title>Lamp | Shop</title>",
        script(OTHER | {"url": "/shade"}, MAIN | {"url": HERE}),
        script(OTHER, MAIN | {"@id": "/lamp#product"}) + '<link rel="canonical" href="/lamp">',
        script({"@graph": [OTHER | {"@id": "#s"}, MAIN | {"isRelatedTo": {"@id": "#s"}}]}),
        script(MAIN | {"@type": "Car"}, CAROUSEL),
    ],
    ids=range(12),
)
def test_another_product_never_fills_in(value, page, engine):
    assert value(page, **{engine: "Product.name"}) == "Lamp"
    assert value(page, **{engine: "Product.image"}, all=True) == ["/lamp.jpg"]
    for path in ("Product.offers.price", "Offer.price", "AggregateRating.ratingValue"):
        assert value(page, **{engine: path}) is None


def test_suggestions_alone_are_not_the_pages_product_but_can_be_listed(read, value):
    assert value(script(CAROUSEL), jsonld="Product.name") is None
    assert value(script(CAROUSEL), jsonld="Product.name", all=True) == ["Shade"]
    assert value(script(MAIN, OTHER), jsonld="Product.name", all=True) == ["Lamp", "Shade"]
    assert value(script(MAIN, OTHER), jsonld="Product[1].name") == "Shade"
    assert value(script(MAIN | {"isRelatedTo": OTHER}), jsonld="Product.isRelatedTo.name") == "Shade"
    rows = read(script(MAIN, CAROUSEL), {"n": {"jsonld": "name"}}, items={"jsonld": "Product"}).rows
    assert rows == [{"n": "Lamp"}, {"n": "Shade"}]


@pytest.mark.parametrize("extra", [{"name": "LAMP"}, {"@id": "#p", "name": "Reviews"}, {}])
def test_blocks_about_one_product_add_up(value, extra):
    page = script(MAIN | {"@id": "#p"}, {"@type": "Product", "aggregateRating": {"ratingValue": 5}} | extra)
    assert value(page, jsonld="Product.aggregateRating.ratingValue") == "5"


def test_a_groups_variant_is_the_one_at_this_address(value):
    variants = [
        {"@type": "Product", "name": size, "offers": {"price": price, "url": url}}
        for size, price, url in (("S", 1, "/small"), ("M", 2, HERE))
    ]
    page = script({"@type": "ProductGroup", "name": "Shirt", "brand": "Quay", "hasVariant": variants})
    assert value(page, jsonld="Product.offers.price") == "2"
    assert value(page, jsonld="Product.brand.name") == "Quay"


@pytest.mark.parametrize(
    "block",
    [
        {"@type": "product", "Offers": {"PRICE": "4.50"}},
        {"@Type": "http://schema.org/Product/", "schema:offers": {"https://schema.org/price": 4.5}},
        {"type": "IndividualProduct", "offers": {"price": 4.5}},
        {"@graph": [{"@type": "Product", "offers": "#o"}, {"@id": f"{HERE}#o", "price": 4.5}]},
        {"@graph": [{"@type": "Product", "offers": [{"@id": f"{HERE}#o"}]}, {"@id": "#o", "price": 4.5}]},
        '{"@type": "Brand"}, {"@type": "Product", "offers": {"price": 4.5}}',
        '{"@type": "Brand"}\n{"@type": "Product", "offers": {"price": 4.5}};',
        '{"@type": "Product", "sku": , "offers": {"price": 4.5,},}',
        '{"@type": "Product", "name": "A 12" pan, "deep" too", "offers": {"price": 4.5}}',
        '{"@type": "Product", "name": "It\\\'s\n\\d" "offers": {"price": 4.5}}}',
        "<!-- {'@type': 'Product', offers: {price: '4.5'}} -->",
        '/*<![CDATA[*/{"@type": "Product", /* a */ "offers": {"price": 4.5} // b\n}/*]]>*/',
        "{&#34;@type&#34;: &#34;Product&#34;, &#34;offers&#34;: {&#34;price&#34;: 4.5}}",
        json.dumps(json.dumps({"@type": "Product", "offers": {"price": 4.5}})),
    ],
    ids=range(14),
)
def test_forms_that_sites_write(value, block):
    assert value(script(block), jsonld="Product.offers.price", type="decimal") == Decimal("4.5")


def test_a_broken_number_is_no_value(value):
    assert (
        value(script('{"@type": "Product", "offers": {"price": 4,50}}'), jsonld="Product.offers.price")
        is None
    )


@pytest.mark.parametrize(
    ("asked", "stated"),
    [
        ("Article", "LiveBlogPosting"),
        ("Event", "MusicEvent"),
        ("LocalBusiness", "Bakery"),
        ("Organization", "Dentist"),
    ],
)
def test_a_subtype_is_its_type(value, asked, stated):
    assert value(script({"@type": stated, "name": "A"}), jsonld=f"{asked}.name") == "A"
    assert value(script({"@type": asked, "name": "A"}), jsonld=f"{stated}.name") is None


def test_an_identifier_is_no_value(value):
    article = {
        "@type": "Article",
        "@id": HERE,
        "name": "N",
        "url": HERE,
        "author": "#a",
        "image": {"@id": f"{HERE}#i"},
    }
    assert value(script(article), jsonld="Article.url") == HERE
    assert value(script(article), jsonld="Article.author") is None
    assert value(script(article), jsonld="Article.image", type="url") is None


def test_only_the_pages_own_scripts_count(value):
    wrong = script(OTHER)
    escaped = wrong.replace("</", "<\\/")
    hidden = f"<!-- {wrong} --><template>{wrong}</template><script>write('{escaped}')</script><p title='<!-- <script>'>"
    own = script(MAIN).replace(
        'script type="application/ld+json"', "SCRIPT a='>' TYPE='application/ld&#x2B;json'"
    )
    assert value(hidden + own, jsonld="Product.name", all=True) == ["Lamp"]


MICRODATA = """<body itemscope itemtype="http://schema.org/WebPage">
<div itemscope itemtype="https://schema.org/Product" itemref="code">
  <div itemscope itemtype="https://schema.org/Product"><b itemprop="name">Shade</b><i itemprop="color">Red</i></div>
  <h1 itemprop="name">Brass
    lamp</h1><img itemprop="image" src="/blank.gif" data-src="lamp.jpg"><a itemprop="brand" href="/b">Quay</a>
  <div itemprop="description"><p>Tall</p><ul><li>Brass</li></ul></div>
  <p itemprop="offers" itemscope itemtype="https://schema.org/Offer">
    <span itemprop="price">$24<sup>.50</sup></span><meta itemprop="priceCurrency" content="USD">
    <link itemprop="availability" href="https://schema.org/InStock"><span itemprop="weight" content="1.250">1,25</span>
</div><p id="code"><span itemprop="sku mpn">L-1</span>"""


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"schema": "Product.name"}, "Brass lamp"),
        ({"schema": "Product.color"}, None),
        ({"schema": "Product.brand.name"}, "Quay"),
        ({"schema": "Product.mpn"}, "L-1"),
        ({"schema": "Product.image", "type": "url"}, "https://shop.example/shop/lamp.jpg"),
        ({"schema": "Product.offers.price", "type": "decimal"}, Decimal("24.5")),
        ({"schema": "Offer.weight", "type": "decimal"}, Decimal("1.25")),
        ({"schema": "Product.offers.availability", "type": "boolean", "true_values": "InStock"}, True),
        ({"schema": "Product.description", "type": "markdown"}, "Tall\n\n- Brass"),
        ({"jsonld": "Product.name"}, None),
    ],
)
def test_microdata(value, spec, expected):
    assert value(MICRODATA, **spec) == expected


def test_schema_reads_both_and_repeats_nothing(read, value):
    page = script({"@type": "Product", "name": "Brass Lamp", "gtin": "1"}) + MICRODATA
    assert [value(page, schema=f"Product.{name}", all=True) for name in ("name", "gtin", "sku")] == [
        ["Brass Lamp"], ["1"], ["L-1"],
    ]  # fmt: skip
    assert value(script(OTHER) + MICRODATA, schema="Product.offers.price") == "$24.50"
    tiles = "".join(f'<li itemscope itemtype="//schema.org/Product"><b itemprop="name">{n}</b>' for n in "AB")
    for items, field in (
        ({"schema": "Product"}, {"schema": "name"}),
        ({"schema": "Product"}, {"json": "name"}),
        ({"css": "li"}, {"schema": "Product.name"}),
    ):
        assert read(tiles, {"n": field}, items=items).rows == [{"n": "A"}, {"n": "B"}]


@pytest.mark.parametrize(
    ("heading", "name"), [("Offers of the week", None), ("Brass lamp", "Brass lamp, large"), ("Brass", None)]
)
def test_of_products_side_by_side_only_one_that_the_page_names_counts(value, heading, name):
    products = [OTHER | {"name": each} for each in ("Brass hook, small", "Brass lamp, large")]
    assert value(f"{script(*products)}<h1>{heading}</h1>", jsonld="Product.name") == name


@pytest.mark.parametrize("name", ["itemtype", "itemType", "ITEMTYPE"])
def test_microdata_is_found_after_many_words_that_begin_alike(value, name):
    body = (
        f'<p>{"ITEM items itemtitle " * 500}</p><p {name}="//schema.org/Product"><b itemprop="name">Lamp</b>'
    )

    assert value(body, schema="Product.name") == "Lamp"
