"""`init SITE` looks at the site, and writes a job that fits it."""

import json
import socket
import sys
from datetime import date
from decimal import Decimal
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

from metered_fetch.cli import init
from metered_fetch.job.loader import load_job

JSON = {"Content-Type": "application/json"}
PROSE = "<p>The gauge has recorded its first spring tide, and the water stood higher than the tables had promised.</p>"


@pytest.fixture
def fitted(cli, project, monkeypatch):
    """Init without the pace, which one test has in full. Gives the job and the notes."""
    monkeypatch.setitem(init.LOOKING, "fetch", {"rate": "unlimited"})

    def fitted(url):
        done = cli("init", url, "--json").json
        return load_job(project.folder / done["job"]), " ".join(done["notes"])

    return fitted


@pytest.fixture
def collected(cli, project):
    def collected(job):
        job.path.write_text(job.path.read_text().replace("rate: 1/s", "rate: unlimited"))
        return pq.ParquetFile(cli("run", job, "--json").json["records_file"]).read().to_pylist()

    return collected


def product(name):
    return f'<title>{name}</title><h1>{name}</h1><p class="price">\u20ac12.50</p><button>Add to cart</button>'


def text(name, dated=False):
    day = '<meta property="article:published_time" content="2026-03-04T09:00:00Z">' * dated
    return f"<title>{name}</title>{day}<article><h1>{name}</h1>{PROSE * 3}<p>That is all about {name}.</p></article>"


def links(paths):
    return "<title>Index</title><h1>Index</h1>" + "".join(f'<a href="{path}">{path}</a>' for path in paths)


def serve(box, pages, sitemaps=None, robots=""):
    """`sitemaps` gives each child sitemap its paths. By default one lists every page."""
    for path, body in ({"/": links([])} | pages).items():
        box.route(path, body)
    children = []
    for name, paths in ({"all.xml": pages} if sitemaps is None else sitemaps).items():
        listed = "".join(f"<url><loc>{box.site_url}{path}</loc></url>" for path in paths)
        children.append(
            f"<sitemap><loc>{box.route(f'/{name}', f'<urlset>{listed}</urlset>')}</loc></sitemap>"
        )
    box.route("/robots.txt", f"User-agent: *\n{robots}")
    box.route("/sitemap.xml", f"<sitemapindex>{''.join(children)}</sitemapindex>", 200 if children else 404)


def paths_of(rows):
    return {"/" + row["url"].split("/", 3)[3] for row in rows}


@pytest.mark.slow
def test_it_looks_politely_and_leaves_no_output(cli, project, box):
    serve(
        box,
        {"/products/cup": product("Cup"), "/private/a": "", "/private/b": ""},
        robots="Disallow: /private/",
    )

    cli("init", box.site_url)

    assert not cli("usage", "--json").json["rows"]
    visits = box.log()
    assert [visit.path for visit in visits] == [
        "/robots.txt",
        "/",
        "/sitemap.xml",
        "/all.xml",
        "/products/cup",
    ]
    assert all(later.at - earlier.at > 0.5 for earlier, later in pairwise(visits[1:]))
    assert visits[-1].at - visits[1].at > 2.5
    assert not project.output.exists()


SHAPES = "/kind{n}x/cups/cup-{n}.html", "/en/shop/cup{n}x/", "/cup{n}x-p-{n}", "/view.php?item_id={n}"


@pytest.mark.parametrize(
    "shape", ["/products/cup-{n}x", *(pytest.param(each, marks=pytest.mark.slow) for each in SHAPES)]
)
def test_a_shop_s_job_collects_its_products_and_nothing_else(fitted, collected, box, shape):
    products = {shape.format(n=n): product(f"Cup {n}") for n in range(12)}
    others = {f"/blog/news-of-{n}th": text(f"News {n}", dated=True) for n in range(20)}
    others |= {
        "/about.html": text("About"),
        "/collections/cups": links(products),
        "/en/shop/": links(products),
    }
    serve(box, products | others)
    box.route("/view.php", lambda hit: product(f"Cup {hit.query['item_id']}"))

    job, _ = fitted(box.site_url)

    assert len(box.log()) <= 11
    rows = collected(job)
    assert job.auto == "product" and paths_of(rows) == set(products)
    assert {(row["price"], row["currency"], row["in_stock"]) for row in rows} == {
        (Decimal("12.50"), "EUR", True)
    }


def test_where_urls_are_all_alike_the_sitemap_tells_products_apart(fitted, collected, box):
    products = {f"/cup-{name}": product(name) for name in ("red", "blue", "green")}
    others = {f"/our-{name}": text(name) for name in ("story", "terms")}
    serve(box, products | others, {"pages.xml": others, "product-sitemap.xml": products})

    assert paths_of(collected(fitted(box.site_url)[0])) == set(products)


def test_a_large_index_is_not_read_through(fitted, box):
    products = {f"/products/cup-{n}": product(f"Cup {n}") for n in range(40)}
    serve(box, products, {f"products-{n}.xml": [path] for n, path in enumerate(products)})

    job, _ = fitted(box.site_url)

    assert job.extract.include == ["/products/"] and len(box.log()) == 5


def test_a_blog_s_job_collects_its_posts(fitted, collected, box):
    posts = {f"/2026/0{n}/tide-{n}x/": text(f"Tide {n}", dated=True) for n in range(1, 7)}
    serve(box, posts | {"/about/": text("About"), "/tag/sea/": text("Sea"), "/products/": links([])})

    rows = collected(fitted(box.site_url)[0])

    assert paths_of(rows) == set(posts) and all("spring tide" in row["text"] for row in rows)


