# ruff: noqa: RUF001, E501
"""`auto: product`, on pages written after the manner of common shop software."""

import html
import json
import random
from decimal import Decimal

import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.loader import job_from_mapping
from metered_fetch.parsing.columns import field_columns
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope

URL = "https://shop.example/products/kettle"
CHROME = """<header><a href="/" class="logo">Hearth</a><p>Free shipping over $50</p><a href="/cart" class="cart-total">$0.00</a></header>
<nav><a href="/sale">Under $20</a></nav>"""
CARDS = "".join(
    f'<div class="tile"><a href="/products/cup-{n}"><img src="/{n}.jpg"></a><a href="/products/cup-{n}">Cup {n}</a>'
    f'<span class="price">${n}.50</span><span class="stock">In stock</span><span>SKU: CUP-{n}</span><button>Add to cart</button></div>'
    for n in (3, 4, 5)
)


def job_of(**keys):
    return job_from_mapping({"id": "shop", "discover": {"urls": URL}, "auto": "product"} | keys)


READER = PageReader(job_of(), traces=True)


def reading_of(markup, url=URL, reader=READER, content_type="text/html; charset=utf-8", host=None):
    reading = reader.read(
        Envelope(url=url, final_url=url, status=200, body=markup.encode(), content_type=content_type), host
    )
    assert reading.failure is None or reader is not READER
    return reading


def page(box, head="", lang="en-US", heading="<h1>Copper Kettle</h1>", title="Copper Kettle | Hearth"):
    return f"""<!doctype html><html lang="{lang}"><head><title>{title}</title>{head}</head><body>{CHROME}
    <main><div class="top">{heading}{box}</div><section><h2>More for you</h2>{CARDS}</section></main></body></html>"""


def ld(thing=None, **more):
    thing = thing or {"@context": "https://schema.org", "@type": "Product", "name": "Copper Kettle", **more}
    return f'<script type="application/ld+json">{json.dumps(thing)}</script>'


def offer(price, stock="InStock", currency="USD", **more):
    return {
        "@type": "Offer",
        "price": price,
        "priceCurrency": currency,
        "availability": f"https://schema.org/{stock}",
        **more,
    }


def holds(markup, url=URL, **expected):
    (row,) = reading_of(markup, url).rows
    wanted = {
        name: Decimal(value) if "price" in name and value else value for name, value in expected.items()
    }
    assert {name: row[name] for name in expected} == wanted


BUY = "<button>Add to cart</button>"


def test_json_ld_gives_every_column_and_each_says_where_it_came_from():
    markup = page(
        f'<del>$59.00</del> <span class="price">$49.00</span>{BUY}',
        ld(sku="K-1", gtin13="4006381333931", brand={"@type": "Brand", "name": "Smith &amp; Sons"}, image=["/k.jpg"],
           description="<p>Boils <b>fast</b>.</p>", offers=offer("49.00")),
    )  # fmt: skip

    reading = reading_of(markup)

    assert reading.rows == [{
        "name": "Copper Kettle", "price": Decimal("49.00"), "regular_price": Decimal("59.00"), "currency": "USD", "sku": "K-1",
        "gtin": "4006381333931", "brand": "Smith & Sons", "in_stock": True, "image": "https://shop.example/k.jpg", "description": "Boils fast.",
    }]  # fmt: skip
    assert reading.sources["price"] == ["JSON-LD, and the page's text agrees"]
    assert reading.sources["regular_price"] == ["the page's text, in del"]


