"""Defaults, and folders in which some files are wrong."""

import pytest

from metered_fetch.job.loader import job_files, load_folder

DEFAULTS = """\
connection: vendor
tags: [a, b]
fetch: {rate: 5/s, region: europe, headers: {X-Key: one, X-Team: prices}}
budget: {per_run: 10}
fields: {price: {css: .price, type: decimal}}
"""


def write_job(folder, name, job_id, more=""):
    (folder / name).write_text(f"id: {job_id}\ndiscover: {{site: https://shop.example}}\n{more}")


@pytest.mark.parametrize("name", ["defaults.yaml", "defaults.yml"])
def test_defaults_merge_under_the_job(tmp_path, load, name):
    (tmp_path / name).write_text(DEFAULTS)
    job = load(
        "connection: null\ntags: c\nbudget:\nfetch: {rate: 2/s, headers: {x-key: two}}\n"
        "fields: {price: {xpath: //b}}"
    )
    assert (job.connection, job.tags, job.budget.per_run) == (None, ["c"], 10)
    assert (job.fetch.rate, job.fetch.region) == (2, "europe")
    assert job.fetch.headers == {"x-key": "two", "X-Team": "prices"}
    assert (job.fields["price"].engine, job.fields["price"].type) == ("xpath", "decimal")


def test_an_error_points_into_the_file_it_came_from(tmp_path, refusal):
    (tmp_path / "defaults.yaml").write_text("fetch:\n  rate: fast\n")
    message = refusal("fetch: {jitter: soon}")
    assert "defaults.yaml:2:9: fetch.rate" in message
    assert "shop.yaml:3:17: fetch.jitter" in message


def test_two_files_of_defaults_are_refused(tmp_path, refusal):
    (tmp_path / "defaults.yaml").touch()
    (tmp_path / "defaults.yml").touch()
    assert "merge them" in refusal("")


def test_only_job_files_are_listed(tmp_path):
    for name in ("b.yml", "a.YAML", "defaults.yaml", ".#a.yaml", "._a.yaml", "urls.csv"):
        (tmp_path / name).touch()
    (tmp_path / "old.yaml").mkdir()
    assert [path.name for path in job_files(tmp_path)] == ["a.YAML", "b.yml"]


def test_a_broken_file_hides_no_other(tmp_path):
    (tmp_path / "a.yaml").write_bytes(b"\xff\x00[")
    write_job(tmp_path, "b.yaml", "b", "shedule: 1h")
    write_job(tmp_path, "c.yaml", "c")
    loaded = load_folder(tmp_path)
    assert [job.id for job in loaded.jobs] == ["c"]
    assert [path.name for path in loaded.errors] == ["a.yaml", "b.yaml"]


def test_a_copied_file_does_not_replace_the_job(tmp_path):
    write_job(tmp_path, "shop copy.yaml", "shop")
    write_job(tmp_path, "shop.yaml", "shop")
    loaded = load_folder(tmp_path)
    assert [job.path.name for job in loaded.jobs] == ["shop.yaml"]
    assert "copy.yaml:1:5: id: 'shop' is already the id of shop.yaml" in str(*loaded.errors.values())
    assert load_folder(tmp_path, only_id="shop").jobs == loaded.jobs


def test_one_job_is_found_without_validating_the_others(tmp_path):
    write_job(tmp_path, "a.yaml", "a", "shedule: 1h")
    write_job(tmp_path, "b.yaml", "wanted")
    loaded = load_folder(tmp_path, only_id="wanted")
    assert ([job.id for job in loaded.jobs], loaded.errors) == (["wanted"], {})
    assert list(load_folder(tmp_path, only_id="a").errors) == [tmp_path / "a.yaml"]
