import asyncio
import contextlib
import datetime
import ipaddress
import socket
import ssl
import uuid
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hatchling.builders.wheel import WheelBuilder

from metered_fetch.job.account import Account
from metered_fetch.policy.envelope import PageRequest
from metered_fetch.sandbox import Sandbox
from metered_fetch.vendors.registry import make_vendor

EXAMPLE = Path(__file__).parents[2] / "plugins" / "example_vendor"


@pytest.fixture(scope="session")
def example_wheel(tmp_path_factory):
    return next(WheelBuilder(str(EXAMPLE)).build(directory=str(tmp_path_factory.mktemp("wheel"))))


@pytest.fixture
def example_installed(example_wheel, monkeypatch):
    """On the path, a wheel is found as an installed package is: by its own metadata."""
    monkeypatch.syspath_prepend(example_wheel)


@pytest.fixture
def box():
    # The key needs quoting in a URL, so that a leak has more than one spelling.
    with Sandbox(pages=50, key="s3cret+key/91") as box:
        yield box


@pytest.fixture
def loop():
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield loop
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.run_until_complete(loop.shutdown_default_executor())


class Fetcher:
    """A vendor, called without `await`, and with paths for the shop's URLs."""

    def __init__(self, vendor, box, loop):
        self.vendor, self._box, self._loop = vendor, box, loop

    def __call__(self, url, **options):
        return self.together([url], **options)[0]

    def together(self, urls, **options):
        async def fetch_all():
            return await asyncio.gather(*(self.vendor.fetch(self._request(url, options)) for url in urls))

        return self._loop.run_until_complete(fetch_all())

    def _request(self, url, options):
        url = self._box.site_url + url if url.startswith("/") else url
        return PageRequest(url, **{"key": uuid.uuid4().hex, "timeout": 20, **options})


@pytest.fixture
def connect(box, loop, example_installed):
    made = []

    def connect(name, trusts=lambda host: host == "127.0.0.1", **fields):
        account = Account(
            **{"conn_id": "shop", "vendor": name, "base_url": box.api_url, "key": box.key, **fields}
        )
        made.append(make_vendor(account, user_agent="metered-fetch/test", trusts=trusts))
        return Fetcher(made[-1], box, loop)

    yield connect
    for vendor in made:
        loop.run_until_complete(vendor.aclose())


@pytest.fixture
def dead_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def site_tls(tmp_path):
    """A server's context for 127.0.0.1. Clients trust it by site.pem."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "site.pem").write_bytes(certificate.public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "site.pem")
    return context


@pytest.fixture
def raw_server(loop):
    """Starts a server that answers every request with the same bytes, then hangs up."""
    servers = []

    def start(answer, ssl=None, step=10**6):
        async def handle(reader, writer):
            with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
                await reader.readuntil(b"\r\n\r\n")
                for start in range(0, len(answer), step):
                    writer.write(answer[start : start + step])
                    await asyncio.sleep(0.001)
            writer.close()

        servers.append(loop.run_until_complete(asyncio.start_server(handle, "127.0.0.1", 0, ssl=ssl)))
        return f"{'https' if ssl else 'http'}://127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"

    yield start
    for server in servers:
        server.close()
