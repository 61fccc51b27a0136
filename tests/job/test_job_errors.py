"""A mistake is shown where it is, with its cause and the way out."""

import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.document import MAX_BYTES
from metered_fetch.job.loader import error_at, load_job


def test_an_error_shows_its_line(refusal):
    assert refusal("extract:\n  select: chnged\n") == (
        "shop.yaml:4:11: extract.select: expected 'all', 'changed' or 'adaptive'; did you mean 'changed'?\n"
        "      select: chnged\n"
        "              ^"
    )


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("shedule: 1h", "3:1", "did you mean 'schedule'"),
        ("shedule:", "3:1", "did you mean 'schedule'"),
        ("rate: 1/s", "3:1", "belongs under fetch"),
        ("fetch: {priority: 2}", "3:9", "belongs at the top level"),
        ("fetch: {rate:1/s}", "3:9", "a space after the colon"),
        ("fetch: {rate: 5}", "3:15", "5/s"),
        ("fetch: {concurrency: many}", "3:22", "whole number"),
        ("fetch: fast", "3:8", "`key: value`"),
        ("id: other", "3:1", "already on line 1"),
        ("schedule: */5 * * * *", "3:12", "quotes"),
        ("schedule: @daily", "3:11", "quotes"),
        ("schedule: daily", "3:11", "'@daily'"),
        ("schedule: 0 25 * * *", "3:11", "not a cron expression"),
        ("schedule: 0 0 30 2 *", "3:11", "never fires"),
        ("schedule: 0 0 2 * * *", "3:11", "5 parts"),
        ("schedule: 0s", "3:11", "from 1s"),
        ("schedule: {asset: a}", "3:12", "'assets'"),
        ("timezone: berlin", "3:11", "Europe/Berlin"),
        ("timezone: ../../x", "3:11", "not a time zone"),
        ("start_date: 01/02/2026", "3:13", "year first"),
        ("start_date: 20261201", "3:13", "year first"),
        ("start_date: 2026-02-30", "3:13", "no such date"),
        ("start_date: 2026-12-02\nend_date: 2026-12-01", "4:11", "before start_date"),
        ("catchup: yes", "3:10", "schedule"),
        ("schedule: 1h\ncatchup: yes", "4:10", "start_date"),
        ("extract:\n  include: [a, '(']", "4:16", "regular expression"),
        ('extract:\n  include: "\\d"', "4:13", "single quotes"),
        ("fetch:\n\trate: 1/s", "4:1", "tab"),
        ("owner:\xa0me\nqueue: q", "3:7", "no-break"),
        ("```", "3:1", "Markdown"),
        ("fetch:\n\xa0\xa0rate: 1/s", "4:1", "no-break"),
        ("fetch:\n  params:\n    d: {{ ds }}", "5:8", "quotes"),
        ("fetch:\n  params: {d: '{{ dss }}'}", "4:15", "did you mean 'ds'"),
        ("fetch:\n  params: {d: '{{ ds '}", "4:15", "syntax"),
        ("fetch:\n  params: {d: '{{ ds | nope }}'}", "4:15", "nope"),
        ("fetch:\n  params: {d: '{{ conn.a.password }'}", "4:15", "syntax"),
        ("tags: [\u201ca, b\u201d]", "3:8", "straight quotes"),
        ("tags: [a\nowner: me", "3:7", "brackets"),
        ("owner: 'me\nqueue: q\n", "3:8", "never closes"),
        ("owner: !!python/name:os.system", "3:8", "tag"),
        ("owner: a\0", "3:9", "control character"),
        ("---\nid: other", "4:1", "one job"),
        ("hosts: {'https://a.example': {}}", "3:9", "not a host"),
        ("hosts: {a.example: {}, A.example: {}}", "3:1", "same host"),
        ("fields:\n  a:\n    css: #cost", "5:9", "comment"),
        ("fields:\n  a: {css: a[href]}", "4:13", "quotes"),
        ("fields: {a: {css: 'a::text'}}", "3:19", "attr"),
        ("fields: {a: {css: a, type: float}}", "3:28", "did you mean 'decimal'"),
        ("fields: {a: {css: a, xpath: a}}", "3:10", "fallback"),
        ("fields: {a: {css: a, scale: 2}}", "3:10", "type: decimal"),
        ("fields: {a: }", "3:10", "parser"),
        ("fields: {run: {css: a}}", "3:10", "already has a column"),
        ("fields: {Status: {css: a}}", "3:10", "already has a column"),
        ("fields: {a: {css: a}, A: {css: a}}", "3:23", "case"),
        (
            "fields: {a: {css: a}}\nhosts:\n  B.example: {fields: {a: {css: a, type: url}}}",
            "5:42",
            "one type",
        ),
        ("fields: {a: {css: a}}\nexpect: {max_shift: {a: 5%}}", "4:22", "integer or decimal"),
        ("items: {css: li}\nfields: {a: {xpath: //a}}", "4:10", "page: true"),
        ("items: {json: a}\nfields: {a: {css: a}}", "4:10", "page: true"),
        ("parser: a.b", "3:9", "fields"),
    ],
)
def test_mistake(refusal, text, place, words):
    lines = [line for line in refusal(text).splitlines() if line.startswith(f"shop.yaml:{place}: ")]
    assert any(words in line for line in lines), refusal(text)


