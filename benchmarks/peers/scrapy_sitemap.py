"""Scrapy's SitemapSpider on the shop: `scrapy_sitemap.py SITE SETTINGS_JSON`. Writes items.jsonl and pages.bin."""

import json
import sys

from scrapy.crawler import CrawlerProcess
from scrapy.spiders import SitemapSpider

with open("pages.bin", "wb") as pages:

    class Shop(SitemapSpider):
        name = "shop"
        sitemap_urls = (f"{sys.argv[1]}/robots.txt",)

        def parse(self, response):
            pages.write(response.body)
            selectors = {"name": "h1::text", "price": ".price::text", "stock": ".stock::text"}
            yield {"url": response.url, **{name: response.css(css).get() for name, css in selectors.items()}}

    settings = {
        "CONCURRENT_REQUESTS": 64,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 64,
        "DOWNLOAD_DELAY": 0,
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
        "LOG_LEVEL": "WARNING",
        "FEEDS": {"items.jsonl": {"format": "jsonlines", "overwrite": True}},
    }
    process = CrawlerProcess(settings | json.loads(sys.argv[2]))
    process.crawl(Shop)
    process.start()
