import io
from datetime import datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.sandbox import Sandbox
from metered_fetch.sources.url_file import read_url_file
from tests.support.project import later

A, B = "https://shop.example/a", "https://shop.example/b"


def parquet(**columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


def read(content, **options):
    entries = read_url_file(io.BytesIO(content), UrlFile(path="urls.parquet", **options))
    return [(entry.url, entry.carried) for entry in entries]


def test_the_other_columns_are_carried_as_text():
    content = parquet(
        Link=pa.array([f" {A}", None, B]).dictionary_encode(),
        price=[Decimal("12.50"), None, None],
        tags=[['a "b"'], None, []],
        seen=[datetime(2026, 3, 1, tzinfo=timezone.utc), None, None],
        new=[True, None, False],
    )
    assert read(content) == [
        (A, {"price": "12.50", "tags": '["a \\"b\\""]', "seen": "2026-03-01T00:00:00Z", "new": "true"}),
        (B, {"price": "", "tags": "[]", "seen": "", "new": "false"}),
    ]


def test_a_list_gives_each_of_its_urls():
    assert read(parquet(links=[[A, None, B], [], None])) == [(A, None), (B, None)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (parquet(url=[A, "shop.example/b"]), {}, "row 2: 'shop.example/b' is not a URL"),
        (parquet(ours=[A], theirs=[B]), {}, "'ours', 'theirs'.*discover.file.column"),
        (parquet(url=[A]), {"column": "link"}, "no columns are named 'link'"),
        (parquet(name=["Bolt"]), {}, "no column holds URLs"),
        (parquet(url=[A]), {"sheet": "One"}, "no sheets"),
        (parquet(url=[A])[:-9], {}, "cannot be read as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_file_is_refused_with_the_cause(content, options, message):
    with pytest.raises(JobError, match=f"urls.parquet.*{message}"):
        read(content, **options)


@pytest.mark.parametrize("path", ["../output/shelf", "../output/shelf/records/"])
def test_one_jobs_latest_records_feed_another_and_cannot_send_it_elsewhere(project, box, path):
    with Sandbox() as elsewhere:
        links = {"type": "url", "css": "a", "all": True}
        shelf = project.job(
            "shelf",
            discover={"urls": f"{box.site_url}/shelf"},
            fields={"aisle": {"css": "h1"}, "links": links},
        )
        stranger = elsewhere.site_url.replace("127.0.0.1", "localhost")
        for seconds, products in enumerate([(1, 2), (3, 4)]):
            anchors = "".join(f"<a href='/product/{number}'>x</a>" for number in products)
            box.route("/shelf", f"<h1>Tools</h1>{anchors}<a href='{stranger}/product/9'>y</a>")
            project.run(shelf, later(seconds=seconds))
        details = project.job(connection="direct", discover={"file": {"path": path, "column": "links"}})
        assert project.run(details).unpublished == {"off_site": 1}
        assert not elsewhere.log()
    rows = sorted((row["url"], row["file_url"], row["aisle"]) for row in project.records(details))
    assert rows == [(f"{box.site_url}/product/{n}", f"{box.site_url}/shelf", "Tools") for n in (3, 4)]
    assert "file_attempt_id" not in project.records(details)[0]
