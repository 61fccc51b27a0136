# ruff: noqa: E501
"""`auto: article`."""

import json
import sys
from datetime import datetime, timezone

import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.loader import job_from_mapping
from metered_fetch.parsing import check_selectors
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope

URL = "https://news.example/2026/tides"
FIRST = "The harbour's new gauge has recorded its first spring tide, and the water stood a hand higher than the tables had promised."
LAST = "The council will publish the readings every month, so that anyone who moors a boat there can check the figures for themselves."
BODY = f"""<p>{FIRST}</p><h2>How to read it<a href="#how">¶</a></h2>
<p>The readings come as a file with one line a minute, which the <a href="/tools">usual tools</a> open without any trouble at all.</p>
<div class="language-python highlight"><pre><code>for line in readings:
    print(line.level)</code></pre></div>
<ul><li>Levels are in metres above the chart's datum</li><li>Times are in UTC throughout the year</li></ul>
<table><tr><th>Day</th><th>Level</th></tr><tr><td>Monday</td><td>5.1</td></tr></table>
<div class="share-buttons"><a href="/share">Share this story</a></div><p>{LAST}</p>"""


def page(head="", byline=""):
    return f"""<html lang="en_gb"><head><title>A higher tide | Harbour News</title>{head}</head><body>
    <header><h1><a href="/">Harbour News</a></h1><nav><a href="/sport">Sport</a><a href="/weather">Weather</a></nav></header>
    <main><article><h1>A higher tide</h1>{byline}{BODY}</article>
    <div id="comments"><div class="comment"><span class="author-name">Gull</span><time datetime="2026-05-01T10:00:00Z">May</time>
    <p>I never believed those tables in the first place, and I said so at the time to anyone who would listen.</p></div></div></main>
    <footer>All rights reserved</footer></body></html>"""


def job_of(**keys):
    return job_from_mapping({"id": "news", "discover": {"urls": URL}, "auto": "article"} | keys)


def reading_of(markup, **keys):
    envelope = Envelope(
        URL, 200, final_url=URL, content_type="text/html; charset=utf-8", body=markup.encode()
    )
    return PageReader(job_of(**keys)).read(envelope, None)


def test_the_text_is_the_article_alone_and_markdown_keeps_its_structure():
    (row,) = reading_of(page()).rows

    assert (row["title"], row["language"], row["author"], row["published_at"]) == (
        "A higher tide",
        "en-GB",
        None,
        None,
    )
    assert FIRST in row["text"].splitlines() and LAST in row["text"].splitlines()
    for part in ("## How to read it\n", "[usual tools](https://news.example/tools)", "```python\nfor line in readings:\n    print(line.level)\n```", "- Times are in UTC", "| Monday | 5.1 |", LAST):  # fmt: skip
        assert part in row["markdown"]
    for clutter in ("Weather", "never believed", "rights reserved", "Share this"):
        assert clutter not in row["text"] + row["markdown"]


STATED = {
    "@type": "NewsArticle",
    "headline": "A higher tide",
    "author": [{"name": "Tide Desk"}, {"name": "Port Desk"}],
    "datePublished": "2026-03-04T10:00:00+01:00",
}


@pytest.mark.parametrize(
    ("head", "byline", "author"),
    [
        (f'<script type="application/ld+json">{json.dumps(STATED)}</script>', "", "Tide Desk, Port Desk"),
        (
            '<meta name="author" content="Tide Desk"><meta property="article:published_time" content="2026-03-04T09:00:00Z">',
            "",
            "Tide Desk",
        ),
        (
            '<meta property="article:author" content="https://social.example/desk">',
            '<p class="byline">By Tide Desk</p><p>Updated <time datetime="2026-04-01T00:00:00Z">April</time></p><p><time datetime="2026-03-04T09:00:00Z">March</time></p>',
            "Tide Desk",
        ),
    ],
)
def test_author_and_date_are_the_article_s_own(head, byline, author):
    (row,) = reading_of(page(head, byline)).rows

    assert (row["author"], row["published_at"]) == (author, datetime(2026, 3, 4, 9, tzinfo=timezone.utc))


def test_a_time_with_no_zone_is_counted_until_the_job_gives_one():
    markup = page('<meta property="article:published_time" content="2026-03-04 10:00">')

    unplaced, placed = (
        reading_of(markup),
        reading_of(markup, fields={"published_at": {"type": "datetime", "timezone": "Europe/Berlin"}}),
    )

    assert unplaced.rows[0]["published_at"] is None and "timezone" in unplaced.problems[0].why
    assert placed.rows[0]["published_at"] == datetime(2026, 3, 4, 9, tzinfo=timezone.utc)


def test_a_page_that_is_mostly_code_keeps_its_block():
    code = "\n".join(f"level_{n} = read_the_gauge(harbour, minute={n})" for n in range(20))

    (row,) = reading_of(
        f"<main><article><h1>Reading</h1><p>{FIRST}</p><pre><code>{code}</code></pre></article></main>"
    ).rows

    assert f"```\n{code}\n```" in row["markdown"]


def test_an_empty_page_gives_nulls():
    reading = reading_of("<html><body></body></html>")

    assert set(reading.rows[0].values()) == {None} and reading.failure is None


def test_without_the_extra_the_check_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)

    with pytest.raises(JobError, match=r"pip install 'airflow-provider-metered-fetch\[article\]'"):
        check_selectors(job_of())
    check_selectors(job_of(auto="product"))
