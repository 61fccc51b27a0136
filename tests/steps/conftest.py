from collections import Counter
from types import SimpleNamespace

import pytest

from tests.support.command import Command


@pytest.fixture
def command(project):
    return Command(project)


@pytest.fixture
def shop(project, box):
    """Jobs of steps for the sandbox's lists, and the requests that the shop has seen."""
    site = box.site_url
    box.set(pages=50, listing_size=5, page_bytes=0)
    project.deployment.connections = {"shop": SimpleNamespace(login="ada", password="sandbox-password")}

    def job(*steps, **settings):
        return project.job(**{"connection": "direct", "discover": {"steps": list(steps)}, **settings})

    def api(*steps, **settings):
        fields = {"id": {"json": "id", "type": "integer"}, "name": {"json": "name"}}
        return job(*steps, **{"items": {"json": "items"}, "fields": fields, **settings})

    def shelf(listed=".price", **settings):
        return job(
            {
                "url": f"{site}/categories",
                "items": {"css": "li.category"},
                "fields": {"aisle": {"css": "a"}, "aisle_url": {"css": "a", "type": "url", "keep": False}},
            },
            {
                "url": "{{ row.aisle_url }}",
                "paginate": {"next": {"css": "a[rel=next]"}},
                "items": {"css": "li.product"},
                "fields": {
                    "link": {"css": "a", "type": "url", "keep": False},
                    "listed": {"css": listed, "type": "decimal"},
                },
            },
            {"url": "{{ row.link }}"},
            **{"fields": {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal"}}, **settings},
        )

    login = {
        "url": f"{site}/login",
        "form": {"user": "{{ conn.shop.login }}", "password": "{{ conn.shop.password }}"},
        "secret": True,
        "fields": {"token": {"json": "access_token"}},
    }
    cursor = {
        "url": f"{site}/api/products",
        "params": {"after": "{{ cursor }}"},
        "paginate": {"cursor": {"json": "meta.cursor"}, "total": {"json": "meta.count"}},
    }

    def asked():
        return Counter(visit.path for visit in box.log() if visit.path != "/robots.txt")

    def stored():
        """Every stored value, as text."""
        import pyarrow.parquet as pq

        files = [path for path in project.folder.rglob("*") if path.is_file() and "dags" not in path.parts]
        return "\n".join(
            repr(pq.ParquetFile(path).read().to_pylist())
            if path.suffix == ".parquet"
            else repr(path.read_bytes())
            for path in files
        )

    return SimpleNamespace(
        job=job, api=api, shelf=shelf, login=login, cursor=cursor, asked=asked, stored=stored
    )
