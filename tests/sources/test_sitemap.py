import gzip
import tracemalloc
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.errors import DiscoveryError
from metered_fetch.policy.urls import normalise
from metered_fetch.sources.entry import Child, Entry, Invalid
from metered_fetch.sources.markup import Scanner, Usual
from metered_fetch.sources.sitemap import MAX_SITEMAP_BYTES, read_sitemap

SITE = "https://shop.example"
A, B = "<url><loc>/a</loc></url>", "<url><loc>/b</loc></url>"
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def urlset(inner):
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{inner}</urlset>'


def read(body, **labels):
    return list(
        read_sitemap(body.encode() if isinstance(body, str) else body, f"{SITE}/maps/s.xml", **labels)
    )


def paths(body, **labels):
    return [item.url.removeprefix(SITE) for item in read(body, **labels)]


WHOLE = urlset(A + B)
QUIRKS = {
    "php warning": f"<br />\n<b>Warning</b>: x in <b>a.php</b><br />\n<?xml version='1.0'?>{WHOLE}",
    "plain warning": f"Notice: see https://docs.example/x\n{WHOLE}",
    "warning between entries": urlset(f"{A}<br><b>Notice</b>: x{B}"),
    "prolog": f'<?xml-stylesheet href="a.xsl"?><!DOCTYPE urlset [<!ENTITY x "<urlset>">]>{WHOLE}',
    "browser's viewer": f"<html><body><div>{WHOLE}</div></body></html>",
    "commented out": f"<!-- <urlset> -->{urlset(A + '<!-- <url><loc>/c</loc></url> -->' + B)}<!-- open",
    "script after": f"{WHOLE}<script>x = '<url>'</script>\0\0",
    "two documents": urlset(A) + '<?xml version="1.0"?>' + urlset(B),
    "appended entry": urlset(A) + B,
    "upper case": "<URLSET><URL><LOC>/a</LOC></URL><Url ><Loc >/b</loc ></url></UrlSet>",
    "undeclared prefix": f"<s:urlset><s:url><s:loc>/a</s:loc></s:url>{B}</s:urlset>",
    "second prefix": f'<urlset xmlns:s="http://www.sitemaps.org/x"><url><s:loc>/a</s:loc></url>{B}</urlset>',
    "cdata": urlset(f"<url><loc> <![CDATA[/a]]> </loc><t><![CDATA[</url><url>]]></t></url>{B}"),
    "bad title": urlset(f"<url><v:v><v:t>\x0b1 < 2 & <i>3<br></v:t></v:v><loc>/a</loc></url>{B}"),
    "extensions": urlset(
        '<url><image:loc>/x</image:loc><image xmlns="i"><loc>/y</loc></image><loc>/a</loc>'
        f'<xhtml:link rel="alternate" href="/de"></url>{B}'
    ),
    "usual extensions": urlset(
        "<url><loc><![CDATA[/a]]></loc><image:image><image:loc>/x</image:loc></image:image>"
        "<news:news><news:title><![CDATA[</url>]]></news:title></news:news></url>"
        "<url><loc>/b</loc><video:video><video:loc a='1'>/y</video:loc></video:video></url>"
    ),
    "lost end tag": urlset(f"<url><loc>/a</loc>{B}"),
    "two locs": urlset("<url><loc>/a</loc><loc>/b</loc></url>"),
    "lost scheme": urlset("<url><loc>shop.example/a</loc></url><url><loc>//shop.example/b</loc></url>"),
    "text with comments": f"# pages\r{SITE}/a # first\r\r/b",
    "text on one line": f"{SITE}/a {SITE}/b\t2026-03-01",
    "rss guid": f"<rss><channel><item><link/><guid>{SITE}/a</guid></item><item><guid>7</guid></item>"
    '<item><atom:link href="/b"/></item></channel></rss>',
    "rdf": '<rdf:RDF><channel><link>/</link></channel><item rdf:about="/x"><link>/a</link></item>'
    '<item rdf:about="/b"></item></rdf:RDF>',
    "atom": '<feed><entry><source><link href="/x"/></source><link title="1 > 0" href="/a"/></entry><entry>'
    "<link type='application/pdf' href='/b.pdf'/><link type='text/html' href='/b'></link></entry></feed>",
}  # fmt: skip


@pytest.mark.parametrize("body", QUIRKS.values(), ids=QUIRKS)
def test_a_quirk_costs_no_page_and_adds_none(body):
    assert paths(body) == ["/a", "/b"]


