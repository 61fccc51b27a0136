"""Scrapy on a workload: `scrapy_fields.py parsel|frostwork SITEMAP WORKLOAD_JSON`. Writes items.jsonl and pages.bin.

A workload's selectors are turned into the engine's own once, so a page costs what it would in a spider written by hand.
"""

import json
import re
import sys
from decimal import Decimal, InvalidOperation
from urllib.parse import urlsplit

from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse, XmlResponse
from scrapy.spiders import SitemapSpider

engine, sitemap, workload = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
fields, items = workload["fields"], workload["items"] or {}
in_jsonld = {name: spec["jsonld"].split(".")[1:] for name, spec in fields.items() if "jsonld" in spec}
in_json = {name: spec["json"].split(".") for name, spec in fields.items() if "json" in spec}
patterns = {name: re.compile(spec["regex"]) for name, spec in fields.items() if "regex" in spec}
selected = {name: spec for name, spec in fields.items() if name not in {**in_jsonld, **in_json, **patterns}}
decimals = [name for name, spec in fields.items() if spec.get("type") == "decimal"]
BLOCKS = 'script[type="application/ld+json"]::text'


def query(spec):
    """Return the selector's language, its text, and whether it gives an element rather than an attribute."""
    if "xpath" in spec:
        return "xpath", spec["xpath"], "/@" not in spec["xpath"]
    if "attr" in spec:
        return "css", f"{spec.get('css', '')}::attr({spec['attr']})", False
    return "css", spec["css"], True


queries = {name: query(spec) for name, spec in selected.items()}


def with_parsel(response):
    for scope in response.css(items["css"]) if items else [response]:
        row = {}
        for name, (language, text, is_element) in queries.items():
            found = getattr(scope, language)(text)
            row[name] = (found[:1].xpath("normalize-space()") if is_element else found).get()
        yield row, response.css(BLOCKS).getall() if in_jsonld else []


def with_frostwork():
    from frostwork import Page

    page = Page()
    if items:
        inside = {
            name: f"{text}::text" if is_element else text for name, (_, text, is_element) in queries.items()
        }
        page.many("rows", items["css"], inside)
        return lambda response: ((row, []) for row in page.extract_response(response).value("rows"))
    for name, (language, text, is_element) in queries.items():
        if not is_element:
            page.field(name, text, syntax=language)
        elif language == "xpath":
            page.field(name, f"normalize-space({text})", syntax=language)
        else:
            page.one(name, text, {"text": ("::text", "join", "")})
    if in_jsonld:
        page.field_all("blocks", BLOCKS)

    def read(response):
        row = page.extract_response(response).to_dict()
        row |= {
            name: " ".join(value["text"].split()) for name, value in row.items() if isinstance(value, dict)
        }
        yield row, row.pop("blocks", [])

    return read


def follow(value, path):
    for key in path:
        value = value[0] if isinstance(value, list) and value else value
        value = value.get(key) if isinstance(value, dict) else None
    return value


def product_in(blocks):
    for block in blocks:
        try:
            data = json.loads(block, strict=False)
        except ValueError:
            continue
        for thing in data if isinstance(data, list) else data.get("@graph", [data]):
            if isinstance(thing, dict) and thing.get("@type") == "Product":
                return thing
    return None


def rows_of(response):
    if in_json:
        for item in response.json()[items["json"]]:
            yield {name: follow(item, path) for name, path in in_json.items()}
        return
    for row, blocks in select(response):
        product = product_in(blocks)
        row |= {name: follow(product, path) for name, path in in_jsonld.items()}
        for name, pattern in patterns.items():
            row[name] = (match := pattern.search(response.text)) and match[1]
        yield row


class ThroughApi:
    def process_request(self, request, spider=None):
        if request.method == "GET":
            endpoint = f"http://{urlsplit(sitemap).netloc}/v2/proxy/fetch"
            body = json.dumps({"url": request.url})
            return request.replace(url=endpoint, method="POST", body=body, dont_filter=True)
        return None

    def process_response(self, request, response, spider=None):
        reply = json.loads(response.body)
        kind = HtmlResponse if "html" in reply["content_type"] else XmlResponse
        body = reply["result"].encode()
        return kind(reply["final_url"], status=reply["status"], body=body, encoding="utf-8", request=request)


class Shop(SitemapSpider):
    name = "shop"
    sitemap_urls = (sitemap,)

    def parse(self, response):
        pages.write(response.body)
        if any(phrase in response.text for phrase in workload["not_contains"]):
            return
        for row in rows_of(response):
            for name in decimals:
                try:
                    row[name] = Decimal(str(row[name]).lstrip("$"))
                except InvalidOperation:
                    row[name] = None
            yield {"url": response.url, **row}


select = with_parsel if engine == "parsel" else with_frostwork()
with open("pages.bin", "wb") as pages:
    process = CrawlerProcess(
        {
            "CONCURRENT_REQUESTS": 64,
            "CONCURRENT_REQUESTS_PER_DOMAIN": 64,
            "DOWNLOAD_DELAY": 0,
            "DOWNLOADER_MIDDLEWARES": {ThroughApi: 950} if workload["through_api"] else {},
            "ROBOTSTXT_OBEY": not workload["through_api"],
            # Saved pages may name other sites to go on to.
            "METAREFRESH_ENABLED": False,
            "TELNETCONSOLE_ENABLED": False,
            "LOG_LEVEL": "WARNING",
            "FEEDS": {"items.jsonl": {"format": "jsonlines", "overwrite": True}},
        }
    )
    process.crawl(Shop)
    process.start()
