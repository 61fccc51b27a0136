"""The secrets that a job states: masked in all that is stored, and put back as a request leaves."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote_plus

from metered_fetch.policy.byte_search import holds
from metered_fetch.policy.scope import site_of
from metered_fetch.policy.secrets import MASK, SHORTEST_UNMISTAKABLE, is_secret_name
from metered_fetch.policy.urls import hostname_of

# These name a product or a season as often as a credential.
_AMBIGUOUS_NAMES = frozenset({"key", "pass", "session", "sid"})
_looks_random = re.compile(r"(?=.*\d).*[^\W_]{12}").match
_PARAMETER = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")


def is_secret_parameter(name: str, value: str) -> bool:
    if name.lower() in _AMBIGUOUS_NAMES:
        return len(value) >= SHORTEST_UNMISTAKABLE and any(map(str.isalpha, value))
    return bool(value) and is_secret_name(name)


def is_credential(name: str, value: str) -> bool:
    """Say whether a secret cannot be a page's data as well."""
    return bool(_looks_random(value)) or (is_secret_name(name) and name.lower() not in _AMBIGUOUS_NAMES)


def secret_parameters(url: str) -> Iterator[tuple[str, str]]:
    """Yield the names and values as the URL spells them."""
    for name, value in _PARAMETER.findall(url):
        if is_secret_parameter(unquote_plus(name), unquote_plus(value)):
            yield name, value


class UrlSecrets:
    """The secret parameters in the URLs that a job names. Any URL of the same site may repeat them."""

    def __init__(self, urls: Iterable[str] = ()) -> None:
        stated: dict[tuple[str, str], set[str]] = defaultdict(set)
        for url in urls:
            for name, value in secret_parameters(url):
                stated[_site(url), name].add(value)
        self._masks: dict[tuple[str, str, str], str] = {}
        """By site, name and value."""
        self._values: dict[tuple[str, str, str], str] = {}
        for (site, name), values in stated.items():
            # Where `key` differs from URL to URL, it names the page.
            if len(values) == 1 or name.lower() not in _AMBIGUOUS_NAMES:
                for value in values:
                    tag = hashlib.sha256(value.encode()).hexdigest()[:8] if len(values) > 1 else ""
                    self._masks[site, name, unquote_plus(value)] = MASK + tag
                    self._values[site, name, MASK + tag] = value

    def named(self) -> list[tuple[str, str, str]]:
        """Return each secret's name, value and mask."""
        return [(name, value, masked) for (_, name, value), masked in self._masks.items()]

    @property
    def has_any(self) -> bool:
        return bool(self._masks)

    def conceal(self, url: str) -> str:
        return _substituted(url, self._masks, {}) if self._masks else url

    def reveal(self, url: str, params: Mapping[str, str]) -> str:
        """`params` are the job's, which a site may have repeated in a link."""
        return _substituted(url, self._values, params) if MASK in url or "%2A%2A%2A" in url else url


class Echoes:
    """Masks the secrets that a site repeats in a reply, as APIs do in their link to the next page.

    What might also be data, such as a user's name, is masked only where it stands as in a URL.
    """

    def __init__(self, secrets: Iterable[tuple[str, str, bool]]) -> None:
        """Takes each secret, its mask, and whether it is masked wherever it stands."""
        replacements: dict[str, str] = {}
        for value, masked, anywhere in secrets:
            if len(value) < SHORTEST_UNMISTAKABLE:
                continue
            for before in [""] if anywhere else ["=", "%3D", "/"]:
                for spelling in _spellings(value):
                    replacements.setdefault(before + spelling, before + masked)
        longest_first = sorted(replacements.items(), key=lambda pair: -len(pair[0]))
        self._replacements = [(old.encode(), new.encode()) for old, new in longest_first]

    def __bool__(self) -> bool:
        return bool(self._replacements)

    def mask(self, data: bytes) -> bytes:
        for old, new in self._replacements:
            data = data.replace(old, new) if holds(data, old) else data
        return data

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode() if self else text


def _spellings(value: str) -> set[str]:
    escaped, quoted = json.dumps(value)[1:-1], quote(value, safe="")
    return {
        value,
        escaped,
        escaped.replace("/", "\\/"),
        quoted,
        quote(quoted),
        quote(value),
        quote_plus(value),
    }


def _site(url: str) -> str:
    return site_of(hostname := hostname_of(url)) or hostname


def _substituted(url: str, table: Mapping[tuple[str, str, str], str], params: Mapping[str, str]) -> str:
    def substitute(match: re.Match[str]) -> str:
        name, value = match[1], unquote_plus(match[2])
        if (
            (found := table.get((site, name, value))) is None
            and value == MASK
            and unquote_plus(name) in params
        ):
            found = quote(params[unquote_plus(name)], safe="")
        return match[0] if found is None else f"{name}={found}"

    if "?" not in url:
        return url
    site = _site(url)
    return _PARAMETER.sub(substitute, url)
