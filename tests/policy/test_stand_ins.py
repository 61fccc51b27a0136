"""A page that is not the page fails by name, and one that only resembles such a page passes."""

# ruff: noqa: RUF001

import json
import time

import pytest

from metered_fetch.job.sections import PageExpect
from metered_fetch.policy.checks import check_page
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.headers import Headers

SITE = "https://shop.example"
NOINDEX = '<meta name="robots" content="noindex, nofollow">'
MENU = "<nav><ul>" + "".join(f'<li><a href="/c/{n}">Aisle {n}</a></li>' for n in range(900)) + "</ul></nav>"
FOOTER = "<footer><p>" + "Prices include tax, and delivery is free from fifty pounds. " * 30 + "</p></footer>"
COOKIES = '<div class="cookie-bar"><p>' + "We and our partners store what you do here. " * 40 + "</p></div>"
PROSE = "<p>" + "The council met on the quay and agreed to mend the north wall before winter. " * 8 + "</p>"
LOGIN_FORM = '<form><label>Email</label><input name="u"><label>Password</label><input type="password"></form>'
PRICE = '<span class="price">$12</span>'


def html(title, body, head=""):
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"


def in_theme(title, body, head=""):
    logo = '<header><h1><a href="/">Quay Stores</a></h1></header>'
    return html(title, f"{logo}{MENU}<main>{body}</main>{FOOTER}{COOKIES}", head)


def failed(body, path="/p/7", final=None, content_type="text/html", headers=(), **expect):
    page = Envelope(
        SITE + path,
        200,
        final_url=final if final and final.startswith("http") else SITE + (final or path),
        content_type=content_type,
        body=body if isinstance(body, bytes) else body.encode(),
        headers=Headers(headers),
    )
    miss = check_page(page, PageExpect(**expect), region=None, owns=lambda host: True)
    return miss and miss.check


NOT_FOUND = [
    "Page not found",
    "404",
    "Error 404",
    "404 - Not Found",
    "Oops! That page can&rsquo;t be found.",
    "Sorry, we couldn't find the page you were looking for",
    "This page doesn't exist",
    "Product 4411 not found",
    "This product is no longer available",
    "Seite nicht gefunden",
    "Die gewünschte Seite konnte leider nicht gefunden werden",
    "Page introuvable",
    "Cette page n'existe pas",
    "Página no encontrada",
    "PAGINA NAO ENCONTRADA",
    "Pagina non trovata",
    "Pagina niet gevonden",
    "Sidan hittades inte",
    "Siden blev ikke fundet",
    "Sivua ei löytynyt",
    "Nie znaleziono strony",
    "Stránka nenalezena",
    "Az oldal nem található",
    "Sayfa bulunamadı",
    "Η σελίδα δεν βρέθηκε",
    "Страница не найдена",
    "الصفحة غير موجودة",
    "पेज नहीं मिला",
    "Halaman tidak ditemukan",
    "Không tìm thấy trang",
    "お探しのページは見つかりませんでした",
    "页面不存在",
    "페이지를 찾을 수 없습니다",
    "요청하신 페이지를 찾을 수 없습니다.",
    "Lo sentimos, no hemos encontrado la página que buscas",
    "La página que estás buscando no existe",
    "Etsimääsi sivua ei valitettavasti löytynyt",
    "抱歉，您访问的页面不存在",
    "העמוד שחיפשת לא נמצא",
]


@pytest.mark.parametrize("says", NOT_FOUND)
def test_not_found_in_any_language_and_place(says):
    assert failed(html("Quay Stores", f"<h1>{says}</h1><p>Free delivery over {PRICE}</p>")) == "gone"
    assert failed(in_theme("Quay Stores", f"<h1><span>{says}</span></h1><p>Try our search.</p>")) == "gone"
    assert failed(in_theme(f"{says} | Quay Stores", "<div>Try our search.</div>")) == "gone"
    assert failed(in_theme("Quay Stores", f"<h2>{says}</h2>")) == "gone"
    assert failed(html("Quay Stores", f"<div>{says}</div>")) == "gone"


