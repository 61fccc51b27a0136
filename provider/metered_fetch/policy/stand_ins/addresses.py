"""Redirects whose target's address shows that it is not the page."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from metered_fetch.policy.reasons import Check

_LANGUAGES = (
    "ar|at|au|be|bg|br|ca|ch|cn|cs|cz|da|de|dk|ee|el|en|es|et|eu|fa|fi|fr|gb|gr|he|hi|hk|hr|hu|id|ie|in|is|it|ja|jp|ko|kr"
    "|lt|lv|mx|nb|nl|no|nz|pl|pt|ro|ru|se|sg|sk|sl|sr|sv|th|tr|tw|ua|uk|us|vi|zh|int|intl|global|eng|deu|fra"
)
_LOCALE = rf"(?:/(?:{_LANGUAGES})(?:[-_][a-z]{{2,4}}){{0,2}}){{0,2}}"
_SUFFIX = r"(?:\.(?:html?|php|aspx?|jsp|do|cfm))?"
_is_home = re.compile(
    rf"{_LOCALE}(?:/(?:index|default|home|homepage|home/index|home/default|start|startseite|accueil|inicio))?{_SUFFIX}/?"
).fullmatch
_is_first_page = re.compile(r".*/(?:page|p|seite)/[01]/?").fullmatch
# Parameters that say how a visitor came, or what went wrong, and not which page is meant.
_is_incidental = re.compile(
    r"utm_.*|hl|_.*|.*(?:ref|from|source|redir|return|sess|sid|lang|locale|country"
    r"|err|found|404|msg|message|notice|reason|status|missing|gone|removed|deleted|expired|unavailable).*"
).fullmatch
_PLACES = {
    Check.GONE: rf"^{_LOCALE}(?:/pages)?/404{_SUFFIX}/?$|/errors?(?:[-_]?pages?)?[/_-]?404|/404[-_]?(?:error|page)"
    rf"{_SUFFIX}/?$|/(?:404[-_]?)?(?:(?:page|product|item)[-_]?)?not[-_]?found{_SUFFIX}/?$|/no-?route\b"
    r"|/(?:seite-nicht-gefunden|page-introuvable|pagina-no-encontrada|pagina-nao-encontrada|pagina-non-trovata)\b"
    r"|/sistema/(?:404|buscavazia)|controller=(?:404|pagenotfound)|route=error/|[?&](?:error|status|code)=404\b",
    Check.LOGIN_WALL: rf"/(?:(?:wp|user|customer|service)[-_]?)?(?:log|sign)[-_]?(?:in|on){_SUFFIX}(?:/?$|/?\?|;)"
    rf"|/(?:account|customer|users?|auth)/(?:login|signin)/|/(?:authwall|sessions?/new|oauth2?/authorize|sso|anmelden"
    r"|connexion)/?(?:$|\?)|^/password$|special:userlogin",
    Check.CHALLENGE: rf"/(?:(?:show|validate|splashui/)?captcha|blocked|access[-_]?denied|are-?you-?(?:a-)?human"
    rf"|bot[-_]?check|sorry/index|cdn-cgi/.*){_SUFFIX}/?(?:$|\?)|^/challenge/?(?:$|\?)",
    Check.ERROR_PAGE: rf"^{_LOCALE}(?:/home)?/(?:error(?:[-_]?page)?|errors?/\w+|50[0-4]|maintenance|oops|fehler|erreur)"
    rf"{_SUFFIX}/?(?:$|\?)|aspxerrorpath=",
}
_AT = {check: re.compile(pattern).search for check, pattern in _PLACES.items()}
_is_search = re.compile(
    r"/(?:(?:catalog|site)?search(?:[-_/]?(?:results?|show))?|suche|recherche|buscar?|busqueda|ricerca|cerca|zoeken"
    rf"|szukaj|sok|haku|arama|hledani|poisk|find){_SUFFIX}/?\?|^{_LOCALE}{_SUFFIX}/?(?:s|index\.php)?\?(?:.*&)?[skq]="
    r"|(?:route=product/|controller=)search"
).search
# A site may well answer for these with a search.
_is_list = re.compile(
    r"/(?:tags?|topics?|brands?|c|categor\w+|collections?|keywords?)/|[?&](?:q|query|keywords?)="
).search
_is_front = re.compile(
    rf"{_LOCALE}/(?:shop|store|products|catalog|blog|news|collections(?:/all)?)/?"
).fullmatch
_is_way_back = re.compile(
    r"continue|next|back|goto|dest(?:ination)?|(?:return|redirect|callback)_?(?:to|ur[il]|path)?"
).fullmatch


def redirected_away(asked: str, final: str) -> tuple[Check, str] | None:
    old, new = urlsplit(asked.lower()), urlsplit(final.lower())
    old_path, new_path = unquote(old.path)[:500], unquote(new.path)[:500]
    # A page that has moved keeps its name.
    if (name := _name(old_path)) and name == _name(new_path) and old.query == new.query:
        return None
    for check, is_at in _AT.items():
        if (is_at(new_path) or is_at(f"{new_path}?{unquote(new.query)[:500]}")) and not is_at(old_path):
            return check, f"a redirect to {final}"
    old_place, new_place = f"{old_path}?{old.query[:500]}", f"{new_path}?{new.query[:500]}"
    if _is_search(new_place) and not (_is_search(old_place) or _is_list(old_place) or _is_home(old_path)):
        return Check.GONE, f"a redirect to a search, {final}"
    # Whatever a gate is called, it keeps the address to send the visitor back to.
    if name and name != _name(new_path) and not is_login(asked) and any(
        _is_way_back(key[:100]) and value.partition("?")[0].endswith(old_path)
        for key, value in parse_qsl(new.query)
    ):  # fmt: skip
        return Check.LOGIN_WALL, f"a redirect to {final}"
    is_item = (
        name and old_path.strip("/").count("/") and not (_is_front(old_path) or _is_first_page(old_path))
    )
    if (
        is_item
        and _is_front(new_path)
        and not (_names_a_page(new.query) or _is_list(old_place) or _is_home(old_path))
    ):
        return Check.GONE, f"a redirect to the front of a section, {final}"
    # A section may have moved to the root of a host of its own.
    is_same_host = (old.hostname or "").removeprefix("www.") == (new.hostname or "").removeprefix("www.")
    is_section = not is_same_host and any(
        part in (new.hostname or "") for part in old_path.split("/") if part[2:]
    )
    was_home = (_is_home(old_path) and not _names_a_page(old.query)) or is_login(asked)
    if _is_home(new_path) and not _names_a_page(new.query) and not (was_home or is_section):
        is_first = (
            _is_first_page(old_path)
            and _is_home(old_path.rstrip("/").rsplit("/", 2)[0])
            and "/p/" not in old_path
        )
        return None if is_first else (Check.GONE, f"a redirect to the home page, {final}")
    return None


def is_login(url: str) -> bool:
    return bool(_AT[Check.LOGIN_WALL](urlsplit(url.lower()).path[:500]))


def is_not_found(url: str) -> bool:
    return bool(_AT[Check.GONE](re.sub(r"^(?:https?:)?//[^/]*", "", url[:500].lower())))


def _name(path: str) -> str:
    name = path.rstrip("/").rpartition("/")[2].partition(".")[0]
    return "" if name in ("index", "default") else name


def _names_a_page(query: str) -> bool:
    return any(
        not _is_incidental(key[:100])
        and not (key in ("page", "paged") and value in ("0", "1"))
        and value != "common/home"
        for key, value in parse_qsl(query)
    )