@pytest.mark.parametrize(
    ("box", "price", "regular"),
    [
        ("<p>$1,249.00</p>", "1249", None),
        ('<p><span class="a1">$59.00</span> <span class="b2">$49.00</span></p>', "49", "59"),
        ('<p class="price"><span>$20.00</span> – <span>$35.00</span></p>', "20", None),
        ('<p class="price"><del>$59.00</del> <ins>$49.00</ins></p>', "49", "59"),
        (
            '<p class="price"><span>$49.00</span> <span style="text-decoration: line-through">$59.00</span></p>',
            "49",
            "59",
        ),
        ("<p>Was $59.00, now $49.00</p>", "49", "59"),
        (
            "<p>RRP: <b>£59.00</b></p><p>Our price: <b>£49.00</b></p><p>You save: <b>£10.00</b></p>",
            "49",
            "59",
        ),
        (
            '<span class="price-old">$59.00</span><span class="price-new">$49.00</span><li>Ex Tax: $40.00</li>',
            "49",
            "59",
        ),
        (
            '<li><span class="price-old">59,00 €</span></li><li>Fără TVA: <b class="price">49,58 €</b></li>',
            "59",
            None,
        ),
        (
            '<ul><li><span class="price-old">$59.00</span></li><li>Ex Tax: <b class="price">$49.58</b></li></ul>',
            "59",
            None,
        ),
        ('<span class="regular-price">59,00 €</span><span class="current-price">49,00 €</span>', "49", "59"),
        ('<span class="regular-price"><span class="price">$59.00</span></span>', "59", None),
        ('<span class="sr-only">Regular price</span><span class="price">$59.00</span>', "59", None),
        ("<div>Regular price $59.00</div><div>Sale price $49.00</div>", "49", "59"),
        ('<div class="price"><span>$</span><span>49</span><sup>99</sup></div>', "49.99", None),
        ('<div class="price">$49<sup>99</sup></div>', "49.99", None),
        (
            '<div class="price"><span class="whole">1,049<span>.</span></span><span class="fraction">99</span> <span>USD</span></div>',
            "1049.99",
            None,
        ),
        (
            '<div class="price"><div class="euros">49</div><div class="cents">99</div><div>€</div></div>',
            "49.99",
            None,
        ),
        ('<div class="prix">49€<sup>99</sup></div>', "49.99", None),
        ('<div class="price">49,<sup>99</sup> €</div>', "49.99", None),
        ('<p class="price">(9,98 € / kg)</p><p class="price">4,99 €</p>', "4.99", None),
        (
            '<p class="price"><span>9,98 €</span><span>/ 1 l</span></p><p class="price">4,99 €</p>',
            "4.99",
            None,
        ),
        ("<p>Grundpreis: 19,96 €</p><p>4,99 €</p><p>zzgl. 3,90 € Versand</p>", "4.99", None),
        ("<p>4 payments of $12.25</p><p>$8.17/month</p><p>$49.00</p>", "49", None),
        ("<p>Save $10</p><p>$49.00</p><p>+ $4.99 shipping</p>", "49", None),
        ("<p>De R$ 1.599,00</p><p>Por R$ 1.299,00</p><p>10x de R$ 129,90</p>", "1299", "1599"),
        ('<p class="price">40,00 € HT</p><p class="price">48,00 € TTC</p>', "48", None),
        ('<p class="price" hidden>$39.00</p><p class="price">$49.00</p>', "49", None),
        ('<p class="price">$12.990</p>', "12990", None),
        ("<p>1 299,- Kč</p>", "1299", None),
        ("<p>12\xa0990 руб.</p>", "12990", None),
        ("<p>CHF 1'299.50</p>", "1299.50", None),
        ("<p>₹1,29,999</p>", "129999", None),
        ("<p>Rs. 2,499</p>", "2499", None),
        ("<p>Rp 125.000</p>", "125000", None),
        ("<p>S/. 250</p>", "250", None),
        ("<p>3,980円(税込)</p>", "3980", None),
        ("<p>39,800원</p>", "39800", None),
        ("<p>0.500 KWD</p>", "0.5", None),
        ('<p class="price">$20.00 – $35.00</p>', "20", None),
        ('<p>4.8 (120 reviews)</p><p>2 year warranty, 1.7 l</p><p class="price">49.00</p>', "49", None),
        ('<p class="price">Price on request</p>', None, None),
        ('<p class="price">$0.00</p>', None, None),
    ],
)
def test_the_price_is_found_in_the_text_alone(box, price, regular):
    holds(page(box + BUY), name="Copper Kettle", price=price, regular_price=regular, sku=None)


