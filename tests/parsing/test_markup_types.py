"""The types json, html and markdown, and columns that are read together."""

import json
import random
from html import escape
from itertools import pairwise

import pytest

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.field import Cells, FieldReader
from metered_fetch.parsing.page import Item, Page
from metered_fetch.policy.envelope import Envelope

REPLY = '{"o": {"p": 1.10, "t": ["é", null, true]}, "one": [7], "none": [], "text": "", "null": null}'


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"json": "o"}, '{"p": 1.10, "t": ["é", null, true]}'),
        ({"json": "one"}, "[7]"),
        ({"json": "none"}, "[]"),
        ({"json": "text"}, '""'),
        ({"json": "null"}, None),
        ({"json": "o.t", "all": True}, ['"é"', "true"]),
    ],
)
def test_json_keeps_any_value(value, spec, expected):
    assert value(REPLY, "application/json", type="json", **spec) == expected


def test_json_from_a_page(value):
    page = """<p data-a='{"a": 1}' data-b='{"a": '>Hello</p><script>s = {b: [2]};</script>"""
    assert value(page, css="p", attr="data-a", type="json") == '{"a": 1}'
    assert value(page, css="script", type="json") == '{"b": [2]}'
    assert value(page, css="p", type="json") == '"Hello"'
    assert "starts like JSON" in value(page, css="p", attr="data-b", type="json").why


def test_html_is_the_elements_markup(value):
    assert (
        value("<div class=a>A &amp; <b>B</div>", xpath="//div", type="html")
        == '<div class="a">A &amp; <b>B</b></div>'
    )


MANUAL = """<main><h1>Guide<a class="headerlink" href="#guide">¶</a></h1><script>go()</script>
<p>Use <code>&lt;a_b&gt;</code>, not &lt;b&gt; or 2 * 3. <a href="more#x">More</a></p>
<ol><li>One<ul><li>Inner</li></ul></li><li>Two</li></ol>
<div class="highlight-python"><div><pre><button>Copy</button><span class="linenos">1</span><b>def</b> f():
<span class="linenos">2</span>    return "```"</pre></div></div>
<div hidden class="language-yaml"><table class="highlighttable"><tr><td class="linenos"><pre>1</pre>
<td><div><pre><code>a:<br>  - b</code></pre></div></table></div>
<table><tr><th>Key<th>Value<tr><td><code>a</code><td>x | y</table></main>"""

MARKDOWN = """# Guide

Use `<a_b>`, not \\<b> or 2 \\* 3. [More](https://shop.example/shop/more#x)

1. One
   - Inner
2. Two

````python
def f():
    return "```"
````

```yaml
a:
  - b
```

| Key | Value |
| --- | --- |
| `a` | x \\| y |"""


def test_markdown_keeps_headings_lists_code_and_tables(value):
    assert value(MANUAL, css="main", type="markdown") == MARKDOWN
    assert value(json.dumps({"body": MANUAL}), json="body", type="markdown") == MARKDOWN
    feed = f"<rss><description><![CDATA[{MANUAL}]]></description></rss>"
    assert value(feed, "text/xml", xpath="//description", type="markdown") == MARKDOWN
    assert value("<main><p> </p></main>", css="main", type="markdown") is None


CELLS = [
    None,
    "",
    " ",
    "7",
    "1,299",
    "/a",
    "2026-03-04",
    "\ud83d",
    7,
    2**63,
    1.5,
    True,
    False,
    [],
    ["7"],
    [1, 2],
    {},
]


@pytest.mark.parametrize("kind", ["text", "integer", "decimal", "boolean", "date", "url"])
def test_a_column_reads_as_its_cells_do(kind):
    draw = random.Random(kind)
    for _ in range(100):
        cells = draw.choices(draw.sample(CELLS, 2), k=4)
        tiles = "".join(
            f"<p>{'' if a is None else f'<b href={escape(str(a))!r}>{a}</b>'}<b>{b}</b><i>7</i>"
            for a, b in pairwise(cells)
        )
        data = Page(
            Envelope(
                "https://a.example/", 200, body=json.dumps([{"a": each, "b": 1} for each in cells]).encode()
            )
        )
        html = Page(Envelope("https://a.example/", 200, body=tiles.encode(errors="replace")))
        for page, matches, selector, fallback in (
            (data, data.data, {"json": "a"}, {"json": "b"}),
            (html, html.css("p"), {"css": "b"}, {"css": "i"}),
            (html, html.css("p"), {"css": "b", "attr": "href"}, {"css": "i"}),
            (html, html.css("p"), {"xpath": "b/text()"}, {"css": "i"}),
        ):
            reader = FieldReader("x", FieldSpec(type=kind, fallback=draw.choice([[], fallback]), **selector))
            items = [Item(page, match) for match in matches]
            assert reader.read_each(items) == Cells.of([reader.read(item) for item in items])
