"""Proxy pools."""

from collections import Counter

import pytest

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.policy.envelope import Outcome
from metered_fetch.transport.proxies import Pool


def address(proxy):
    return proxy.rpartition("@")[2].removeprefix("http://")


def test_requests_rotate_and_record_their_exit(box, connect):
    proxies = [box.add_proxy("me:hunter2") for _ in range(3)]
    replies = connect("direct", proxies=proxies).together(["/product/1"] * 9)

    evenly = Counter(map(address, proxies * 3))
    assert Counter(visit.via for visit in box.log()) == Counter(r.envelope.exit for r in replies) == evenly
    assert "hunter2" not in repr(replies)


@pytest.mark.parametrize("fault", ["refuse", "auth"])
def test_a_failing_proxy_costs_no_request_and_is_rested(box, connect, fault):
    bad, good = box.add_proxy(), box.add_proxy()
    fetch = connect("direct", proxies=[bad, good])
    box.fail_proxy(bad, fault)
    first = fetch("/product/1")
    box.fail_proxy(bad, None)

    assert [reply.envelope.exit for reply in (first, fetch("/"), fetch("/"))] == [address(good)] * 3
    assert len(box.log()) == 3


def test_a_proxy_that_drops_requests_is_rested_once_others_work(box, connect):
    bad, good = box.add_proxy(), box.add_proxy()
    box.fail_proxy(bad, "drop")
    fetch = connect("direct", proxies=[bad, good])
    failures = [reply for reply in (fetch("/") for _ in range(12)) if not reply.envelope]
    assert [(reply.outcome, reply.exit) for reply in failures] == [(Outcome.UNREACHABLE, address(bad))] * 3


def test_an_exhausted_pool_says_so_and_never_goes_direct(box, connect):
    proxies = [box.add_proxy("me:hunter2"), box.add_proxy("me:other").replace("other", "hunter2")]
    box.fail_proxy(proxies[0])
    fetch = connect("direct", proxies=proxies)

    for reply in (fetch("/"), fetch("/")):
        assert (reply.outcome, reply.units) == (Outcome.VENDOR_DOWN, 0)
        assert "pool is exhausted" in reply.detail
        assert "hunter2" not in repr(reply)
        assert 1 <= int(reply.retry_after) <= 5
    assert box.log() == []


def test_a_dead_site_does_not_empty_the_pool(box, connect, dead_url):
    fetch = connect("direct", proxies=[box.add_proxy(), box.add_proxy()])
    box.fail("/product/1", "drop", times=None)
    failures = [fetch(url) for url in ["/product/1", dead_url.replace("http", "https")] * 5]

    assert {reply.outcome for reply in failures} == {Outcome.UNREACHABLE}
    assert len({fetch("/").envelope.exit for _ in range(2)}) == 2


def test_a_tunnel_refused_for_its_credentials_rests_the_proxy(box, connect, dead_url):
    proxy = box.add_proxy("me:right")
    tunnel = dead_url.replace("http", "https")
    assert "407" in connect("direct", proxies=[proxy.replace("right", "wrong")])(tunnel).detail
    assert "502" in connect("direct", proxies=[proxy])(tunnel).detail


def test_rests_grow_until_a_success():
    pool, now, rests = Pool(Account(proxies=["127.0.0.1:1"])), 0.0, []
    for _ in range(8):
        (proxy,) = pool.turn(now)
        pool.failed(proxy, now, "down")
        pool.failed(proxy, now, "a request that was in flight beside it")
        assert not list(pool.turn(now))
        rests.append(pool.wait(now))
        now += rests[-1]
    pool.worked(proxy, now)
    pool.failed(proxy, now, "down")
    assert [*rests, pool.wait(now)] == [5, 10, 20, 40, 80, 160, 300, 300, 5]


def test_proxies_as_people_paste_them(box, connect):
    quoted = box.add_proxy("me:p#ss/w@rd")
    for spelling in (quoted, f"http://me:p#ss/w@rd@{address(quoted)}/", f" me:p#ss/w@rd@{address(quoted)}\n"):
        assert connect("direct", proxies=spelling)("/").envelope.exit == address(quoted)


@pytest.mark.parametrize(
    "proxy",
    ["socks5://me:hunter2@a:1", "a:1:me:hunter2", "http://me:hunter2@", "http://a:1,http://me:hunter2@b:2"],
)
def test_a_wrong_proxy_is_refused_without_its_password(connect, proxy):
    with pytest.raises(SetupError, match="entry 1 of `proxies`") as caught:
        connect("direct", proxies=[proxy])
    assert "hunter2" not in str(caught.value)