@pytest.mark.parametrize(
    ("shown", "lang", "url", "currency"),
    [
        ("49,00 €", "de", URL, "EUR"),
        ("£49.00", "en", URL, "GBP"),
        ("$49.00", "en-US", URL, "USD"),
        ("$49.00", "en-US", "https://shop.example.ca/kettle", "CAD"),
        ("499 kr", "sv-SE", URL, "SEK"),
        ("499 kr", "sv", URL, "SEK"),
        ("¥4,980", "ja", URL, "JPY"),
        ("49,00 zł", "pl", URL, "PLN"),
        ("$49.00 AUD", "en-US", URL, "AUD"),
        ("$49.00", "en", URL, None),
    ],
)
def test_a_currency_mark_is_read_by_the_sites_country(shown, lang, url, currency):
    holds(page(f'<p class="price">{shown}</p>{BUY}', lang=lang), url, currency=currency)


def test_a_mark_of_several_currencies_is_counted():
    (problem,) = reading_of(page(f'<p class="price">$49.00</p>{BUY}', lang="en")).problems

    assert (problem.field, problem.raw) == ("currency", "$")


@pytest.mark.parametrize(
    ("stated", "box", "expected"),
    [
        (offer("59.00"), '<del>$59.00</del><b>$49.00</b>', {"price": "49", "regular_price": "59"}),
        (offer(4900), '<b class="price">$49.00</b>', {"price": "49"}),
        (offer("1.299", currency="EUR"), "<b>1.299 €</b>", {"price": "1299"}),
        (offer("12.990", currency="CLP"), "", {"price": "12990"}),
        (offer("1.299,00", currency="EUR"), "", {"price": "1299"}),
        (offer(19.990000000000002), "", {"price": "19.99"}),
        (offer("0.00"), "", {"price": None, "currency": None}),
        (offer("49.00"), '<p>Gift wrap <span class="price">$3.00</span></p>', {"price": "49"}),
        (offer("49.00"), '<b class="price">45,00 €</b>', {"price": "45", "currency": "EUR"}),
        ({"@type": "AggregateOffer", "lowPrice": 20, "highPrice": 35, "priceCurrency": "GBP"}, "", {"price": "20", "regular_price": None, "in_stock": None}),
        (
            {"@type": "Offer", "priceSpecification": [
                {"price": "9.98", "referenceQuantity": {"value": 1, "unitCode": "KGM"}},
                {"price": "6.99", "priceType": "https://schema.org/ListPrice"},
                {"price": "4.99", "priceCurrency": "EUR"},
            ]},
            "",
            {"price": "4.99", "regular_price": "6.99", "currency": "EUR"},
        ),
        (offer("49.00"), '<p class="stock">Out of stock</p>', {"in_stock": False}),
        (offer("49.00"), f'<span class="badge">Sold out</span>{BUY}', {"in_stock": True}),
        (offer("49.00", "OutOfStock"), BUY, {"in_stock": False}),
        (offer("49.00", "PreOrder"), BUY, {"in_stock": False}),
    ],
)  # fmt: skip
def test_markup_is_weighed_against_what_is_shown(stated, box, expected):
    holds(page(box, ld(offers=stated)), **expected)


SIZES = [
    offer("30.00", "OutOfStock", sku="K-S", url=f"{URL}?variant=1"),
    offer("40.00", sku="K-M", url=f"{URL}?variant=2"),
    offer("50.00", sku="K-L", url=f"{URL}?variant=3"),
]
GROUP = {
    "@type": "ProductGroup",
    "name": "Copper Kettle",
    "hasVariant": [
        {
            "@type": "Product",
            "name": f"Copper Kettle {each['sku']}",
            "sku": each["sku"],
            "offers": each | {"sku": None},
        }
        for each in SIZES
    ],
}


