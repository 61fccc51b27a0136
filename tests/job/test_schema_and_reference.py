from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from docs.job_reference import reference
from metered_fetch.job.schema import json_schema

SCHEMA = json_schema()
HEAD = "id: 2026\ndiscover: {site: https://shop.example, file: urls.csv}\n"


def test_the_schema_is_one():
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "fetch:\nbudget: {per_run: '10', per_day: }\nhosts: {a.example: }",
        "schedule: 15m\nstart_date: '2026-12-01'\nend_date: '2026-12-02 10:00'\ncatchup: 'yes'",
        "schedule: {assets: s3://a}\ntags: one",
        "fetch: {jitter: 0, rate: 1/10s, region: no, params: {a: 007, b: true, c: }, headers: {X-A: 1}}",
        "extract: {include: a, tiers: {every: 1h}}\nexpect: {status: 200, min_success: 99.5%}",
        "retry: {backoff: my.module.function}\nalerts: {notify: {notifier: a.B, args: {to: [1]}}}",
        "parser: a.b\nitems: {json: a}\nfields: {a: , b: {json: b, fallback: {jsonld: A.b}, all: yes}}",
    ],
)
def test_the_schema_accepts_what_the_loader_does(load, text):
    assert load(text, head=HEAD).id == "2026"
    Draft202012Validator(SCHEMA).validate(yaml.safe_load(HEAD + text))


@pytest.mark.parametrize(
    "text",
    [
        "shedule: 1h",
        "fetch: {jitter: 5}",
        "fetch: {rate: 5}",
        "fetch: {workers: x}",
        "fields: {a: {type: x}}",
    ],
)
def test_the_schema_refuses_wrong_keys_and_values(text):
    assert not Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(HEAD + text))


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs/reference/job-reference.md"
    assert page.read_text(encoding="utf-8") == reference(), "run: python -m docs.job_reference"
