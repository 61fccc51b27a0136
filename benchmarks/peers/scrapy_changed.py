"""Scrapy fetching only the pages whose lastmod has moved: `scrapy_changed.py SITEMAP [--only-note]`.

It keeps each URL's lastmod in seen.pickle, and writes items.jsonl and pages.bin.
"""

import pickle
import sys
from pathlib import Path

from scrapy.crawler import CrawlerProcess
from scrapy.spiders import SitemapSpider

memory = Path("seen.pickle")
seen = pickle.loads(memory.read_bytes()) if memory.exists() else {}
pending = seen if "--only-note" in sys.argv else {}


class Shop(SitemapSpider):
    name = "shop"
    sitemap_urls = (sys.argv[1],)

    def sitemap_filter(self, entries):
        for entry in entries:
            if entries.type == "sitemapindex":
                yield entry
            elif seen.get(entry["loc"]) != entry["lastmod"]:
                pending[entry["loc"]] = entry["lastmod"]
                if pending is not seen:
                    yield entry

    def parse(self, response):
        pages.write(response.body)
        seen[response.url] = pending.pop(response.url)
        yield {"url": response.url, "name": response.css("h1::text").get()}


with open("pages.bin", "wb") as pages:
    process = CrawlerProcess(
        {
            "CONCURRENT_REQUESTS": 64,
            "CONCURRENT_REQUESTS_PER_DOMAIN": 64,
            "DOWNLOAD_DELAY": 0,
            "ROBOTSTXT_OBEY": True,
            "TELNETCONSOLE_ENABLED": False,
            "LOG_LEVEL": "WARNING",
            "FEEDS": {"items.jsonl": {"format": "jsonlines", "overwrite": True}},
        }
    )
    process.crawl(Shop)
    process.start()
memory.write_bytes(pickle.dumps(seen))
