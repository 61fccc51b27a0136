"""The secrets that a job states: masked in all that is stored, and put back as a request leaves."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from metered_fetch.job.templates import conn_expressions
from metered_fetch.policy.byte_search import holds
from metered_fetch.policy.scope import site_of
from metered_fetch.policy.secrets import MASK, SHORTEST_UNMISTAKABLE, is_secret_name
from metered_fetch.policy.urls import hostname_of, origin_of

# These name a product or a season as often as a credential.
_AMBIGUOUS_NAMES = frozenset({"key", "pass", "session", "sid"})
_looks_random = re.compile(r"(?=.*\d).*[^\W_]{12}").match
_PARAMETER = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
# `/token/` and `/key/` lead to a coin's or a document's id as often as to a credential.
_IN_PATH = re.compile(
    r"(?i)(?<=[/;])((?:api|access|auth|app|private|secret)[-_]?(?:key|token)|secret|jsessionid)[/=]([^/?#;&]+)"
)
_TAGGED = re.compile(r"\*\*\*[0-9a-f]{16}")
# Each costs a search of every reply, and a list of signed links has one for each URL.
_MOST_ECHOES = 16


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


def tagged_mask(text: str) -> str:
    return MASK + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def without_conn(template: str) -> str:
    """Return a URL's template with a mask for each use of `conn`, which a new key does not change."""
    for expression in conn_expressions(template):
        template = template.replace(expression, tagged_mask("".join(expression.split())))
    return template


def lacks_a_secret(address: str) -> bool:
    return MASK in address and _TAGGED.search(address) is not None


class UrlSecrets:
    """The secret parameters in the URLs that a job names. Any URL of the same site may repeat them."""

    def __init__(self, urls: Iterable[str] = ()) -> None:
        self._tagged: dict[tuple[str, str], str] = {}
        """Values as a URL spells them, by origin and mask."""
        self.echoes: dict[str, tuple[str, bool]] = {}
        """The masks of the first few of those, and whether each is surely no data."""
        stated: dict[tuple[str, str], set[str]] = defaultdict(set)
        for url in urls:
            for _, value in secrets_in_path(url):
                self.add(url, value, tagged_mask(value))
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

    def add(self, url: str, value: str, masked: str, *, is_sure: bool = False) -> None:
        self._tagged.setdefault((_origin(url), masked), value)
        if is_sure or len(self.echoes) < _MOST_ECHOES:
            self.echoes.setdefault(unquote(value), (masked, is_sure))

    def learn(self, url: str) -> bool:
        """Take in the secrets of a URL from a list or an event, and say whether it has any beyond the job's own.

        Such URLs are data too, so a value must look random, and its mask tells it from every other.
        """
        found = [
            value
            for name, value in (*secrets_in_path(url), *(secret_parameters(url) if "?" in url else ()))
            if name.lower() not in _AMBIGUOUS_NAMES
            and _is_opaque(value)
            and (_site(url), name, unquote_plus(value)) not in self._masks
        ]
        for value in found:
            self.add(url, value, tagged_mask(value))
        return bool(found)

    def named(self) -> list[tuple[str, str, str]]:
        """Return each secret's name, value and mask."""
        return [(name, value, masked) for (_, name, value), masked in self._masks.items()]

    @property
    def has_any(self) -> bool:
        return bool(self._masks or self._tagged)

    def conceal(self, url: str) -> str:
        def masked(match: re.Match[str]) -> str:
            is_known = (_origin(url), tag := tagged_mask(match[2])) in self._tagged
            return match[0].removesuffix(match[2]) + tag if is_known else match[0]

        url = _substituted(url, self._masks, {}) if self._masks else url
        return _PARAMETER.sub(masked, _IN_PATH.sub(masked, url)) if self._tagged else url

    def reveal(self, url: str, params: Mapping[str, str]) -> str:
        """`params` are the job's, which a site may have repeated in a link."""
        if MASK not in url and "%2A%2A%2A" not in url:
            return url
        origin = _origin(url)
        url = _TAGGED.sub(lambda tag: self._tagged.get((origin, tag[0]), tag[0]), url)
        return _substituted(url, self._values, params)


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


def secrets_in_path(url: str) -> list[tuple[str, str]]:
    return [(name, value) for name, value in _IN_PATH.findall(url) if _is_opaque(value)]


def _is_opaque(value: str) -> bool:
    """Not a word, a number, a mask, or the address of a coin."""
    is_mixed = any(map(str.isalpha, value)) and any(map(str.isdigit, value))
    return len(value) >= 12 and is_mixed and MASK not in value and not value.startswith("0x")


def _origin(url: str) -> str:
    return origin_of(url).replace("://www.", "://")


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