@pytest.mark.parametrize(
    ("loc", "path"),
    [
        ("/?a=1&amp;amp;b=2&amp;#038;c=3&d=4", "/?a=1&b=2&c=3&d=4"),
        ("/caf&eacute;?x&not=1&notit;", "/caf%C3%A9?x&not=1&notit;"),
        ("<![CDATA[/?a&lt;b&copy=1]]>", "/?a&lt;b&copy=1"),
        ("/a<!-- x -->b&nbsp;", "/ab"),
        ("page.html", "/maps/page.html"),
    ],
)
def test_locations(loc, path):
    assert paths(urlset(f"<url><loc>{loc}</loc></url>")) == [path]


@pytest.mark.parametrize(
    "loc", ["mailto:a@shop.example", "None", "not a url", "{{ url }}", "http://", "<b>x</b>/a"]
)
def test_what_is_no_url_is_counted(loc):
    assert [type(item) for item in read(urlset(f"<url><loc>{loc}</loc></url>{A}"))] == [Invalid, Entry]


def test_declared_entities_are_never_expanded(tmp_path):
    (tmp_path / "private").write_text("secret")
    doctype = f'<!DOCTYPE u [<!ENTITY f SYSTEM "{(tmp_path / "private").as_uri()}"><!ENTITY g "&f;&f;">]>'
    body = doctype + urlset("<url><loc>/&f;</loc></url><url><loc>/&g;</loc></url>")
    assert read(body) == [Invalid("/&f;"), Invalid("/&g;")]


def test_children_are_told_from_pages():
    body = f"<sitemapindex><sitemap><loc>a</loc></sitemap><url><loc>/b.xml.gz</loc></url>{A}</sitemapindex>"
    assert [type(item) for item in read(body)] == [Child, Child, Entry]


def test_a_feed_gives_its_latest_change_and_honours_xml_base():
    dates = "<published>2026-01-01</published><updated>{}</updated>"
    entries = [f'<entry xml:base="b/">{dates.format(d)}<link href="c"/></entry>' for d in ("2026-02-01", "")]
    items = read(f'<feed xml:base="/a/">{"".join(entries)}</feed>')
    assert [(item.url, item.lastmod.month) for item in items] == [(f"{SITE}/a/b/c", 2), (f"{SITE}/a/b/c", 1)]
    assert read("<rss><item><link>/a</link><dc:date>2026-05-01</dc:date></item></rss>")[0].lastmod.month == 5


@pytest.mark.parametrize(
    ("word", "sent", "declared", "header"),
    [
        *(
            ("\xe9\u5730", sent, "UTF-8", None)
            for sent in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")
        ),
        ("\xe9", "utf-8", "ISO-8859-1", "ISO-8859-1"),
        ("\xe9\u20ac", "cp1252", "ISO-8859-1", "utf-8"),
        ("\xe9", "cp1252", "UTF-8", None),
        ("\xe9", "cp1252", "nonsense", None),
        ("\u0447\u0430\u0439", "cp1251", "windows-1251", "ISO-8859-1"),
        ("\u0447\u0430\u0439", "koi8-r", "UTF-8", "koi8-r"),
        ("\u5730\u56f3", "shift_jis", "Shift_JIS", None),
    ],
)
def test_encodings(word, sent, declared, header):
    body = f'<?xml version="1.0" encoding="{declared}"?>' + urlset(f"<url><loc>/{word}</loc></url>")
    items = read(body.encode(sent), content_type=header and f"text/xml; charset={header}")
    assert items == [Entry(normalise(f"{SITE}/{word}"))]


def test_a_vendors_decoding_overrules_the_declaration():
    body = '<?xml version="1.0" encoding="koi8-r"?>' + urlset("<url><loc>/\xe9</loc></url>")
    assert paths(body.encode("cp1252"), encoding="cp1252") == ["/%C3%A9"]


