"""The address guard."""

import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.policy.envelope import Outcome
from metered_fetch.transport.addresses import is_public


@pytest.mark.parametrize("through_proxy", [False, True])
def test_private_addresses_are_fetched_only_when_named(box, connect, through_proxy):
    proxies = [box.add_proxy()] if through_proxy else []
    port = box.site_url.rpartition(":")[2]
    spellings = ["127.0.0.1", "localhost", "LOCALHOST", "127.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
    wary = connect("direct", trusts=lambda host: False, proxies=proxies)
    replies = [wary(f"http://{host}:{port}/") for host in spellings]

    assert [(reply.outcome, reply.units) for reply in replies] == [(Outcome.REFUSED, 0)] * len(spellings)
    assert all("not a public address" in reply.detail for reply in replies)
    assert box.log() == []
    named = connect("direct", trusts=lambda host: host == "localhost", proxies=proxies)
    assert named(f"http://localhost:{port}/").envelope.status == 200
    assert named(f"http://127.0.0.1:{port}/").outcome is Outcome.REFUSED


def test_which_addresses_are_public():
    public = ["93.184.215.14", "2606:4700::1111", "::ffff:93.184.215.14", "64:ff9b::93.184.215.14"]
    others = (
        "10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255 "
        ":: ::1 fe80::1%eth0 fc00::1 fec0::1 ff0e::1 ::10.0.0.1 64:ff9b:1::1 127.1 010.0.0.1"
    )
    assert [address for address in [*public, *others.split()] if is_public(address)] == public


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_does_not_change_the_verdict(address):
    six_to_four = ipaddress.IPv6Address(b"\x20\x02" + address.packed + bytes(10))
    forms = [address, f"::ffff:{address}", f"64:ff9b::{address}", six_to_four]
    assert len({is_public(str(form)) for form in forms}) == 1