@pytest.mark.parametrize("markup", [ld(offers=SIZES), ld(GROUP)], ids=["offers", "group"])
def test_the_variant_is_the_one_in_the_address_or_shown_or_first_to_be_had(markup):
    holds(
        page("", markup),
        f"{URL}?variant=1&utm_source=x",
        name="Copper Kettle",
        price="30",
        sku="K-S",
        in_stock=False,
    )
    holds(page('<b class="price">$50.00</b>', markup), price="50", sku="K-L", in_stock=True)
    holds(page("", markup), name="Copper Kettle", price="40", sku="K-M", in_stock=True)


@pytest.mark.parametrize(
    ("box", "in_stock"),
    [
        ("", None),
        ("<p>Available in three colours</p>", None),
        ("<p>In stock</p>", True),
        ("<p>Availability: <span>In Stock</span></p>", True),
        ("<p>Only 3 left in stock</p>", True),
        ("<p>Sold out</p>", False),
        ("<p>Not available for pickup</p>", None),
        ('<p class="stock-on">In stock</p><p class="stock-off">Out of stock</p>', None),
        ("<p>Leider ausverkauft</p>", False),
        ("<p>Нет в наличии</p>", False),
        ("<p>在庫切れ</p>", False),
        ("<button disabled>Sold out</button>", False),
        ('<button class="add-to-cart">Sold out</button>', False),
        ('<p class="stock out-of-stock">Out of stock</p><button disabled>Add to cart</button>', False),
        ('<p class="stock">Out of stock</p><button>Add to cart</button>', None),
        ("<button disabled>Add to cart</button>", None),
        ("<button>Add to wishlist</button>", None),
        ('<button class="disabled:opacity-50">Add to bag</button>', True),
        ('<input type="submit" value="In den Warenkorb">', True),
        ('<a href="#">Ajouter au panier</a>', True),
        ('<form action="/cart/add"><button type="submit">+</button></form>', True),
        (f'<p style="display:none">Out of stock</p>{BUY}', True),
        (f'<ul class="sizes"><li>S <i>Sold out</i></li><li>M</li></ul>{BUY}', True),
    ],
)
def test_stock_comes_only_from_evidence(box, in_stock):
    holds(page(f'<p class="price">$49.00</p>{box}'), price="49", in_stock=in_stock)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ("<p>SKU: KT-100</p>", {"sku": "KT-100"}),
        ('<span class="sku_wrapper">SKU: <span class="sku">woo-kettle</span></span>', {"sku": "woo-kettle"}),
        ('<span class="sku_wrapper">SKU: <span class="sku">N/A</span></span>', {"sku": None}),
        ("<li>Product Code: KT 100</li>", {"sku": "KT 100"}),
        ("<p>Art.-Nr.: 0047.11</p>", {"sku": "0047.11"}),
        ("<dl><dt>Référence</dt><dd>demo_3</dd></dl>", {"sku": "demo_3"}),
        ("<p>Артикул: 55-102</p>", {"sku": "55-102"}),
        ("<p>商品番号：A1234</p>", {"sku": "A1234"}),
        ("<p>Item #4471</p>", {"sku": "4471"}),
        ("<p>Use code SAVE10</p><p>Refills 3 times</p><p>Coupon code: TEN10</p>", {"sku": None}),
        ('<input type="hidden" name="product_id" value="77">', {"sku": None}),
        (
            "<table><tr><th>EAN</th><td>4006381333931</td></tr><tr><th>Brand</th><td>Smith</td></tr></table>",
            {"gtin": "4006381333931", "brand": "Smith"},
        ),
        ("<p>EAN: 4006381333932</p><p>Brand new</p>", {"gtin": None, "brand": None}),
    ],
)
def test_codes_are_read_by_their_labels(box, expected):
    holds(page(f'<p class="price">$49.00</p>{BUY}{box}'), **expected)


def test_the_id_that_the_address_and_the_form_share_stands_in_for_a_sku():
    markup = page(f'<p class="price">$49.00</p>{BUY}<input type="hidden" name="product_id" value="90210">')

    holds(markup, "https://shop.example/kettle-p90210.html", sku="90210")


def attribute(data):
    return html.escape(json.dumps(data))