def test_a_folder_of_documentation_is_collected_whole(fitted, collected, box):
    manual = {f"/docs/{name}/": text(name) for name in ("start", "api/jobs", "api/runs", "faq")}
    serve(box, manual | {"/docs/": text("Docs"), "/products/cup": product("Cup")})

    rows = collected(fitted(f"{box.site_url}/docs/")[0])

    assert paths_of(rows) == {"/docs/", *manual} and all(row["markdown"] for row in rows)


def test_without_the_article_extra_the_job_still_runs(fitted, collected, box, monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    serve(box, {"/start": text("Start")})

    job, notes = fitted(box.site_url)

    assert "[article]" in notes and collected(job)[0]["markdown"].startswith("# Start")


def test_with_no_sitemap_the_job_follows_links(fitted, collected, box):
    products = {f"/item/cup-{n}": product(f"Cup {n}") for n in range(4)}
    home = links(["/aisle/cups", "/cart?add=1", "/logout"])
    serve(box, products | {"/": home, "/aisle/cups": links([*products, "/aisle/cups?sort=price"])}, {})

    job, _ = fitted(box.site_url)

    assert not {"/cart", "/logout"} & {visit.path.partition("?")[0] for visit in box.log()}
    assert paths_of(collected(job)) == set(products)


RECORDS = [
    {"id": 1, "url": "https://a.example/1", "unitPrice": 3, "ok": True, "day": "2026-03-04",
     "zip": "02134", "tags": ["a"], "maker": {"name": "A"}, "parts": [{"n": 1}]},
    {"id": 2, "url": None, "unitPrice": 4, "ok": False, "day": None, "zip": "10001", "tags": [], "maker": None, "parts": []},
]  # fmt: skip


@pytest.mark.parametrize(
    "reply",
    [
        RECORDS,
        {"meta": {"sorts": [{"by": "id"}]}, "data": {"shop list": RECORDS}},
        {"results": RECORDS, "next": None},
    ],
    ids=["bare", "nested", "last page"],
)
def test_a_json_reply_gives_items_and_typed_fields(fitted, collected, box, reply):
    first, second = collected(fitted(box.route("/api/shops", json.dumps(reply), headers=JSON))[0])

    wanted = {
        "id": 1, "item_url": "https://a.example/1", "unit_price": Decimal(3), "ok": True, "day": date(2026, 3, 4),
        "zip": "02134", "tags": ["a"], "maker_name": "A",
    }  # fmt: skip
    assert {name: (first[name], type(first[name])) for name in wanted} == {
        k: (v, type(v)) for k, v in wanted.items()
    }
    assert json.loads(first["parts"]) == [{"n": 1}]
    assert (second["id"], second["maker_name"]) == (2, None) and "maker" not in second


def test_a_json_list_s_next_pages_are_followed(fitted, collected, box):
    last = box.route("/api/2", json.dumps({"columns": ["id"], "rows": [[3]], "next_url": None}), headers=JSON)
    url = box.route(
        "/api/1", json.dumps({"columns": ["id"], "rows": [[1], [2]], "next_url": last}), headers=JSON
    )

    assert [row["id"] for row in collected(fitted(url)[0])] == [1, 2, 3]


def test_one_json_object_is_one_record(fitted, collected, box):
    reply = {"id": 7, "variants": [{"size": "small"}, {"size": "medium"}, {"size": "large"}]}

    (row,) = collected(fitted(box.route("/api/cup", json.dumps(reply), headers=JSON))[0])

    assert row["id"] == 7


def test_a_site_s_text_stays_text_in_the_job(fitted, collected, box):
    keys = [
        "a: b\nparser: os.system", "{{ 7 * 7 }}", "it's \"x\" # y",
        "no", "No", "\u4fa1\u683c", "\U0001f600", "", "1st", "*x", "a.b", "\u2028",
    ]  # fmt: skip
    reply = {"'}\nschedule: '@hourly'": [{key: f"value {place}" for place, key in enumerate(keys)}]}

    job, _ = fitted(box.route("/api", json.dumps(reply), headers=JSON) + "?q={{7*7}}")

    assert (job.parser, job.schedule) == (None, "@daily")
    (row,) = collected(job)
    assert [row[name] for name in job.fields] == [f"value {place}" for place in range(len(keys))]
    assert "49" not in row["url"].partition("?")[2]


@pytest.mark.parametrize("trouble", ["closed", "robots", "missing"])
def test_a_site_that_cannot_be_looked_at_still_gets_a_job(fitted, box, trouble):
    box.route("/robots.txt", "User-agent: *\nDisallow: /" if trouble == "robots" else "")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{unanswered.getsockname()[1]}" if trouble == "closed" else box.site_url

        job, notes = fitted(f"{origin}/nowhere")

    assert "could not be looked at" in notes and job.discover.site == [f"{origin}/"] and job.fields
    assert trouble != "robots" or [visit.path for visit in box.log()] == ["/robots.txt"]


def test_an_existing_job_or_offline_sends_nothing(cli, box):
    cli("init", box.site_url, "--offline")
    cli("init", box.site_url)

    assert not box.log()


def test_a_start_page_that_takes_too_long_to_read_still_gets_a_job(fitted, box, monkeypatch):
    monkeypatch.setattr("metered_fetch.parsing.worker.SECONDS", 0.1)
    monkeypatch.setattr("metered_fetch.actions.survey.json_shape.shape_of", lambda data: sum(range(10**9)))

    job, notes = fitted(box.route("/slow", "[1]", headers=JSON))

    assert "took over" in notes and job.fields
