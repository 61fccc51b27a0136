"""Unicode's locale data (CLDR), as Babel ships it. Nothing is loaded until a value needs it."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from metered_fetch.parsing.words import script_of

Locales = tuple[str, ...]


def table(name: Any) -> Any:
    """One of the tables that belong to no language."""
    from babel.core import get_global

    return get_global(name)


def data_of(locale: str) -> dict[str, Any]:
    """What a locale adds to its parent. Babel's own loader would keep a megabyte for each."""
    from babel.localedata import resolve_locale_filename

    with open(resolve_locale_filename(locale), "rb") as file:
        return pickle.load(file)  # type: ignore[no-any-return]


def leaves(data: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str]]:
    """Each text or pattern in nested data, with the keys that lead to it."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from leaves(value, (*path, key))
    elif isinstance(text := getattr(data, "pattern", data), str):
        yield path, text


@cache
def family(language: str) -> Locales:
    """A language's locales: Mexico's and Austria's words turn up on any Spanish or German site.

    Raises ValueError for a language that CLDR does not have.
    """
    from babel import Locale, UnknownLocaleError

    try:
        name = Locale.parse(language.replace("-", "_")).language
    except UnknownLocaleError:
        raise ValueError(f"unknown language {language!r}") from None
    return _family(name)


@cache
def _family(name: str) -> Locales:
    if name == "en":
        return ("en", "en_GB", "en_AU", "en_CA", "en_IN")
    names = ("no", "nb", "nn") if name in ("no", "nb", "nn") else (name,)
    return tuple(sorted(each for name in names for each in _by_language().get(name, ())))


@cache
def _by_language() -> dict[str, list[str]]:
    from babel.localedata import locale_identifiers

    found: dict[str, list[str]] = {}
    for locale in locale_identifiers():
        found.setdefault(locale.partition("_")[0], []).append(locale)
    return found


def locales_for(language: str | None, text: Iterable[str], most: int | None = None) -> Locales:
    """English, and the stated language or else the official languages that are written as these words are."""
    if language:
        return tuple(dict.fromkeys(_family("en") + family(language)))
    return _written_in(frozenset(script_of(word) for word in text if word[0].isalpha()), most)


@cache
def _written_in(scripts: frozenset[str], most: int | None) -> Locales:
    names = [name for script in sorted(scripts) for name in _official().get(script, [])[:most]]
    return tuple(dict.fromkeys(each for name in ("en", *names) for each in _family(name)))


@cache
def _official() -> dict[str, list[str]]:
    """Languages by script, the most widespread first."""
    from babel.localedata import exists

    spread: Counter[str] = Counter()
    for territory, languages in table("territory_languages").items():
        for name, facts in languages.items():
            status = facts["official_status"]
            if status and (status != "official_regional" or territory in ("IN", "ES")) and exists(name):
                spread[name] += facts["population_percent"]
    by_script: dict[str, list[str]] = {}
    for name, _ in spread.most_common():
        code = name.partition("_")[2] or table("likely_subtags").get(name, "_").split("_")[1]
        by_script.setdefault(_script_name(code), []).append(name.partition("_")[0])
    return by_script


@cache
def _script_name(code: str) -> str:
    """From CLDR's code for a script to what `script_of` gives."""
    named = {
        "Hans": "CJK",
        "Hant": "CJK",
        "Jpan": "CJK",
        "Kore": "HANGUL",
        "Orya": "ORIYA",
        "Beng": "BENGALI",
    }
    return named.get(code) or _english_scripts().get(code, "").upper()


@cache
def _english_scripts() -> dict[str, str]:
    return data_of("en")["scripts"]  # type: ignore[no-any-return]