def state(product):
    return f'<script id="__NEXT_DATA__" type="application/json">{json.dumps({"props": {"others": [{"name": "Cup", "price": 3.5, "sku": "C"}], "page": {"product": product}}})}</script>'


VARIANTS = [
    {"id": 1, "price": 3000, "compare_at_price": None, "sku": "K-S", "available": False},
    {
        "id": 2,
        "price": 4000,
        "compare_at_price": 4500,
        "sku": "K-M",
        "available": True,
        "barcode": "4006381333931",
    },
]
NUXT = [
    ["ShallowReactive", 1],
    {"product": 2},
    {"name": 3, "price": 4, "sku": 5},
    "Copper Kettle",
    49.5,
    "K-1",
]
PLATFORMS = {
    "microdata": (
        '<div itemscope itemtype="https://schema.org/Product"><meta itemprop="name" content="Copper Kettle"><span itemprop="sku">SKU: K-1</span>'
        '<div itemprop="offers" itemscope itemtype="https://schema.org/Offer"><span itemprop="price">1.049,00 €</span>'
        '<link itemprop="availability" href="http://schema.org/OutOfStock"></div></div>',
        {"price": "1049", "currency": "EUR", "sku": "K-1", "in_stock": False},
    ),
    "open graph": (
        '<meta property="product:price:amount" content="59"><meta property="product:sale_price:amount" content="49">'
        '<meta property="product:price:currency" content="EUR"><meta property="product:availability" content="oos">',
        {"price": "49", "regular_price": "59", "currency": "EUR", "in_stock": False},
    ),
    "shopify": (
        f'<script type="application/json">{json.dumps({"id": 8, "handle": "cup", "variants": [{"price": 350, "compare_at_price": None}]})}</script>'
        f'<script type="application/json">{json.dumps({"id": 9, "handle": "kettle", "vendor": "Smith", "variants": VARIANTS})}</script>'
        '<script>Shopify.currency = {"active":"CAD","rate":"1.0"};</script>',
        {
            "price": "40",
            "regular_price": "45",
            "currency": "CAD",
            "sku": "K-M",
            "gtin": "4006381333931",
            "brand": "Smith",
            "in_stock": True,
        },
    ),
    "shopify analytics": (
        '<script>var meta = {"product":{"id":9,"variants":[{"id":1,"price":498000,"sku":"K-1"}]}};Shopify.currency = {"active":"JPY"}</script>',
        {"price": "4980", "currency": "JPY", "sku": "K-1", "in_stock": None},
    ),
    "woocommerce": (
        f'<form class="variations_form" data-product_variations="{attribute([{"attributes": {"attribute_size": "s"}, "display_price": 18, "display_regular_price": 20, "sku": "K-S", "is_in_stock": True}])}"></form>',
        {"price": "18", "regular_price": "20", "sku": "K-S", "in_stock": True},
    ),
    "prestashop": (
        f'<div id="product-details" data-product="{attribute({"price_amount": 19.12, "has_discount": True, "price_without_reduction": 23.9, "reference": "demo_1", "quantity": 0, "availability": "unavailable"})}"></div>',
        {"price": "19.12", "regular_price": "23.9", "sku": "demo_1", "in_stock": False},
    ),
    "bigcommerce": (
        '<script>var BCData = {"product_attributes":{"sku":"K-1","instock":true,"price":{"without_tax":{"value":99,"currency":"USD"},"rrp_without_tax":{"value":150}}}};</script>',
        {"price": "99", "regular_price": "150", "currency": "USD", "sku": "K-1", "in_stock": True},
    ),
    "magento": (
        '<div class="product-info-main"><span data-price-type="finalPrice" data-price-amount="32"></span><span data-price-type="oldPrice" data-price-amount="45"></span>'
        '<div class="stock available"><span>In stock</span></div><form id="product_addtocart_form" data-product-sku="24-MB01"></form></div>',
        {"price": "32", "regular_price": "45", "sku": "24-MB01", "in_stock": True},
    ),
    "salesforce": (
        '<div class="product-number">Item No. <span class="product-id">25591139M</span></div><div class="price"><del><span class="strike-through list">'
        '<span class="value" content="69.00"><span class="sr-only">Price reduced from</span> $69.00 <span class="sr-only">to</span></span></span></del>'
        '<span class="sales"><span class="value" content="49.99">$49.99</span></span></div><button class="add-to-cart" disabled>Add to Cart</button>',
        {"price": "49.99", "regular_price": "69", "sku": "25591139M", "in_stock": None},
    ),
    "shopware": (
        '<p class="product-detail-price with-list-price">19,99 €*</p><span class="product-detail-list-price-wrapper"><span class="list-price-price">24,99 €*</span>'
        '<span class="list-price-percentage">(20.01% gespart)</span></span><span class="price-unit-reference-content">(39,98 €* / 1 Liter)</span>'
        '<p class="delivery-information delivery-available">Sofort verfügbar, Lieferzeit: 1-3 Tage</p><span>Produktnummer:</span><span>SW10001</span>',
        {"price": "19.99", "regular_price": "24.99", "currency": "EUR", "sku": "SW10001", "in_stock": True},
    ),
    "a shopify theme's hidden parts": (
        '<div class="price price--large price--show-badge"><div class="price__container"><div class="price__regular"><span class="visually-hidden">Regular price</span>'
        '<span class="price-item price-item--regular">$49.00 USD</span></div><div class="price__sale"><span class="visually-hidden">Regular price</span><span><s class="price-item price-item--regular"></s></span>'
        '<span class="visually-hidden">Sale price</span><span class="price-item price-item--sale">$49.00 USD</span></div></div><span class="badge price__badge-sale">Sale</span>'
        '<span class="badge price__badge-sold-out">Sold out</span></div><form action="/cart/add"><button type="submit" name="add"><span>Add to cart</span></button></form>'
        + ld(offers=offer(49.0)),
        {"price": "49", "regular_price": None, "currency": "USD", "in_stock": True},
    ),
    "a marketplace's split price": (
        '<div><span class="savings">-17%</span><span class="price pay"><span class="offscreen">$49.99</span><span aria-hidden="true"><span class="price-symbol">$</span>'
        '<span class="price-whole">49<span class="price-decimal">.</span></span><span class="price-fraction">99</span></span></span><span>($2.08 / Ounce)</span></div>'
        f'<div>List Price: <span class="price"><span>$59.99</span></span></div><p>FREE delivery on orders over $35</p>{BUY}',
        {"price": "49.99", "regular_price": "59.99", "in_stock": True},
    ),
    "rows of a grid": (
        f'<div class="row"><b>$49.00</b>{BUY}<a href="/pay-later"><img src="/bank.png"></a></div><div class="row">{CARDS}</div>',
        {"price": "49", "in_stock": True},
    ),
    "cents by name": (
        state(
            {
                "name": "Copper Kettle",
                "sku": "K-1",
                "inStock": False,
                "price": {"centAmount": 4990, "currencyCode": "EUR", "fractionDigits": 2},
            }
        ),
        {"price": "49.90", "currency": "EUR", "sku": "K-1", "in_stock": False},
    ),
    "units or cents": (
        state({"name": "Copper Kettle", "sku": "K-1", "price": 4990}),
        {"price": None, "sku": "K-1"},
    ),
    "cents by the text": (
        state({"name": "Copper Kettle", "sku": "K-1", "price": 4990}) + "<p>$49.90</p>",
        {"price": "49.90"},
    ),
    "nuxt": (
        f'<script type="application/json" id="__NUXT_DATA__">{json.dumps(NUXT)}</script>',
        {"price": "49.5", "sku": "K-1"},
    ),
    "redux": (
        "<script>window.__INITIAL_STATE__ = {product: {title: 'Copper Kettle', price: '49.00', listPrice: '59.00', soldOut: !1}};</script>",
        {"price": "49", "regular_price": "59", "in_stock": True},
    ),
}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_what_shop_software_embeds_is_read(platform):
    box, expected = PLATFORMS[platform]

    holds(page(box), name="Copper Kettle", **expected)