STAND_INS = {
    "gone": [
        html("Quay Stores - Page not found", "<h1>Quay Stores</h1>"),
        html("404 | Quay Stores", "<h1>Gone fishing</h1><p>Nothing is moored here.</p>"),
        html("Quay Stores", "<h1>Quay Stores</h1><h1>Page not found</h1>"),
        html("Quay Stores", "<h1>Oops!</h1><p>The page you requested does not exist. Try the menu.</p>"),
        html("Quay Stores", "<h1>Quay Stores</h1><h2>Seite nicht gefunden</h2>"),
        html("Quay Stores: Page not found", "<h1>Gone fishing</h1>"),
        html("404 Not Found", ""),
        html("Quay Stores", "<h1>Well, this is awkward. Page not found.</h1>" + PRICE),
        html("Quay Stores", "<h1>We searched everywhere but can't find this page</h1>" + PRICE),
        html("Quay Stores", "<h1>Diese Seite gibt es leider nicht</h1>" + PRICE),
        html("Quay Stores", "<h1>Lost?</h1><p>We can't find that page.</p>"),
        html("Quay Stores", "<h1>Lost at sea</h1>").replace("<body>", '<body class="wide error404">'),
        html("Quay Stores", '<div id="app"></div>', '<meta name="prerender-status-code" content="404">'),
        html("Страница не найдена", "<h1>Страница не найдена</h1>", "<meta charset=windows-1251>").encode(
            "cp1251"
        ),
        in_theme("Quay Stores", "<div>Sorry, the page you wanted in this blog does not exist.</div>"),
        in_theme("Quay Stores", "<b>404</b><h1>A wrong turn</h1><a href='/en/'>Start over</a>"),
        in_theme("Quay Stores", '<img src="/art/404.svg"><h1>How awkward</h1>', NOINDEX),
        in_theme("Quay Stores", "<h1>Adrift</h1>", '<link rel="canonical" href="https://shop.example/404">'),
        html("Каталог", "<h1>Каталог</h1><p>Элемент не найден</p>"),
        "Not Found",
        '{"detail": "Not found."}',
        '{"status": 404, "error": "unknown sku", "data": null}',
    ],
    "empty_body": [
        html("Quay Stores", "<!-- cached -->"),
        "",
        " \r\n",
        "\ufeff",
        "<!DOCTYPE html><html lang=en><head></head><body>\n</body></html>",
    ],
    "meta_refresh": [
        html("Moved", "<h1>One second</h1>", "<META HTTP-EQUIV=Refresh CONTENT=\"0;URL='/p/8'\">"),
        html(
            "Quay Stores",
            "<p>This shop has a new home.</p>",
            '<meta content="5; url=/" http-equiv="refresh">',
        ),
        "<html><script>window.location.replace('/p/8')</script></html>",
        html(
            "Redirecting...",
            "<p>If nothing happens, <a href=/p/8>go</a>.</p><script>location.href='/p/8'</script>",
        ),
        html("Object moved", '<h2>Object moved to <a href="/p/8">here</a>.</h2>'),
    ],
    "challenge": [
        html(
            "Just a moment...",
            "<h1>shop.example</h1><h2>Verifying you are human. This may take a few seconds.</h2>",
        ),
        html("Attention Required! | Cloudflare", "<h1>Sorry, you have been blocked</h1><p>Ray ID: 8a1f</p>"),
        html(
            "Access Denied",
            "<h1>Access Denied</h1>You don't have permission to access this.<p>Reference #18.2f",
        ),
        html("Pardon Our Interruption", "<h1>Pardon Our Interruption</h1>" + PROSE, NOINDEX),
        html("Request Rejected", "The requested URL was rejected.<br>Your support ID is: 1234567"),
        html("Making sure you&#39;re not a bot!", "<h1>Making sure you're not a bot!</h1><p>Loading...</p>"),
        html("Einen Moment bitte", "<h1>Einen Moment bitte</h1><p>Wir prüfen Ihren Browser. Referenz 77</p>"),
        html("Quay Stores", "<h1>Security check</h1><div class='g-recaptcha'></div><p>Case 9912</p>"),
        html("Quay Stores", "<h1>Too many requests</h1><p>Slow down. Case 9912</p>"),
        html("shop.example", '<p>Turn on JS</p><script src="https://ct.captcha-delivery.com/c.js"></script>'),
        html("", "<script>window.gokuProps = {key: 'x1'}</script><div id='challenge-container'></div>"),
        '<html><head><script src="/_Incapsula_Resource?SWJIYLWA=5074"></script></head><body></body></html>',
        html("Quay Stores", "<h1>Access denied</h1><p>Error code 1020</p>"),
        html(
            "", "<script>window.gokuProps = {}</script><noscript><h1>JavaScript is disabled</h1></noscript>"
        ),
        html("Quay Stores", "<h1>Kun hetki</h1><div class='cf-turnstile'></div>", NOINDEX),
        html("Quay Stores", "<h1>Pääsy estetty</h1><p>Tunnus: 4c1f0a9e-77aa</p><p>IP 192.0.2.8</p>", NOINDEX),
        html("Firewall", "<h1>Access Denied - Quay Firewall</h1><p>Block ID: BNP005</p>"),
        html("安全验证", "<p>请完成下方验证后继续操作</p><p>请求ID: 0a1b2c3d4e5f</p>"),
        '{"error": "Too many requests", "request_id": "a1"}',
    ],
    "login_wall": [
        in_theme("Sign in | Quay Stores", "<h1>Sign in</h1>" + LOGIN_FORM),
        html("Quay Stores", "<h1>Log in to Quay Stores</h1>" + LOGIN_FORM),
        html("Anmelden", "<h2>Bitte anmelden</h2>" + LOGIN_FORM),
        html("Quay Stores", "<h1>Your session has expired</h1><p>Case 5</p>"),
    ],
    "error_page": [
        html("Database Error", "<h1>Error establishing a database connection</h1>"),
        in_theme("Quay Stores", "<h1>Oops, something went wrong</h1><p>Case 81f3</p>"),
        html("Maintenance", "<h1>We'll be back soon!</h1><p>Please try again in an hour.</p>"),
        "<h1>503 Service Unavailable</h1>",
        '{"errors": [{"message": "query timed out"}], "data": {"shops": null}}',
        '{"success": false, "code": 17}',
    ],
}


