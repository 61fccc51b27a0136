"""Editing a job's selectors changes nothing else in its file."""

import codecs
import json
import random

import pytest
import yaml

from metered_fetch.errors import JobError
from metered_fetch.job.edit import flow, replace_selectors
from metered_fetch.job.loader import load_job

HEAD = "# Café \U0001f600\nid: shop\ndiscover: {site: 'https://shop.example'}\n"
PRICE = "fields", "price"
NEW = {"css": "#now", "fallback": {"css": ".old"}}


def edited(folder, text, changes=None):
    path = folder / "shop.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    replace_selectors(load_job(path), changes or {PRICE: NEW})
    return path


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "  price: {css: .old, attr: x, type: decimal}  # net\n",
            "  price: {css: '#now', fallback: {css: .old}, type: decimal}  # net\n",
        ),
        (
            "  price:\n    type: decimal\n    css: .old  # shown\n    attr: x\n\n  # next\n  b: {css: b}",
            "  price:\n    type: decimal\n    css: '#now'  # shown\n    fallback: {css: .old}\n\n  # next\n  b: {css: b}",
        ),
        (
            "  price:\n    css: .old\n    fallback:\n      # sales\n      - css: '#a'  # rare\n    type: decimal\n",
            "  price:\n    # sales\n    css: '#now'\n    fallback: {css: .old}\n    # rare\n    type: decimal\n",
        ),
        ("  price:\n    xpath: >\n      //b\n", "  price:\n    css: '#now'\n    fallback: {css: .old}\n"),
    ],
)
@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["plain", "windows", "utf-16"],
)
def test_comments_layout_and_encoding_stay(tmp_path, before, after, saved):
    assert edited(tmp_path, saved(f"{HEAD}fields:\n{before}")).read_bytes() == saved(
        f"{HEAD}fields:\n{after}"
    )


def test_a_job_in_json_stays_json(tmp_path):
    job = yaml.safe_load(HEAD) | {"fields": {"price": {"css": ".old", "regex": "x"}}}
    assert json.loads(edited(tmp_path, json.dumps(job, indent=1)).read_text())["fields"] == {"price": NEW}


@pytest.mark.parametrize("own", ["", "fields:\n", "fields:\n  price: {required: true}\n"])
def test_a_field_of_the_defaults_is_overridden_in_the_job(tmp_path, own):
    defaults = "fields:\n  price: {xpath: //b, attr: x, type: decimal}\n"
    (tmp_path / "defaults.yaml").write_text(defaults)
    price = load_job(edited(tmp_path, HEAD + own)).fields["price"]
    assert (price.css, price.xpath, price.attr, price.type) == ("#now", None, None, "decimal")
    assert (tmp_path / "defaults.yaml").read_text() == defaults


def test_a_host_gets_a_field_of_its_own(tmp_path):
    text = f"{HEAD}fields:\n  price: {{css: .old, type: decimal}}\nhosts:\n  Other.example:\n    fetch: {{rate: 1/s}}\n"
    job = load_job(edited(tmp_path, text, {("hosts", "other.example", *PRICE): NEW}))
    own = job.rules("other.example").fields["price"]
    assert (job.fields["price"].css, own.css, own.type) == (".old", "#now", "decimal")


def test_a_field_that_shares_an_anchor_is_refused(tmp_path):
    text = f"{HEAD}fields:\n  net: &shared {{css: .old}}\n  price: *shared\n"
    with pytest.raises(JobError, match=r"was not changed.*anchor"):
        edited(tmp_path, text)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_any_text_stays_text():
    rng = random.Random(1)
    for _ in range(300):
        text = "".join(
            rng.choices([*"a.#:,'\"\\{}[]*&!%@`\n\t \x85é", "null", "{{ x }}"], k=rng.randrange(1, 6))
        )
        assert yaml.load(flow({"css": text}), yaml.BaseLoader) == {"css": text}