def test_a_page_that_is_drawn_by_its_script_is_read_from_its_state():
    product = {"name": "Copper Kettle", "sku": "K-1", "price": 49.5}

    holds(
        f'<title>Copper Kettle | Hearth</title><div id="app"></div>{state(product)}',
        name="Copper Kettle",
        price="49.5",
        sku="K-1",
    )


def test_other_products_never_fill_in():
    cup = {"@type": "Product", "name": "Cup 3", "sku": "CUP-3", "offers": offer("3.50")}
    related = '<div class="related-products"><span class="price">$7.00</span><span>SKU: R-7</span><button>Add to cart</button></div>'

    holds(page(related, ld(cup) + ld()), name="Copper Kettle", price=None, sku=None, in_stock=None)


def test_the_title_need_not_be_the_first_heading():
    heading = '<h1><a href="/">Hearth</a></h1><h1>Kitchen</h1><div class="product-name">Copper Kettle</div>'

    holds(page(f"<b>$49.00</b>{BUY}", heading=heading), name="Copper Kettle", price="49")


PLANS = "".join(
    f'<div><h3>Plan {n}</h3><p class="price">${n}9</p><a class="btn" href="/join">Buy now</a></div>'
    for n in (1, 2, 3)
)
CUPS = [{"@type": "Product", "name": f"Cup {n}", "offers": offer(f"{n}.50")} for n in (3, 4, 5)]
NO_PRODUCTS = {
    "a category": page("", heading="<h1>Cups</h1>", title="Cups"),
    "a category with filters": page(
        '<p class="price-filter">Price: <b>$3</b> to <b>$6</b></p><label>In stock</label>',
        heading="<h1>Cups</h1>",
        title="Cups",
    ),
    "a category with markup": page("", "".join(map(ld, CUPS)), heading="<h1>Kitchen</h1>", title="Kitchen"),
    "a list with markup": page(
        "", ld({"@type": "ItemList", "itemListElement": CUPS}), heading="<h1>Kitchen</h1>", title="Kitchen"
    ),
    "a category of one": f'<title>Cups</title><h1>Cups</h1><ul><li><a href="/c"><h2>Cup</h2></a><span class="price">$3.50</span>{BUY}</li></ul>',
    "an article": page(
        "<p>The firm raised $5 million, and sells a kettle for $49.</p><p>$49</p>",
        ld({"@type": "NewsArticle", "headline": "Copper Kettle"}),
    ),
    "delivery terms": "<title>Delivery</title><h1>Delivery</h1><table><tr><td>Standard</td><td>$4.99</td></tr><tr><td>Next day</td><td>$9.99</td></tr></table>",
    "plans": f"<title>Pricing</title><h1>Pricing</h1>{PLANS}",
    "a basket": '<title>Your cart</title><h1>Your cart</h1><p>Subtotal <span class="price">$49.00</span></p><button>Checkout</button>',
    "an event": page("", ld({"@type": "Event", "name": "Copper Kettle", "offers": offer("10")})),
    "a paywall": page(
        "",
        '<meta property="og:site_name" content="Hearth">'
        + ld({"@type": "NewsArticle", "isPartOf": {"@type": "Product", "name": "Hearth"}}),
    ),
    "nothing": "",
}