@pytest.mark.parametrize(
    ("check", "body"),
    [(check, body) for check, bodies in STAND_INS.items() for body in bodies],
    ids=lambda each: str(each)[-50:],
)
def test_stand_ins_fail_by_name_unless_allowed(check, body):
    assert failed(body) == check
    assert failed(body, allow=check) is None


def test_a_lesser_heading_is_no_h1_on_a_page_dense_with_tags_like_it():
    body = "<h1x>" * 200 + "<h3>Kettle</h3><h3>Lamp</h3>" + " " * 70_000 + "<h1>Page not found</h1>"
    assert failed(html("Shop", body)) == "gone"


def test_headers_can_give_a_stand_in_away():
    page = html("Quay Stores", "<p>Hold on</p>")
    assert failed(page, headers=[("CF-Mitigated", "challenge")]) == "challenge"
    assert failed(page, headers=[("Refresh", "0; url=/p/8")]) == "meta_refresh"


def described(name, kind="Product"):
    return f'<script type="application/ld+json">{json.dumps({"@type": kind, "name": name})}</script>'


LOOK_ALIKES = [
    html("Shop", f"<b>404</b><h1>Lamp</h1>{PRICE}<a href=/>Home</a>"),
    html("Shop", "<h1>Lamp</h1><p>49 kr</p><div class=g-recaptcha></div>"),
    html("Commit", "<h1>Mend the parser</h1><p>commit: 7f3a9c1e22b04d55</p>", NOINDEX),
    html("Lookup", "<h1>Your address</h1><p>IP: 192.0.2.1</p><p>Request ID: 7f3a9c1e22b04d55</p>"),
    html("Post", "<h1>We couldn't find a better lamp</h1>" + PROSE),
    html("How to fix Page Not Found", "<h1>How to fix Page Not Found</h1><p>Redirect it.</p>", NOINDEX),
    html(
        "Page not found: a short history | Post", "<h1>Page not found: a short history</h1><p>It began.</p>"
    ),
    html("404 Not Found - HTTP | Manual", "<h1>404 Not Found</h1>" + PROSE),
    html("404 Not Found - Poster | Shop", "<h1>404 Not Found - Poster</h1>" + PRICE),
    html("404 Not Found | Shop", f"<h1>404 Not Found</h1>{PRICE}<button>Add to basket</button>"),
    html("404 Not Found | Shop", "<h1>404 Not Found</h1>" + PRICE, described("404 Not Found")),
    html("Explained: 404 Not Found", "<h1>Explained: 404 Not Found</h1><p>Pages move.</p>"),
    html("Captcha | Books", "<h1>Captcha</h1>" + PRICE),
    html("Post", "<h1>Why you see Page Not Found</h1><p>Pages move.</p>"),
    html("Shop", "<h1>Error 404 T-shirt</h1>" + PRICE),
    html("Peugeot - 404", "<h1>Peugeot</h1><p>A saloon.</p>"),
    html("Room 404", "<h1>Room 404</h1>" + PRICE),
    html("Product 404", "<h1>Product 404</h1>"),
    html("Access Denied | Books", f"<h1>Access Denied</h1>{PRICE}<p>A thriller.</p>"),
    html("Just a Moment", "<h1>Just a Moment</h1><p>Poems of the shore.</p>"),
    html("Maintenance | Manual", "<h1>Maintenance</h1><p>Oil the hinge yearly.</p>"),
    html("Login | API", "<h1>Login</h1><p>POST /sessions returns a token.</p>"),
    html("Found", "<h1>It can be found here</h1>"),
    html("Lamp | Shop", f"<h1>Lamp</h1>{PRICE}<p>This product is no longer available.</p>"),
    html("Lamp", f"<h1>Lamp</h1>{PRICE}<h2>Sign in</h2>{LOGIN_FORM}<div class=g-recaptcha></div>"),
    html("Lamp", f'<div class="modal"><h1>Sign in</h1>{LOGIN_FORM}</div><h1>Lamp</h1>{PRICE}'),
    html(
        "Lamp",
        f'<h1>Lamp</h1>{PRICE}<div hidden><h1>Page not found</h1></div><script>e="<h1>404</h1>"</script>',
    ),
    html("Lamp", "<div>Lamp</div><table><tr><td>Manual</td><td>Not found</td></tr></table>"),
    html("Lamp", "<h1>Lamp</h1>", '<noscript><meta http-equiv="refresh" content="0; url=/nojs"></noscript>'),
    html("Lamp", "<h1>Lamp</h1>", '<!-- <meta http-equiv="refresh" content="0; url=/old"> -->'),
    html("Scores", "<h1>Scores</h1>", '<meta http-equiv="refresh" content="5">'),
    html("Scores", "<h1>Scores</h1>", '<meta http-equiv="refresh" content="5; url=/p/7">'),
    html("Lamp", "<h1>Lamp</h1>", '<meta http-equiv="refresh" content="1800; url=/logout">'),
    html("Lamp", '<h1>Lamp</h1><script src="/_Incapsula_Resource?SWJIYLWA=719d"></script>'),
    html(
        "Shop",
        '<noscript>Enable JavaScript and cookies</noscript><script type="application/json">{}</script>',
    ),
    *(
        html("Lamps", f"<h1>{says}</h1>", NOINDEX)
        for says in ("No products found", "Nothing found", "Keine Produkte gefunden", "Ничего не найдено")
    ),
    '<div data-price="3"></div>',
    "[]",
    "{}",
    '{"items": [], "error": null}',
    '{"error": "No more results"}',
    '{"success": false, "message": "No stores found", "stores": []}',
    '{"id": 3, "status": "failed", "error": "Not found"}',
    '{"title": "Page not found", "status": "draft"}',
    '<?xml version="1.0"?><rss><title>404 Not Found</title></rss>',
]


