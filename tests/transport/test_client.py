"""Fetching with no vendor: the wire and the limits."""

import gzip
import tracemalloc
import zlib

import pytest

from metered_fetch.errors import SetupError
from metered_fetch.policy.envelope import Outcome


@pytest.fixture
def direct(connect):
    return connect("direct")


def test_the_url_goes_on_the_wire_verbatim(box, direct):
    paths = ["/a/../b/./c", "/%7e%2f/{x}`|^?q=[1]|{2}&%zz=100%&'", "//double//slash"]
    for path in [*paths, "/caf\xe9 noir#top"]:
        direct(path)
    assert [visit.path for visit in box.log()] == [*paths, "/caf%C3%A9%20noir"]


def test_it_names_itself_unless_the_job_does(box, direct):
    direct("/")
    direct("/", headers={"User-Agent": "ours", "X-Token": "abc\n", "X-City": "Köln"})
    default, stated = (visit.headers for visit in box.log())

    assert default["User-Agent"] == "metered-fetch/test"
    assert (stated.getall("User-Agent"), stated["X-Token"], stated["X-City"]) == (["ours"], "abc", "Köln")


def test_a_header_cannot_add_another(box, direct):
    reply = direct("/", headers={"X-Token": "hunter2\r\nX-Admin: 1"})
    assert (reply.outcome, box.log()) == (Outcome.REFUSED, [])
    assert "hunter2" not in reply.detail


def test_there_is_no_cap_on_connections(box, direct):
    box.set(latency=0.5)
    direct.together(["/"] * 120)
    assert box.bill().peak_in_flight > 100


@pytest.mark.parametrize("fault", ["bomb", "endless"])
def test_a_body_without_end_is_refused_in_bounded_memory(box, direct, fault):
    box.fail("/", fault)
    direct("/product/1")
    tracemalloc.start()
    reply = direct("/", max_bytes=2**21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert reply.outcome is Outcome.REFUSED
    assert "fetch.max_bytes" in reply.detail
    assert peak < 16 * 2**20
    assert direct("/").envelope.status == 200


OK = b"HTTP/1.1 200 OK\r\n"


GZIP, DEFLATE = (OK + b"Content-Encoding: %s\r\n\r\n" % name for name in (b"gzip", b"deflate"))
CHUNKS = b"\r\n\r\n5\r\nwhole\r\n0\r\n\r\n"
READABLE = {
    "zlib": DEFLATE + zlib.compress(b"whole"),
    "raw deflate": DEFLATE + zlib.compress(b"whole")[2:-4],
    "gzip called deflate": DEFLATE + gzip.compress(b"whole"),
    "a charset as encoding": OK + b"Content-Encoding: utf-8\r\n\r\nwhole",
    "long and Latin-1 headers": OK + b"X-Name: caf\xe9\r\nLink: " + b"x" * 20_000 + b"\r\n\r\nwhole",
    "a Latin-1 reason": b"HTTP/1.1 200 Tr\xe8s bien\r\n\r\nwhole",
    "no reason": b"HTTP/1.0 200\r\n\r\nwhole",
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: 5\n\nwhole",
    "a length twice": OK + b"Content-Length: 5\r\ncontent-length: 5\r\n\r\nwhole",
    "a list of lengths": OK + b"Content-Length: 5, 5\r\n\r\nwhole",
    "a length that is no number": OK + b"Content-Length: -1\r\n\r\nwhole",
    "a length beside chunks": OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked" + CHUNKS,
    "chunked twice": OK + b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked" + CHUNKS,
    "500 headers": OK + b"".join(b"X-%d: y\r\n" % n for n in range(500)) + b"\r\nwhole",
    "lines that are no headers": OK + b"Cache Control: x\r\nnotice\r\nX-A : b\0\r\n c\r\n: d\r\n\r\nwhole",
    "early hints": b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + b"Content-Length: 5, 5\r\n\r\nwhole",
}
UNREADABLE = {
    "not HTTP": (b"SSH-2.0-OpenSSH\r\n\r\n", Outcome.BROKEN),
    "half a head": (OK + b"Content-Len", Outcome.UNREACHABLE),
    "half the chunks": (OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", Outcome.BROKEN),
    "half the length": (OK + b"Content-Length: 9\r\n\r\nhalf", Outcome.BROKEN),
    "lengths that disagree": (OK + b"Content-Length: 4, 5\r\n\r\nwhole", Outcome.BROKEN),
    "gzip cut short": (GZIP + gzip.compress(b"whole")[:-4], Outcome.BROKEN),
    "not gzip": (GZIP + b"whole", Outcome.BROKEN),
    "brotli": (OK + b"Content-Encoding: br\r\n\r\n\x0b\x02", Outcome.REFUSED),
}


@pytest.mark.parametrize("step", [10**6, 7], ids=["at once", "in pieces"])
@pytest.mark.parametrize("name", READABLE)
def test_what_a_browser_reads_is_read(direct, raw_server, name, step):
    reply = direct(raw_server(READABLE[name], step=max(step, len(READABLE[name]) // 20)))
    assert reply.envelope and (reply.envelope.status, reply.envelope.body) == (200, b"whole"), reply.detail


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_cannot_be_read_is_no_page(direct, raw_server, name):
    answer, outcome = UNREADABLE[name]
    reply = direct(raw_server(answer))
    assert (reply.outcome, reply.units, reply.envelope) == (outcome, 1, None), reply.detail


def test_a_server_that_speaks_no_tls_is_not_taken_to_be_down(box, direct):
    assert direct(box.site_url.replace("http:", "https:")).outcome is Outcome.REFUSED


@pytest.mark.parametrize(
    ("sent", "asked"), [(b"/m\xf6bel%20a", "/m%F6bel%20a"), ("/æ?q=ø".encode(), "/%C3%A6?q=%C3%B8")]
)
def test_a_location_keeps_its_bytes(direct, raw_server, sent, asked):
    reply = direct(raw_server(b"HTTP/1.1 301 Moved\r\nLocation: " + sent + b"\r\n\r\n"))
    assert reply.envelope.location == asked


def test_a_closed_port_is_unreachable(direct, dead_url):
    assert direct(dead_url).outcome is Outcome.UNREACHABLE


@pytest.mark.parametrize(
    "url", ["file:///nothing", "ftp://127.0.0.1/", "http://", "http://[x/", "http://a:b/", "x"]
)
def test_what_is_no_web_url_is_refused(direct, url):
    assert (direct(url).outcome, direct(url).units) == (Outcome.REFUSED, 0)


def test_certificates_are_checked(connect, raw_server, site_tls, tmp_path, monkeypatch):
    url = raw_server(OK + b"Content-Length: 2\r\n\r\nhi", ssl=site_tls)

    reply = connect("direct")(url)
    assert reply.outcome is Outcome.REFUSED
    assert "certificate" in reply.detail
    assert connect("zyte", base_url=url)("/").outcome is Outcome.VENDOR_DOWN
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    assert connect("direct")(url).envelope.body == b"hi"


@pytest.mark.parametrize("name", ["direct", "zyte"])
@pytest.mark.parametrize(
    ("file", "cause"), [("missing.pem", "cannot be read"), ("notes.txt", "no certificates")]
)
def test_a_bad_certificate_file_is_named(connect, tmp_path, monkeypatch, name, file, cause):
    (tmp_path / "notes.txt").write_text("not a certificate")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / file))
    with pytest.raises(SetupError, match=f"SSL_CERT_FILE.*{file}.*{cause}"):
        connect(name)