@pytest.mark.parametrize("kind", NO_PRODUCTS)
def test_a_page_that_is_no_product_gives_nulls(kind):
    (row,) = reading_of(NO_PRODUCTS[kind], "https://shop.example/pages/some").rows

    assert set(row.values()) == {None}


def test_a_home_page_s_featured_product_and_a_json_reply_give_nulls():
    home = page("", ld(offers=offer("49")), heading="<h2>Copper Kettle</h2>", title="Hearth")

    assert set(reading_of(home, "https://shop.example/").rows[0].values()) == {None}
    assert set(reading_of('{"price": 3}', content_type="application/json").rows[0].values()) == {None}


def test_the_job_s_fields_replace_add_to_and_set_the_columns():
    fields = {"name": {"css": "title"}, "size": {"css": ".size"}, "gtin": {"required": True}}
    job = job_of(fields=fields, hosts={"other.example": {"fields": {"sku": {"css": ".size"}}}})
    reader, markup = PageReader(job), page('<i class="size">L</i>', ld(sku="K-1", offers=offer("49")))

    reading = reading_of(markup, reader=reader)

    assert list(field_columns(job))[::5] == ["name", "gtin", "size"]
    assert [reading.rows[0][name] for name in ("name", "size", "price", "sku")] == [
        "Copper Kettle | Hearth",
        "L",
        49,
        "K-1",
    ]
    assert reading.failure == ("gtin", "a value", "nothing")
    assert reading_of(markup, reader=reader, host="other.example").rows[0]["sku"] == "L"


