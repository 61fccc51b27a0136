import pytest

from metered_fetch.policy.scope import Scope


@pytest.mark.parametrize(
    ("named", "hostname", "owned"),
    [
        ("www.shop.co.uk", "img.shop.co.uk", True),
        ("shop.co.uk", "other.co.uk", False),
        ("a.github.io", "b.github.io", False),
        ("a.github.io", "www.a.github.io", True),
        ("github.io", "b.github.io", False),
        ("www.shop.example", "shop.example.", True),
        ("shop.example", "other.example", False),
        ("shop.example", "shop.example.other.example", False),
        ("127.0.0.1", "127.0.0.1", True),
        ("127.0.0.1", "127.1.0.1", False),
        ("::1", "[::1]", True),
        ("localhost", "a.localhost", False),
        ("a.localhost", "localhost", False),
    ],
)
def test_a_job_owns_its_registrable_domains(named, hostname, owned):
    assert Scope([named], []).owns(hostname) is owned


@pytest.mark.parametrize(
    "typed",
    ["a.cdn.example", " A.CDN.example ", "*.a.cdn.example", ".a.cdn.example", "https://a.cdn.example:8443/x"],
)
def test_an_allowed_host_brings_its_subdomains_only(typed):
    scope = Scope([], [typed, ""])
    hosts = ["a.cdn.example", "x.a.cdn.example", "b.cdn.example", "xa.cdn.example"]
    assert [scope.owns(host) for host in hosts] == [True, True, False, False]
    assert [scope.trusts(host) for host in hosts] == [True, False, False, False]


def test_a_sibling_is_owned_but_not_trusted():
    scope = Scope(["shop.example"], [])
    assert scope.owns("intranet.shop.example")
    assert not scope.trusts("intranet.shop.example")
