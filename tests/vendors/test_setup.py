"""Finding a vendor, and checking a job against it, all offline."""

import pytest

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.job.sections import HostFetch, PageExpect
from metered_fetch.vendors.registry import make_vendor, vendor_names


def vendor(name, **fields):
    return make_vendor(Account(vendor=name, key="secret", **fields), user_agent="test", trusts=bool)


def test_a_misspelled_vendor_gets_the_near_miss():
    with pytest.raises(SetupError, match="Did you mean 'scrapingbee'"):
        vendor("ScrapingBe")


def test_a_plugin_is_found_by_its_entry_point(request):
    assert "relay" not in vendor_names()
    request.getfixturevalue("example_installed")
    assert "relay" in vendor_names()
    assert type(vendor("relay")).__module__ == "relay_vendor"


def test_a_broken_plugin_is_named_and_cannot_replace_a_built_in(tmp_path, monkeypatch):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[metered_fetch.vendors]\nmissing = no_such_module:X\nodd = json:loads\nzyte = json:loads\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(SetupError, match="no_such_module"):
        vendor("missing")
    with pytest.raises(SetupError, match="subclass of Vendor"):
        vendor("odd")
    assert vendor("zyte").name == "zyte"


@pytest.mark.parametrize(
    "host",
    [None, "api.zyte.com", " https://api.zyte.com/ ", "https://api.zyte.com/v1/", "api.zyte.com/v1/extract"],
)
def test_the_host_as_people_paste_it(host):
    assert vendor("zyte", base_url=host).endpoint == "https://api.zyte.com/v1/extract"


@pytest.mark.parametrize(
    ("name", "fetch", "expect", "problem"),
    [
        ("direct", {"headers": {"Authorization": "Bearer {{ conn.a.password }}"}}, {"region": "any"}, None),
        ("direct", {"render": True}, {}, "fetch.render"),
        ("direct", {"region": "europe"}, {}, "fetch.region: direct has no regions"),
        ("direct", {}, {"region": "europe"}, "expect.region"),
        ("direct", {"headers": {"Accept-Encoding": "br"}}, {}, "fetch.headers"),
        (
            "roamingproxy",
            {"region": "europe"},
            {"region": ["europe", "asia"], "content_type": "text/*"},
            None,
        ),
        ("roamingproxy", {"region": "Europa"}, {}, "Did you mean 'europe'"),
        ("roamingproxy", {}, {"region": "eu"}, "expect.region"),
        ("roamingproxy", {"headers": {"Accept": "*/*"}}, {}, "fetch.headers"),
        ("roamingproxy", {"render": True}, {}, "fetch.render"),
        ("roamingproxy", {}, {"content_type": "image/*"}, "expect.content_type"),
        ("zyte", {"region": "ES", "render": True}, {"region": "any"}, None),
        ("zyte", {"region": "es"}, {}, "expect.region: any"),
        ("zyte", {"region": "es"}, {"region": "es"}, "expect.region: zyte does not report"),
        ("zyte", {"region": "uk"}, {"region": "any"}, "gb"),
        ("zyte", {"render": True, "headers": {"Accept": "*/*"}}, {}, "fetch.headers"),
        ("zyte", {"headers": {"Cookie": "a=1", "Authorization": "Bearer 1"}}, {}, None),
        ("scrapingbee", {"region": "no", "headers": {"Accept-Language": "de"}}, {"region": "any"}, None),
        ("scrapingbee", {"region": "europe"}, {"region": "any"}, "country code"),
        ("scrapingbee", {"headers": {"X-Shop": "{{ conn.a.password }}"}}, {}, "redirect"),
    ],
)
def test_what_a_vendor_cannot_give_is_named(name, fetch, expect, problem):
    found = vendor(name).problems(HostFetch(**fetch), PageExpect(**expect))
    assert [problem in message for message in found] == ([True] if problem else []), found