def test_each_item_gets_the_page_s_product():
    reader = PageReader(job_of(items={"css": "option"}, fields={"size": {"attr": "value"}}))

    rows = reading_of(page('<select><option value="S"><option value="M"></select>', ld()), reader=reader).rows

    assert [(row["name"], row["size"]) for row in rows] == [("Copper Kettle", "S"), ("Copper Kettle", "M")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"auto": "products"}, "product"),
        ({"fields": {"price": {"type": "text"}}}, "reads this as one decimal"),
        ({"fields": {"Price": {"css": "b"}}}, "only in case"),
        ({"fields": {"colour": {}}}, "give one of"),
        ({"items": {"css": "li"}}, "needs `fields`"),
    ],
)
def test_a_job_that_cannot_work_is_refused(keys, message):
    with pytest.raises(JobError, match=message):
        job_of(**keys)


@pytest.mark.parametrize(
    "box",
    [
        "<div><b>$1</b>" * 5000,
        '<p class="price">$3 <a href="/x"><img></a>In stock <button>Buy</button></p>' * 10000,
        "<p>" + "1 " * 200000,
        "<ul><li><a>x</a>" * 3000,
    ],
    ids=["deep", "long", "digits", "menus"],
)
def test_an_outsize_page_is_read_within_the_limit(box):
    holds(page(box, ld(sku="K-1")), sku="K-1")


def test_data_of_any_shape_is_read_without_failing():
    rng = random.Random(15)
    keys = "name offers price sku variants hasVariant image brand priceSpecification url id handle compare_at_price availability currency attributes".split()  # noqa: SIM905

    def junk(depth):
        if not depth or rng.random() < 0.3:
            return rng.choice(
                [
                    None,
                    True,
                    0,
                    -1,
                    1e300,
                    4990,
                    "",
                    "x",
                    "1,2.3",
                    "Copper Kettle",
                    "9" * 60,
                    "\ud800",
                    "http://[",
                    "٣",
                    "²",
                ]
            )
        members = {rng.choice(keys): junk(depth - 1) for _ in range(6)}
        return members if rng.random() < 0.7 else list(members.values())

    for _ in range(200):
        thing = {key: junk(3) for key in keys}
        shopify = json.dumps(thing | {"handle": "kettle"})
        embedded = f'<script type="application/json">{shopify}</script><form data-product_variations="{attribute([thing])}"></form><i id="product-details" data-product="{attribute(thing)}"></i>'
        markup = page(
            state(thing | {"name": "Copper Kettle"}) + rng.choice(["", embedded]),
            rng.choice(["", ld(**thing)]),
        )
        (row,) = reading_of(markup, f"{URL}?variant=1").rows
        assert row["price"] is None or row["price"] > 0


def test_a_price_is_null_where_two_sources_differ_and_the_text_shows_neither():
    tags = '<meta property="product:price:amount" content="55"><meta property="product:price:currency" content="USD">'
    head = ld(offers=offer("40")) + tags
    reading = reading_of(page("<button>Add to cart</button>", head))
    assert (reading.rows[0]["name"], reading.rows[0]["price"], reading.rows[0]["regular_price"]) == (
        "Copper Kettle",
        None,
        None,
    )
    assert len(reading.problems) == 1
    holds(page('<span class="price">$55.00</span>', head), price=Decimal(55))
