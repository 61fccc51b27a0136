"""Egress and pools through a real proxy, judged by its log."""

import asyncio
import contextlib
import shutil
import socket
import subprocess

import pytest

from metered_fetch.errors import SetupError
from metered_fetch.policy.envelope import Outcome
from metered_fetch.vendors.account_calls import ask
from tests.support.project import wait_for

pytestmark = pytest.mark.skipif(not shutil.which("tinyproxy"), reason="needs tinyproxy")


class Tinyproxy:
    def __init__(self, folder):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url, self.wrong_url = (f"http://me:{word}@{self.address}" for word in ("right", "hunter2"))
        self._log, settings = folder / "tinyproxy.log", folder / "tinyproxy.conf"
        settings.write_text(
            f"Port {self.address.partition(':')[2]}\nListen 127.0.0.1\nMaxClients 20\nTimeout 30\n"
            f'BasicAuth me right\nLogLevel Info\nLogFile "{self._log}"\n'
        )
        self.process = subprocess.Popen(["tinyproxy", "-d", "-c", settings])

    def log(self):
        return self._log.read_text() if self._log.exists() else ""


@pytest.fixture
def proxy(tmp_path, monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    made = Tinyproxy(tmp_path)
    try:
        wait_for(lambda: "Accepting connections" in made.log())
        yield made
    finally:
        made.process.kill()
        made.process.wait()


@pytest.fixture
def over_tls(loop, site_tls, tmp_path, monkeypatch):
    """Puts TLS in front of one of the sandbox's servers."""
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    servers = []

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)

    def start(url):
        async def handle(reader, writer):
            answers, requests = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.gather(copy(reader, requests), copy(answers, writer))

        servers.append(loop.run_until_complete(asyncio.start_server(handle, "127.0.0.1", 0, ssl=site_tls)))
        return f"https://127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"

    yield start
    for server in servers:
        server.close()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    loop.run_until_complete(asyncio.sleep(0.05))


def test_fetches_and_account_calls_take_the_egress_proxy(box, connect, loop, proxy, over_tls, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    fetch = connect("scrapfly", base_url=(api := over_tls(box.api_url)))
    assert fetch("/product/1").envelope.status == 200
    usage = loop.run_until_complete(asyncio.to_thread(ask, fetch.vendor, fetch.vendor.usage_call()))

    assert fetch.vendor.units_used(usage.json()) == box.bill().total == 1
    assert proxy.log().count(f"CONNECT {api.removeprefix('https://')} ") == 2
    assert "s3cret" not in proxy.log()


@pytest.mark.parametrize("no_proxy", ["*", "intranet.example, 127.0.0.1"])
def test_no_proxy_exempts_the_vendor(box, connect, proxy, over_tls, monkeypatch, no_proxy):
    monkeypatch.setenv("https_proxy", proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert connect("zyte", base_url=over_tls(box.api_url))("/product/1").envelope.status == 200
    assert "Request (" not in proxy.log()


def test_a_wrong_egress_password_stops_at_once_and_is_named(box, connect, proxy, over_tls, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.wrong_url)
    fetch = connect("roamingproxy", base_url=over_tls(box.api_url))
    reply = fetch("/product/1")
    with pytest.raises(SetupError, match=proxy.address) as caught:
        ask(fetch.vendor, fetch.vendor.test_call())

    assert (reply.outcome, reply.units, box.bill().calls) == (Outcome.ACCOUNT, 0, 0)
    assert "HTTPS_PROXY" in reply.detail
    assert "hunter2" not in f"{reply} {caught.value} {vars(fetch.vendor)}"


def test_an_egress_proxy_that_is_not_http_is_named(connect, monkeypatch, dead_url):
    monkeypatch.setattr("os.environ", {"HTTPS_PROXY": dead_url.replace("http", "socks5")})
    with pytest.raises(SetupError, match="HTTPS_PROXY is not one HTTP proxy"):
        connect("zyte", base_url=dead_url.replace("http", "https"))


def test_direct_fetching_keeps_its_guard_and_its_own_way_out(box, connect, proxy, over_tls, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    urls = [box.site_url, over_tls(box.site_url), box.site_url.replace("127.0.0.1", "localhost")]
    refused = connect("direct", trusts=lambda host: False).together(urls)

    assert ({reply.outcome for reply in refused}, box.log()) == ({Outcome.REFUSED}, [])
    assert [reply.envelope.status for reply in connect("direct").together(urls[:2])] == [200, 200]
    assert "Request (" not in proxy.log()


@pytest.mark.parametrize("secure", [False, True])
def test_a_pool_moves_on_from_a_proxys_401_but_not_from_the_sites(box, connect, proxy, over_tls, secure):
    site = over_tls(box.site_url) if secure else box.site_url
    box.route("/members", status=401)
    fetch = connect("direct", proxies=[proxy.wrong_url, proxy.url])
    paths = ["/product/1", "/members", "/members", "/product/2"]

    assert [fetch(site + path).envelope.status for path in paths] == [200, 401, 401, 200]
    assert [visit.path for visit in box.log()] == paths
    assert "pool is exhausted" in connect("direct", proxies=[proxy.wrong_url])(site).detail
