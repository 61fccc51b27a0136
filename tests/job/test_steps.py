import base64
import json
from decimal import Decimal
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.errors import JobError
from metered_fetch.job.step_checks import kept_columns
from metered_fetch.job.step_templates import NullValue, RowView, as_json, url_template, value_template

HEAD = "id: shop\ndiscover:\n  steps:\n"
AISLES = "  - {url: 'https://shop.example/', items: {css: li}, fields: {aisle: {css: a}, link: {css: a, keep: false}}}\n"


def row(**values):
    return {"row": RowView(values), "cursor": None}


def test_a_misspelt_row_name_is_found_with_its_position(load):
    with pytest.raises(JobError, match=r":5:10: discover.steps\[1\].url: the row has no 'lnk'.*'link'"):
        load(AISLES + "  - url: '{{ row.lnk }}'\n", head=HEAD)


def test_json_bodies_and_for_each_keep_the_types_that_were_typed(load):
    job = load(
        "  - url: https://shop.example/\n"
        "    json: {size: 20, zip: 02134, quoted: '7', all: true, radius: 1.10}\n"
        "    for_each: {zip: [02134, 10001], n: [1, 2], lat: {from: 50, to: 50.3, step: 0.1, keep: false}}\n",
        head=HEAD,
    )
    (step,) = job.discover.steps
    assert as_json(step.json_body) == '{"size":20,"zip":"02134","quoted":"7","all":true,"radius":1.10}'
    assert {name: list(values.each()) for name, values in step.listed.items()} == {
        "zip": ["02134", "10001"],
        "n": [1, 2],
        "lat": [Decimal(text) for text in ("50", "50.1", "50.2", "50.3")],
    }
    assert [(name, spec.type) for _, name, spec in kept_columns(job, {})] == [
        ("zip", "text"),
        ("n", "integer"),
    ]
    assert step.verb == "POST"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  - {url: 'https://a.example/{{ page }}'}", "needs paginate.first_page"),
        ("  - {url: 'https://a.example/', paginate: {cursor: {json: a}}}", "must use {{ cursor }}"),
        ("  - {url: 'https://a.example/{{ page }}', paginate: {first_page: 1}}", "needs `items`"),
        ("  - {url: 'https://a.example/', fields: {a: {css: a}}}", "move this to the top level"),
        ("  - {url: 'https://a.example/', secret: true}", "cannot be secret"),
        ("  - {url: 'https://a.example/', json: {a: 1}, form: {a: 1}}", "exclude each other"),
        ("  - {url: '{{ conn.shop.host }}/a'}", "cannot be the host"),
        ("  - {url: 'https://a.example/', for_each: {a: {from: 2, to: 1}}}", "never lead"),
        ("  - {url: 'https://a.example/', for_each: {status: [a]}}", "already has a column"),
        ("  - {site: 'https://a.example/'}", "the last step fetches the pages"),
        ("  - {url: 'https://a.example/'}\n  urls: https://a.example/", "goes with no other source"),
        (AISLES + "  - {url: '{{ row.link }}'}\nfields: {aisle: {css: h1}}", "have this column too"),
        (AISLES + "  - {url: '{{ row.link }}'}\nkey: link", "no column 'link'"),
        (
            AISLES + "  - {url: 'https://a.example/', json: {a: [\"{{ row['x'] }}\"]}}",
            r"json.a\[0\]: the row has no",
        ),
    ],
)
def test_steps_that_cannot_work_are_refused(load, text, message):
    with pytest.raises(JobError, match=message):
        load(text, head=HEAD)


@given(
    st.text(st.characters(codec="utf-8"), min_size=1) | st.sampled_from(["a&b=c#d", "../admin", "{{ 7*7 }}"])
)
def test_a_value_stays_one_piece_of_text(text):
    url = urlsplit(url_template("https://a.example/p/{{ row.items }}?q={{ row.items }}")(row(items=text)))
    assert [unquote(part) for part in url.path.split("/")] == ["", "p", text]
    assert parse_qs(url.query) == {"q": [text]}
    assert json.loads(value_template('{"q": {{ row.items | tojson }}}')(row(items=text))) == {"q": text}


def test_a_url_may_start_with_a_link_and_hold_a_path_that_is_marked_safe():
    values = row(link="https://a.example/a?b=c#top", path="x/y", gone=None)
    assert url_template("{{ row.link }}&n={{ row.path }}")(values) == "https://a.example/a?b=c&n=x%2Fy"
    assert url_template("https://a.example/{{ row.path | safe }}?c={{ cursor }}")(values).endswith("/x/y?c=")
    assert url_template("https://a.example/{{ row.path | urlencode }}")(values).endswith("/x/y")
    with pytest.raises(NullValue):
        url_template("https://a.example/{{ row.gone }}")(values)


def test_one_whole_expression_keeps_its_type():
    assert value_template("{{ row.n * 20 }}")(row(n=2)) == 40
    assert value_template("{{ cursor }}")(row()) is None
    assert value_template("{{ row.n }}{{ row.n }}")(row(n=2)) == "22"
    basic = value_template("Basic {{ (row.user ~ ':ü') | b64encode }}")(row(user="a"))
    assert basic == f"Basic {base64.b64encode('a:ü'.encode()).decode()}"
