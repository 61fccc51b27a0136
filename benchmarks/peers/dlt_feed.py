"""dlt's REST source on the paginated feed: `dlt_feed.py URL`. Writes Parquet files under loaded/."""

import os
import sys
from decimal import Decimal

import dlt
from dlt.sources.rest_api import rest_api_source


def chosen(item):
    kept = {name: item[name] for name in ("id", "sku", "name", "in_stock")}
    return {**kept, "price": Decimal(item["price"]), "brand": item["brand"]["name"]}


endpoint = {
    "path": sys.argv[1],
    "data_selector": "products",
    "paginator": {"type": "cursor", "cursor_path": "next", "cursor_param": "after"},
}
resource = {"name": "products", "endpoint": endpoint, "processing_steps": [{"map": chosen}]}
pipeline = dlt.pipeline(
    "feed", pipelines_dir="pipelines", destination=dlt.destinations.filesystem(os.path.abspath("loaded"))
)
source = rest_api_source({"client": {"base_url": sys.argv[1]}, "resources": [resource]})
pipeline.run(source, loader_file_format="parquet")