@pytest.mark.parametrize(
    ("discover", "words"),
    [
        ("site: shop.example", "write https://shop.example"),
        ("urls: ftp://shop.example", "https://"),
        ("urls: https://shop.example:port/", "not a valid URL"),
        ("urls:\n    https://a.example\n    https://b.example", "several URLs"),
        ("urls: [https://a.example/{{ ds }}]", "quotes"),
        ("", "one of site"),
    ],
)
def test_mistake_in_discover(refusal, discover, words):
    assert words in refusal(f"discover:\n  {discover}", head="id: shop\n")


def test_all_mistakes_come_at_once_in_order(refusal):
    message = refusal("fields: {url: {css: a}}\nfetch: {rat: 1/s, jitter: 5}\nid: b\ncatchup: true")
    assert [line.split(": ")[1] for line in message.splitlines() if line.startswith("shop")] == [
        "fields.url", "fetch.rat", "fetch.jitter", "id", "catchup",
    ]  # fmt: skip


def test_one_mistake_raises_no_false_second(refusal):
    assert "catchup" not in refusal("shedule: 1h\nstart_date: 2026-01-01\ncatchup: true").split("\n", 1)[1]


@pytest.mark.parametrize(
    "text",
    [
        "fetch: {headers: {X-A: s3cret}, rat: 1/s}",
        "fetch:\n  headers:\n    X-A: 's3cret {{ nope }}'",
        "fetch:\n  headers:\n    X-A: '{{ a s3cret }}'",
        "fetch:\n  headers:\n    X-A: '{{ s3cret }}'",
        "fetch:\n  headers:\n    X-A: 's3cret",
        "fetch:\n  headers:\n    X-A: a: s3cret",
        "fetch:\n  headers:\n\tX-A: s3cret",
        "fetch:\n  headers:\n  X-A: s3cret",
        "fetch:\n  headers:\n  x_a: s3cret",
        "fetch:\n  headers:\n    X-A: s3cret\n    X-A: s3cret",
        "fetch:\n  headers:\n    - X-A: s3cret",
        "fetch:\n  headers: 'X-A: s3cret'",
        "fetch:\n  headers: {X-A:s3cret}",
        "fetch:\n  headers: {X-A: [s3cret]}",
        'fetch:\n  headers: {X-A: "s3cret\\nHost: b"}',
        "fetch:\n  haeders: {X-A: s3cret}",
    ],
)
def test_a_headers_value_is_never_shown(refusal, text):
    assert "s3cret" not in refusal(text)


def test_limits(refusal):
    laughs = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    chain = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    assert "aliases expand" in refusal(laughs)
    assert "nest more than" in refusal(chain)
    assert "nest more than" in refusal("tags: " + "[" * 100_000)
    assert "no anchor" in refusal("tags: &a [*a]")
    assert "discover.file" in refusal("#" * MAX_BYTES)


def test_unreadable_files(tmp_path):
    path = tmp_path / "a.yaml"
    with pytest.raises(JobError, match="cannot be read"):
        load_job(path)
    path.write_bytes("id: a\nowner: Jos\xe9".encode("cp1252"))
    with pytest.raises(JobError, match=r"a.yaml:2:11: .*save the file as UTF-8"):
        load_job(path)
    path.write_bytes(b"")
    with pytest.raises(JobError, match=r"a.yaml:1:1: id: this key is required"):
        load_job(path)


def test_later_checks_get_a_position(load):
    job = load("fetch:\n  pool: tiny\n")
    assert "shop.yaml:4:9: fetch.pool: too small" in str(error_at(job, ("fetch", "pool"), "too small"))
    assert "shop.yaml:3:1: fetch.workers: odd" in str(error_at(job, ("fetch", "workers"), "odd"))
    job.path.unlink()
    assert str(error_at(job, ("fetch", "pool"), "too small")) == "fetch.pool: too small"
