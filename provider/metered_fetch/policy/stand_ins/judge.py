"""Tells a stand-in from a real page.

Nearly every real page is let through by a glance at its title and first heading. The rest are read, and fail only
if a heading is wholly a stock phrase and nothing shows that the page is about that phrase.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from metered_fetch.policy.byte_search import Pattern
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.stand_ins.addresses import is_login, is_not_found, redirected_away
from metered_fetch.policy.stand_ins.outline import Outline, outline_of, shown
from metered_fetch.policy.stand_ins.phrases import BARE_CHALLENGE_MARKS, CHALLENGE_MARKS
from metered_fetch.policy.stand_ins.replies import error_in
from metered_fetch.policy.stand_ins.wording import (
    Said,
    addresses_visitor,
    hints_at,
    is_filler,
    said_in,
    words_of,
)
from metered_fetch.policy.urls import hostname_of, origin_of, path_of

StandIn = tuple[Check, str]
"""The check that fails, and what came."""

_SMALL_PAGE = 16 * 1024
# Characters of a page's own text.
_FEW_WORDS = 600
_PROSE = 500
_PROSE_DESPITE_SIGNS = 1500
_SOON = 10
_FEW_LINKS = 3
_MOST_OTHER_WORDS = 4

_first_byte = re.compile(rb"[^\s\0\xef\xbb\xbf]").search
_is_hollow = re.compile(
    rb"(?i)(?:\s|&nbsp;|<![^>]*>|</?(?:html|head|body)\b[^>]*>|</?pre>|<title>[^<]*</title>"
    rb"""|<meta (?:charset|name=["']?viewport|http-equiv=["']?content-type)[^>]*>)*"""
).fullmatch
_TITLE = Pattern(rb"<(?:title|TITLE|Title)\b[^>]{0,300}>([^<]{0,400})", b"<title", b"<T")
_H1, _H2 = (Pattern(rb"<[hH]%d\b[^>]{0,1000}>" % level, b"<h%d" % level, b"<H%d" % level) for level in (1, 2))
_MAIN = Pattern(rb"<main\b[^>]{0,1000}>", b"<main")
_HEADING_END = re.compile(rb"</[hH][12]\s*>")
_is_logo = re.compile(rb"""logo|href=["']?(?:https?://[^/"'\s>]+/?|/(?:\w\w/)?)["'\s>]""").search
_is_about_page_or_visitor = re.compile(
    "(?i)p[aá]g[ei]|seite|stron|страниц|элемент|раздел|ページ|页面|頁面|페이지|sayfa|halaman|404|human|browser|robot"
).search
_BODY = Pattern(rb"<(?:body|BODY)\b([^>]{0,4000})", b"<body", b"<BODY")
# What WordPress, Magento, Shopify, PrestaShop and Next.js put on their own "not found".
_is_error_layout = re.compile(
    rb"""["'\s](?:error404|cms-no-?route(?:-index)?|template-+404|pagenotfound|error-404|page-not-found)["'\s]"""
).search
_ends_in_a_word = re.compile(r"[^?]*/[^\W\d_]+/?(?:\?|$)").match
_names_404 = re.compile(rb"""/404(?:\.html|/)?["']""").search
# The number by itself, as a text or as a picture.
_shows_404 = re.compile(
    rb"""404(?:(?<=>404)\s*<|(?<=\s404)\s*</|(?<=alt=["']404)["']|(?<=\D404)\.(?:svg|png|gif))"""
).search
_may_be_wall = re.compile(rb"aptcha|APTCHA|hallenge|urnstile|ID\b|IP\b|noindex|NOINDEX").search
_REFRESH = re.compile(rb"""-(?:equiv|EQUIV|Equiv)\s*=\s*["']?(?i:refresh)""")
_is_much_later = re.compile(rb"""[^<>]{0,40}content=["']?\s*(?:[2-9]\d|[1-9]\d\d)""").match
_states_status = re.compile(rb"prerender-status-code").search
_refresh = re.compile(r"""\s*(\d{0,9})[\d.]*\s*(?:[;,]|\s)\s*(?:url\s*=\s*)?["']?([^"'\s]+)""", re.I).match
_leaves_by_script = re.compile(
    r"""location(?:\.href)?\s*=[^=]|location\.(?:replace|assign|reload)\("""
).search
_has_check_or_reference = re.compile(
    r"(?i)<[^<>]{0,300}(?:captcha|challenge|turnstile)|(?<![a-z])(?:id|incident|error code|ref)\b[:# ]+[a-f-]*\d"
).search
_has_puzzle = re.compile(r"g-recaptcha|h-captcha|cf-turnstile|smart-captcha|geetest|frc-captcha").search
# What a wall gives the visitor to quote: a labelled id, or a long hexadecimal one under any label.
_has_reference = re.compile(
    r"(?i)\b(?:incident|block|ray|request|support|event|reference|trace) id\b"
    r"|[:#\uff1a] ?(?=[\d.-]{0,40}[a-f])(?=[a-f.-]{0,40}\d)[\da-f.-]{12}"
).search
_has_ip = re.compile(r"\bIP\b\D{0,30}\d{1,3}(?:\.\d{1,3}){3}").search
_has_price = re.compile(r"[$\xa3\xa5\u20a0-\u20bf]|\d[.,]\d\d(?![\w.])").search
_NOT_ITS_OWN = re.compile(r"<(a|nav|noscript|footer|select)\b.*?(?:</\1\s*>|\Z)", re.I | re.DOTALL)
_UNSHOWN = re.compile(r"<(script|style|title)\b.*?(?:</\1|\Z)|<[^>]*>?", re.I | re.DOTALL)
_TITLE_PARTS = re.compile(r"\s*[|\u00b7\u2022\u00bb\u203a\uff5c]\s*|\s+(?:[-/\u2013\u2014]|::?)\s+|_")
_SENTENCES = re.compile(r"(?<=[.!?])\s+|[\u3002\uff01]")
_is_content_type = re.compile(
    r'"@type"\s*:\s*\[?\s*"(?:\w*(?:Product|Article|Posting|Event|Episode)|Book|Movie|Music\w+|Video\w+|Recipe|Question)"'
).search


def find_stand_in(page: Envelope, *, by_address: bool = True) -> StandIn | None:
    """`by_address` also judges where a redirect has led."""
    if page.headers.get("cf-mitigated") or page.headers.get("x-amzn-waf-action"):
        return Check.CHALLENGE, "a bot manager's challenge"
    is_redirected = by_address and page.final_url not in (None, page.url.partition("#")[0])
    if is_redirected and (found := redirected_away(page.url, page.final_url or "")):
        return found
    body, media_type = page.body, (page.content_type or "").partition(";")[0].strip().lower()
    if body.startswith((b"\xff\xfe", b"\xfe\xff")) and "html" in media_type:
        body = page.text.encode()
    if not (first := _first_byte(body)) or (len(body) < 1024 and _is_hollow(body, first.start())):
        return _Reading(page).stand_in() or (Check.EMPTY_BODY, "an empty page")
    if first[0] in b"{[":
        return error_in(body)
    is_html = "html" in media_type or b"<html" in body[:512].lower()
    if not is_html and not (media_type in ("", "text/plain") and len(body) < 300):
        return None
    if body.startswith(b"<?xml", first.start()) and b"<html" not in body[:1024].lower():
        return None
    may_be_gate = is_redirected and _ends_in_a_word(page.final_url or "") and not is_login(page.url)
    if may_be_gate and len(body) < 4 * _SMALL_PAGE and b"password" in body:
        reading = _Reading(page)
        return reading.stand_in() or reading.login_form()
    return _Reading(page).stand_in() if _is_suspect(page, body) else None


def _is_suspect(page: Envelope, body: bytes) -> bool:
    if "refresh" in page.headers or _states_status(body, 0, _SMALL_PAGE):
        return True
    # News sites reload themselves every few minutes.
    if any(not _is_much_later(body, tag.end()) for tag in _REFRESH.finditer(body, 0, _SMALL_PAGE)):
        return True
    if (link := _names_404(body, 0, _SMALL_PAGE)) and b"canonical" in body[
        max(link.start() - 150, 0) : link.end() + 30
    ]:
        return True
    title = _TITLE.search(body)
    start = title.end() if title else 0
    if said_in(title_text := _decoded(title[1], page) if title else ""):
        return True
    if body_tag := _BODY.search(body, start):
        if _is_error_layout(body_tag[1] + b" "):
            return True
        start = body_tag.end()
    has_own_heading = is_titled = False
    for markup, following, position in _headings(_H1, body, start):
        heading = _decoded(markup, page)
        if said_in(heading) or _explains(_decoded(following, page)):
            return True
        if _shows_404(body, max(position - 400, start), position + 400):
            return True
        if not (is_filler(heading) or _is_host(heading, page) or _is_logo(markup)):
            has_own_heading = True
            # A site's name may be a heading too, but is not how a longer title begins.
            if is_titled := len(title_text) > len(heading) and title_text.startswith(heading):
                break
    if len(body) <= _SMALL_PAGE and not is_titled and body.count(b"<a ") <= _FEW_LINKS and _may_be_wall(body):
        return True
    if has_own_heading:
        return False
    if (main := _MAIN.search(body, start)) and said_in(_decoded(body[main.end() : main.end() + 800], page)):
        return True
    if len(body) > _SMALL_PAGE:
        is_said = any(said_in(_decoded(markup, page)) for markup, *_ in _headings(_H2, body, start))
        return is_said or (len(body) < 4 * _SMALL_PAGE and _has_marks(body))
    text = shown(_UNSHOWN.sub(" ", _NOT_ITS_OWN.sub(" ", page.text)))
    return len(text) < 40 or said_in(text) is not None or _has_marks(body)


def _headings(opening: Pattern, body: bytes, start: int) -> Iterator[tuple[bytes, bytes, int]]:
    """Yield the markup of the first two headings, that of what follows each, and where each starts."""
    for found in islice(opening.finditer(body, start), 2):
        if body.endswith(b"<noscript>", 0, found.start()):
            continue
        markup, *rest = _HEADING_END.split(body[found.end() : found.end() + 1200], 1)
        yield markup, b"".join(rest)[:400].rpartition(b"<")[0], found.start()


def _explains(text: str) -> Said | None:
    """Whether the text under a heading such as "Lost?" says that the page is missing or the visitor suspect."""
    said = said_in(text) if _is_about_page_or_visitor(text) else None
    return said if said and said.is_telling and said.check in (Check.GONE, Check.CHALLENGE) else None


def _decoded(piece: bytes, page: Envelope) -> str:
    try:
        text = piece.decode()
    except UnicodeDecodeError:
        text = piece.decode(page.charset, "replace")
    return shown(_UNSHOWN.sub(" ", text) if "<" in text else text)


def _has_marks(body: bytes) -> bool:
    source = body.decode("latin-1").lower()
    return any(mark in source for mark in CHALLENGE_MARKS)


def _is_host(heading: str, page: Envelope) -> bool:
    return "." in heading and heading.lower().removeprefix("www.") == hostname_of(page.url).removeprefix(
        "www."
    )


class _Reading:
    def __init__(self, page: Envelope) -> None:
        self._page, self._markup = page, page.text
        self._outline: Outline = outline_of(self._markup)
        self._texts = [text for _, text in self._outline.blocks]
        self._size = sum(map(len, self._texts))
        self._is_unlisted = "noindex" in self._outline.metas.get("robots", "").lower()

    def stand_in(self) -> StandIn | None:
        return (
            self._by_marks()
            or self._by_wording()
            or self._by_leaving()
            or self._by_number()
            or self._by_shape()
        )

    def login_form(self) -> StandIn | None:
        """For the end of a redirect, where a form with nothing beside it needs no words to be a wall."""
        is_form = self._outline.has_password and self._size < _FEW_WORDS / 3 and not self._has_goods()
        is_form &= not any(map(str.isdigit, "".join(self._texts)))
        return (
            (Check.LOGIN_WALL, f"a redirect to a form to log in, {self._page.final_url}") if is_form else None
        )

    def _has_goods(self) -> bool:
        outline = self._outline
        return bool(
            outline.buy_buttons or _is_content_type(outline.jsonld) or any(map(_has_price, self._texts))
        )

    def _by_number(self) -> StandIn | None:
        """A heading may be any joke, beside a large 404 and a way home."""
        outline, body = self._outline, self._page.body
        heading = next(
            (position for markup, _, position in _headings(_H1, body, 0) if not _is_logo(markup)), 0
        )
        if not heading or "404" in self._page.url or not (self._is_unlisted or outline.leads_home):
            return None
        start = next((index for index, (level, _) in enumerate(outline.blocks) if level == "h1"), 0)
        near = [text for text in self._texts[start : start + 3] if text != "404"]
        if (
            not near
            or near[0] in outline.title
            or any(map(str.isdigit, "".join(near)))
            or self._size > _FEW_WORDS
        ):
            return None
        # After the heading, it may be a count with a label.
        is_shown = _shows_404(body, max(heading - 400, 0), heading)
        return (Check.GONE, "a page that shows 404") if is_shown and outline.buy_buttons != 1 else None

    def _by_shape(self) -> StandIn | None:
        """In any language, a wall is a few words with no way on, and a puzzle or a reference to quote."""
        outline, text = self._outline, " ".join(self._texts)
        if self._size > _FEW_WORDS or outline.links > _FEW_LINKS or outline.fields or self._has_goods():
            return None
        names = map(said_in, [outline.title, *outline.text_of("h1")])
        is_named = any(said and said.check == Check.CHALLENGE and said.other_words <= 3 for said in names)
        has_reference, has_puzzle = bool(_has_reference(text)), bool(_has_puzzle(self._markup))
        has_marks = _has_marks(self._page.body)
        evidence = is_named + has_reference + has_puzzle + has_marks + bool(_has_ip(text))
        is_wall = evidence + (self._is_unlisted and (has_puzzle or has_marks)) >= 2
        # A page about an address has both of these too.
        is_lookup = not (is_named or has_puzzle or has_marks or self._is_unlisted)
        return (Check.CHALLENGE, "a bot manager's challenge") if is_wall and not is_lookup else None

    def _by_marks(self) -> StandIn | None:
        source = self._markup[: 32 * _SMALL_PAGE].lower()
        body_tag = _BODY.search(self._page.body)
        stated = self._outline.metas.get("prerender-status-code")
        is_named = is_not_found(self._outline.canonical) and not re.search("(?i)404|found", self._page.url)
        if stated in ("404", "410") or is_named or (body_tag and _is_error_layout(body_tag[1] + b" ")):
            return Check.GONE, 'the site\'s "not found" page'
        is_bare = not self._size and len(source) < 2048 and "json" not in source
        marks = (*CHALLENGE_MARKS, *BARE_CHALLENGE_MARKS) if is_bare else CHALLENGE_MARKS
        if self._size < _PROSE_DESPITE_SIGNS and not self._own_headings() and any(m in source for m in marks):
            return Check.CHALLENGE, "a bot manager's challenge"
        return None

    def _by_leaving(self) -> StandIn | None:
        refresh = _refresh(self._outline.metas.get("refresh") or self._page.headers.get("refresh", ""))
        here = (self._page.final_url or self._page.url).partition("#")[0]
        if refresh and (target := shown(refresh[2]).partition("#")[0]):
            delay, stays = int(refresh[1] or 0), target in (here, here[len(origin_of(here)) :], "url=")
            if not stays and (delay <= 1 or (delay <= _SOON and self._size < _FEW_WORDS)):
                return Check.META_REFRESH, f"a page that only leads on to {target}"
        is_stub = not self._size and len(self._markup) < 1024 and "json" not in self._markup
        if is_stub and _leaves_by_script(self._markup):
            return Check.META_REFRESH, "a page that only leads on to another, by a script"
        return None

    def _by_wording(self) -> StandIn | None:
        for text, said in self._stock_headings():
            has_sign = self._has_second_sign(text, said)
            if not said.other_words:
                counts = said.is_telling or has_sign
            elif said.check == Check.LOGIN_WALL:
                counts = (
                    self._outline.has_password and said.other_words <= 3
                )  # "Log in to" and the site's name.
            else:
                # A real page's title has its heading, and a stand-in's is often just the site's name.
                is_apart = text not in self._outline.title or (has_sign and said.check == Check.CHALLENGE)
                is_spoken = is_apart and said.other_words <= _MOST_OTHER_WORDS and addresses_visitor(text)
                counts = said.is_telling and (is_spoken or (self._is_unlisted and said.other_words == 1))
            if counts and not self._is_about(text, said, has_sign):
                return said.check, f"a page that says {text[:100]!r}"
        return None

    def _own_headings(self) -> list[str]:
        """Return the h1s that name something."""
        headings = self._outline.text_of("h1")
        if headings[1:] and headings[0] == self._outline.title:
            del headings[0]  # The site's name.
        return [
            text
            for text in headings
            if not (is_filler(text) or _is_host(text, self._page))
            and ((s := said_in(text)) is None or s.other_words > _MOST_OTHER_WORDS)
        ]

    def _stock_headings(self) -> Iterator[tuple[str, Said]]:
        """Yield the texts that speak for the whole page and hold a stock phrase, the most telling first."""
        outline, own = self._outline, self._own_headings()
        parts = _TITLE_PARTS.split(outline.title)
        parts += parts[-1].split(": ", 1)[1:]  # What comes before a colon may be an article's subject.
        qualified = [said for said in map(said_in, outline.text_of("h1")) if said and said.other_words]
        headings = [] if own else outline.text_of("h1")
        headings += [
            each for text in headings if text not in outline.title for each in _SENTENCES.split(text)
        ]
        found = [(text, said_in(text)) for text in headings]
        for part in parts:
            # "404 Not Found - Poster" is one name, and "Peugeot - 404" names what its heading does.
            is_name = (
                any(part in heading and part != heading for heading in outline.text_of("h1")) and qualified
            )
            if (said := said_in(part)) and not is_name and (said.is_telling or not set(own) & set(parts)):
                found.append((part, said))
        if (
            len(own) == 1
            and self._size < _FEW_WORDS
            and (own[0] == outline.title or own[0] not in outline.title)
        ):
            for text in self._texts[self._texts.index(own[0]) + 1 :][:1]:
                sentence = _SENTENCES.split(text)[0]
                if (said := _explains(sentence)) and not said.other_words:
                    found.append((sentence, said))
        if not own and not qualified:
            is_leading = self._size < _FEW_WORDS or outline.main
            leading = outline.text_of("h2")[:1] + (self._texts[outline.main :][:3] if is_leading else [])
            for sentence in (each for text in leading for each in _SENTENCES.split(text)):
                if (said := said_in(sentence)) and self._speaks_for_page(sentence, said):
                    found.append((sentence, said))
        yield from sorted(
            ((text, said) for text, said in found if said), key=lambda each: not each[1].is_telling
        )

    def _speaks_for_page(self, sentence: str, said: Said) -> bool:
        """A page with no heading of its own may have a form to log in, or a cell that says "Not found"."""
        if said.other_words:
            return said.check == Check.GONE and bool(
                _is_about_page_or_visitor(sentence) or self._texts[0].startswith(sentence)
            )
        is_first = self._texts[0].startswith(sentence)
        if said.check == Check.LOGIN_WALL:
            return is_first and self._size < _FEW_WORDS / 3
        return is_first or (said.is_telling and len(words_of(sentence)) > 2 and "available" not in sentence)

    def _has_second_sign(self, heading: str, said: Said) -> bool:
        others = [text.replace(heading, "") for text in self._texts[:30]]
        others = [text for text in others if words_of(text)]
        if said.check == Check.LOGIN_WALL and self._outline.has_password:
            return True
        if words_of(heading) == ["404"] and not any(map(self._outline.title.count, self._own_headings())):
            return True
        if said.check == Check.META_REFRESH:
            return self._size < _FEW_WORDS and bool(_leaves_by_script(self._markup))
        if said.check == Check.CHALLENGE and self._size < _FEW_WORDS and (
            "refresh" in self._outline.metas or _has_check_or_reference(self._markup)
        ):  # fmt: skip
            return True
        is_alone = not others and (said.check != Check.GONE or said.is_telling)
        return (
            self._is_unlisted
            or is_alone
            or any(len(text) < 300 and hints_at(said.check, text) for text in others)
        )

    def _is_about(self, heading: str, said: Said, has_sign: bool) -> bool:
        """Whether this is a product, an article or a manual's page that has such a name."""
        if said.check == Check.LOGIN_WALL and is_login(self._page.url):
            return True
        outline, words = self._outline, words_of(heading)
        address = "".join(words_of(unquote(path_of(self._page.url))[-300:]))
        if "".join(words) in address and (not self._is_unlisted or self._outline.has_password):
            return True
        # Only what follows the heading counts, as a theme has paragraphs of its own around any page.
        start = next((index for index, (level, _) in enumerate(outline.blocks) if level == "h1"), 0)
        prose = sum(len(text) for text in self._texts[start : start + 12] if len(text) >= 60)
        is_sure = self._is_unlisted or (has_sign and said.check != Check.GONE)
        if prose > (_PROSE_DESPITE_SIGNS if is_sure else _PROSE):
            return True
        is_described = bool(_is_content_type(outline.jsonld)) and f'"{heading}"' in outline.jsonld
        is_content = (
            outline.has_marked_heading
            or outline.buy_buttons == 1
            or (outline.times in (1, 2) and prose > 0 and not has_sign)
            or not {"article:published_time", "product:price:amount", "og:price:amount"}.isdisjoint(
                outline.metas
            )
        )
        return is_described or (is_content and not self._is_unlisted)