def test_gzip_in_parts_with_junk_around():
    parts = gzip.compress(WHOLE[:70].encode()) + gzip.compress(WHOLE[70:].encode())
    assert paths(gzip.compress(b"\n" + parts + b"<!-- cached -->")) == ["/a", "/b"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("\ufeff \n", "blank"),
        (gzip.compress(b"", mtime=0), "blank"),
        ("# nothing\n", "blank"),
        ('{"urls": []}', "JSON"),
        ("<!doctype html><script>x = '<urlset></urlset>'</script>", "HTML"),
        ("<html><body><feed></feed></body></html>", "HTML"),
        (f"Down for now.\nTry later, or see\n{SITE}/status", "begins 'Down"),
        ('<?xml version="1.0"?><Error>AccessDenied</Error>', "AccessDenied"),
        (urlset(f"<url>{SITE}/a</url>"), "none of its entries"),
        (urlset(f"{A}<loc>/b</loc>"), "outside"),
        (urlset(f"<url><loc>/a</url>{B}"), "<loc> is never closed"),
        (f"<urlset>{A}{WHOLE}", "truncated"),
        (f"<urlset><url><loc>/c{WHOLE}", "truncated"),
        (urlset(f"{A}<!-- {B}"), "truncated"),
        (urlset("<url>" + "<a>" * 200), "nested"),
        (gzip.compress(WHOLE.encode(), mtime=0)[:-8] + bytes(8), "damaged"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_an_unreadable_document_says_why(body, cause):
    with pytest.raises(DiscoveryError, match=cause):
        read(body)


@pytest.mark.parametrize(
    "whole",
    [WHOLE.encode(), WHOLE.encode("utf-16"), gzip.compress(WHOLE.encode())],
    ids=["xml", "wide", "gzip"],
)
def test_no_truncation_passes(whole):
    for length in range(len(whole)):
        with pytest.raises(DiscoveryError):
            read(whole[:length])


def test_a_bomb_is_refused_unparsed_in_little_memory():
    bomb = gzip.compress(f"<urlset>{A}".encode()) + gzip.compress(b"<a/>" * 2**18) * (
        MAX_SITEMAP_BYTES // 2**20
    )
    tracemalloc.start()
    try:
        with pytest.raises(DiscoveryError, match="200 MB"):
            next(read_sitemap(gzip.compress(bomb), SITE))
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("line", "wrap"), [("<url><loc>{}</loc></url>", urlset), ("{}\r\n", str)])
def test_a_document_of_many_chunks_loses_nothing(line, wrap):
    urls = [f"{SITE}/\u5730\u56f3/{number}" for number in range(15_000)]
    body = gzip.compress(wrap("".join(map(line.format, urls))).encode(), 1)
    assert [item.url for item in read(body)] == list(map(normalise, urls))


@pytest.mark.parametrize("name", ["cdata", "commented out", "script after", "extensions", "atom"])
def test_where_a_document_is_cut_into_pieces_makes_no_difference(name):
    def scan(*pieces):
        entries = Scanner().entries(iter(pieces))
        texts = (e.locs if isinstance(e, Usual) else ["".join(c.text for c in e.children)] for e in entries)
        return [text for some in texts for text in some]

    text = QUIRKS[name]
    assert all(scan(text[:cut], text[cut:]) == scan(text) for cut in range(len(text)))
    assert scan(*text) == scan(text)


@seeded
@given(
    st.lists(st.tuples(st.text("ab/?&<>'\"=%]- \xe9\u5730", max_size=12), st.text(max_size=8)), max_size=5),
    st.sampled_from(["", "{http://www.sitemaps.org/schemas/sitemap/0.9}"]),
    st.sampled_from(["utf-8", "utf-16", "iso-8859-1", "us-ascii"]),
)
def test_what_an_xml_library_writes_is_read_back(pages, namespace, encoding):
    root = ElementTree.Element(f"{namespace}urlset")
    for path, title in pages:
        url = ElementTree.SubElement(root, f"{namespace}url")
        if title:
            ElementTree.SubElement(url, "{urn:extension}title", note=title).text = title
        ElementTree.SubElement(url, f"{namespace}loc").text = f"{SITE}/{path}"
    assert read(ElementTree.tostring(root, encoding)) == [Entry(normalise(f"{SITE}/{p}")) for p, _ in pages]


@seeded
@given(st.sampled_from(list(QUIRKS.values())), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=4))
def test_damage_gives_normalised_urls_or_a_discovery_error(text, at, lost, noise):
    try:
        items = read(text.encode()[:at] + noise + text.encode()[at + lost :])
    except DiscoveryError:
        return
    assert all(isinstance(item, Invalid) or normalise(item.url) == item.url for item in items)


@pytest.mark.parametrize("prefix", ["news", "n"])
@pytest.mark.parametrize(
    ("lastmod", "day"), [("", 9), ("<lastmod/>", 9), ("<lastmod>2026-02-11</lastmod>", 11)]
)
@pytest.mark.parametrize("date", ["2026-02-09T08:00:00Z", "<![CDATA[2026-02-09]]>", "\n 2026-02-09\n"])
def test_a_storys_date_fills_in_for_its_lastmod(prefix, lastmod, day, date):
    news = "<_:news><_:title>2020-01-01</_:title><_:publication_date>{}</_:publication_date></_:news>"
    video = "<video:video><video:publication_date>2020-01-01</video:publication_date></video:video>"
    story = news.replace("_:", f"{prefix}:").format(date)
    first, second = read(urlset(f"<url><loc>/a</loc>{story}{lastmod}</url><url><loc>/b</loc>{video}</url>"))
    assert (first.lastmod.day, second.lastmod) == (day, None)
