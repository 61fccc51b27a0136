"""Crawlee's ParselCrawler on the shop: `crawlee_sitemap.py SITE`. Writes items.jsonl and pages.bin."""

import asyncio
import json
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.request_loaders import SitemapRequestLoader
from crawlee.storage_clients import MemoryStorageClient


async def main(items, pages):
    client = ImpitHttpClient()
    loader = SitemapRequestLoader([f"{sys.argv[1]}/sitemap.xml"], http_client=client, max_buffer_size=20_000)
    urls = []
    while not await loader.is_finished():
        if request := await loader.fetch_next_request():
            urls.append(request.url)
            await loader.mark_request_as_handled(request)
    crawler = ParselCrawler(
        http_client=client,
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=64, desired_concurrency=64, max_concurrency=64
        ),
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        pages.write(await context.http_response.read())
        selectors = {"name": "h1::text", "price": ".price::text", "stock": ".stock::text"}
        fields = {name: context.selector.css(css).get() for name, css in selectors.items()}
        print(json.dumps({"url": context.request.url, **fields}), file=items)

    await crawler.run(urls)


with open("items.jsonl", "w") as item_file, open("pages.bin", "wb") as page_file:
    asyncio.run(main(item_file, page_file))