@pytest.mark.parametrize("body", LOOK_ALIKES, ids=range(len(LOOK_ALIKES)))
def test_look_alikes_pass(body):
    assert failed(body) is None


def test_a_page_that_is_asked_for_by_such_a_name_passes():
    assert failed(html("Sign in", "<h1>Sign in</h1>" + LOGIN_FORM, NOINDEX), "/account/login") is None
    assert failed(html("404", "<h1>404</h1>"), "/comic/404") is None
    assert (
        failed(html("404 Not Found", "<h1>404 Not Found</h1><p>A song.</p>"), "/songs/404-not-found") is None
    )
    assert failed(html("404 Not Found", "<h1>404 Not Found</h1>"), "/p/404") == "gone"


@pytest.mark.parametrize(
    ("asked", "final", "check"),
    [
        *(
            ("/p/7", home, "gone")
            for home in ("/", "/de-at/", "/us/en", "/index.php", "/en/home", "/?ref=gone")
        ),
        ("/index.php?route=product&id=7", "/index.php", "gone"),
        ("/p/7", "https://www.shop.example/", "gone"),
        *(
            ("/p/7", lost, "gone")
            for lost in ("/404", "/en/404.html", "/errors/404", "/page-not-found?from=7")
        ),
        ("/p/7", "/account/login?next=/p/7", "login_wall"),
        ("/p/7", "/wp-login.php?redirect_to=x", "login_wall"),
        ("/p/7", "/captcha?id=91", "challenge"),
        ("/p/7", "/Error.aspx?aspxerrorpath=/p/7", "error_page"),
        ("/p/7", "/maintenance.html", "error_page"),
        *(("/p/7", search, "gone") for search in ("/search?q=7", "/catalogsearch/result/?q=7", "/?s=7")),
        ("/p/7", "/index.php?route=common/home", "gone"),
        ("/p/7", "/collections/all", "gone"),
        ("/p/7", "/kirjaudu?returnUrl=%2Fp%2F7", "login_wall"),
        ("/p/7", "/p/lamp?from=/p/7", None),
        ("/tag/oak", "/search?q=oak", None),
        ("/en/products", "/en/shop", None),
        ("/blog/page/1", "/blog", None),
        ("/", "/en/", None),
        ("/index.html", "/", None),
        ("/login", "/", None),
        ("/page/1/", "/", None),
        ("/?page=1", "/", None),
        ("/p/7", "/?p=7", None),
        ("/p/7", "/p/404", None),
        ("/p/7", "/p/404-not-found-poster", None),
        ("/p/7", "/p/sign-in-oak", None),
        ("/p/7", "/tv", None),
        ("/docs/error", "/error", None),
        ("/login", "/account/login", None),
        ("/blog", "https://blog.shop.example/", None),
    ],
)
def test_where_a_redirect_leads(asked, final, check):
    assert failed(html("Quay Stores", "<h1>Welcome aboard</h1>"), asked, final) == check


def test_a_redirect_to_nothing_but_a_password_form_is_a_wall():
    assert failed(in_theme("Quay Stores", "<h1>Hesap</h1>" + LOGIN_FORM), final="/giris") == "login_wall"
    assert failed(in_theme("Quay Stores", "<h1>Lamp</h1><p>49 kr</p>" + LOGIN_FORM), final="/lamp") is None


def test_a_stated_final_url_decides_about_redirects():
    assert (
        failed(html("Quay Stores", "<h1>Welcome aboard</h1>"), "/today", "/", final_url="example/$") is None
    )


@pytest.mark.parametrize(
    "piece", ["<div>", "<", "<!--", "<h1 ", "<script ", '<meta a="', "<div class=", "&#9", "<h1>not "]
)
def test_no_markup_makes_the_check_slow(piece):
    before = time.process_time()
    failed("<title>Page not found</title>" + piece * (2**20 // len(piece)))
    assert time.process_time() - before < 5
