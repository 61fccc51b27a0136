"""robots.txt, by RFC 9309."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from metered_fetch.policy.urls import origin_of, trim
from metered_fetch.sources.entry import locate
from metered_fetch.sources.unpacking import evident_encoding

MAX_ROBOTS_CHARACTERS = 2**20
MAX_CRAWL_DELAY = 86_400.0
_MOST_PIECES = 1000

_match_record = re.compile(
    r"(?:(?P<agent>user[-_ ]?agent)|(?P<allow>allow)|(?P<disallow>diss?all?ow)"
    r"|(?P<delay>crawl[-_ ]?delay)|(?P<sitemap>site-?maps?))(?:\s*:|\s)",
    re.I,
).match
_match_token = re.compile(r"[\w.-]+|\*(?!\S)").match
_match_seconds = re.compile(r"([0-9]+(?:[.,][0-9]*)?|\.[0-9]+) ?(?:s|secs?|seconds?)?", re.I).fullmatch
_SITEMAP_LINE = re.compile(r"^[ \t]*site-?map.*", re.I | re.M)
_UNDECODED = re.compile("[\udc80-\udcff]")

# Escaped or not, these mean the same. `*` and `$` are among them, as a rule can only name them escaped.
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~*$'")
_UNESCAPED = r"[^A-Za-z0-9._~*$'!&()+,/:;=?@%-]"
_RESPELLED = re.compile(rf"%[0-9A-Fa-f]{{2}}|{_UNESCAPED}")
# The escape of a space, or of what is not ASCII, changes only in case.
_CHANGED_BY_RESPELLING = rf"%2[1-9A-F]|%[3-7][0-9A-F]|{_UNESCAPED}"


class _Wildcard(NamedTuple):
    """A rule with `*` or `$`."""

    rank: tuple[int, bool]
    """Its length and whether it allows: the longest rule wins, and Allow wins a tie."""
    pieces: list[str]
    longest_piece: str
    is_anchored: bool
    names_query: bool

    def matches(self, target: str) -> bool:
        """Each piece is taken at its first place, which is never worse than a later one: no backtracking."""
        first, *others = self.pieces
        if not target.startswith(first):
            return False
        at = len(first)
        if not others:
            return at == len(target)
        for piece in others:
            at = target.find(piece, at)
            if at < 0:
                return False
            at += len(piece)
        return not self.is_anchored or target.endswith(others[-1])


@dataclass
class _Group:
    """All that the file says to one user agent."""

    rules: list[tuple[str, bool]] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)


class Robots:
    """What one host's robots.txt says to us."""

    def __init__(self, text: str, group: _Group, sitemaps: list[str]) -> None:
        self.text = text
        self.sitemaps = sitemaps
        self.crawl_delay: float | None = max(group.delays, default=None)
        self._prefixes: dict[str, bool] = {}
        self._wildcards: list[_Wildcard] = []
        for pattern, allow in set(group.rules):
            self._add(pattern, allow)
        self._wildcards.sort(reverse=True)
        self._prefix_lengths = sorted(set(map(len, self._prefixes)), reverse=True)

    @classmethod
    def parse(cls, body: bytes, url: str, token: str) -> Robots:
        """Read the file fetched from `url`, for the crawler whose product token is `token`."""
        encoding = evident_encoding(body) or "utf-8"
        text = body.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
        # Rules compare octets, so a byte that is not UTF-8 stands for its escape.
        text = _UNDECODED.sub(lambda stray: f"%{ord(stray[0]) & 0xFF:02X}", text)
        return cls.from_text(text, url, token)

    @classmethod
    def from_text(cls, text: str, url: str, token: str) -> Robots:
        """Read a file that is decoded already, such as the `text` of an earlier `Robots`."""
        text = _within_limit(re.sub(r"\r\n?", "\n", text.replace("\0", "")))
        records = list(_records(text))
        sitemaps = (locate(value, url) for kind, value in records if kind == "sitemap")
        return cls(text, _group_for(_product_token(token), records), [*dict.fromkeys(filter(None, sitemaps))])

    @classmethod
    def allow_all(cls) -> Robots:
        return cls("", _Group(), [])

    def allows(self, url: str) -> bool:
        """Whether this normalised URL may be fetched."""
        if not (self._prefixes or self._wildcards):
            return True
        target = _canonical(url[len(origin_of(url)) :] or "/")
        folded = _fold_query(target)
        best = (0, True)
        for length in self._prefix_lengths:
            if length <= len(folded) and (allow := self._prefixes.get(folded[:length])) is not None:
                best = (length, allow)
                break
        for rule in self._wildcards:
            subject = folded if rule.names_query else target
            if rule.longest_piece in subject and rule.matches(subject):
                best = max(best, rule.rank)
                break
        return best[1] or target == "/robots.txt"

    @cached_property
    def may_disallow(self) -> str:
        """A pattern, for RE2, that is found in every URL that `allows` turns down, and in few others."""
        rules: set[tuple[str, ...]] = {(prefix,) for prefix, allow in self._prefixes.items() if not allow}
        rules |= {tuple(filter(None, rule.pieces)) for rule in self._wildcards if not rule.rank[1]}
        if sum(map(len, rules)) > _MOST_PIECES:
            return ""
        # A piece's start is enough to tell.
        patterns = (".*".join(re.escape(piece[:40]) for piece in rule) for rule in sorted(rules))
        return "(?i)" + "|".join([_CHANGED_BY_RESPELLING, *patterns])

    def _add(self, pattern: str, allow: bool) -> None:
        is_anchored = pattern.endswith("$")
        pieces = _fold_query(pattern.removesuffix("$")).split("*")
        pieces = [_canonical(piece) for piece in pieces]
        if len(pieces) == 1 and not is_anchored:
            self._prefixes[pieces[0]] = allow or self._prefixes.get(pieces[0], False)
        else:
            rank = (len("*".join(pieces)) + is_anchored, allow)
            pieces = [pieces[0], *filter(None, pieces[1:-1]), *pieces[1:][-1:]]
            self._wildcards.append(_Wildcard(rank, pieces, max(pieces, key=len), is_anchored, "?" in pattern))


def _within_limit(text: str) -> str:
    """Whole lines up to the limit, and the Sitemap lines beyond it: losing one would shorten the list."""
    if len(text) <= MAX_ROBOTS_CHARACTERS:
        return text
    cut = text.rfind("\n", 0, MAX_ROBOTS_CHARACTERS) + 1
    return text[:cut] + "\n".join(_SITEMAP_LINE.findall(text, cut))


def _records(text: str) -> Iterator[tuple[str | None, str]]:
    for line in text.split("\n"):
        line = trim(line.partition("#")[0])
        if record := _match_record(line):
            yield record.lastgroup, trim(line[record.end() :])


def _product_token(agent: str) -> str:
    token = _match_token(agent.lower())
    return token[0] if token else ""


def _group_for(token: str, records: list[tuple[str | None, str]]) -> _Group:
    """The groups that name the token, merged; failing any, those for `*`."""
    groups: dict[str, _Group] = {}
    # Only a rule ends a run of User-agent lines. Crawl-delay is no rule, but is for those just above it.
    ruled: set[str] = set()
    delayed: set[str] = set()
    previous = None
    for kind, value in records:
        if kind == "agent":
            if previous in ("allow", "disallow"):
                ruled.clear()
            if previous != "agent":
                delayed.clear()
            if (agent := _product_token(value)) in (token, "*"):
                groups.setdefault(agent, _Group())
                ruled.add(agent)
                delayed.add(agent)
            previous = kind
        elif kind == "delay":
            for agent in delayed:
                groups[agent].delays += _seconds(value)
            previous = kind if previous == "agent" else previous
        elif kind != "sitemap":
            for agent in ruled if value else ():
                groups[agent].rules.append((value, kind == "allow"))
            previous = kind
    return groups.get(token) or groups.get("*") or _Group()


def _seconds(value: str) -> list[float]:
    """The delay, or nothing if it makes no sense."""
    match = _match_seconds(value)
    seconds = float(match[1].replace(",", ".")) if match else 0.0
    return [seconds] if 0 < seconds <= MAX_CRAWL_DELAY else []


def _canonical(text: str) -> str:
    """One spelling for a path or rule, as section 2.2.2 asks."""
    return _RESPELLED.sub(_respell, text)


def _respell(match: re.Match[str]) -> str:
    if match[0][0] != "%":
        return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="replace"))
    character = chr(int(match[0][1:], 16))
    return character if character in _UNRESERVED else match[0].upper()


def _fold_query(text: str) -> str:
    """In a query, `https://` and `https%3A%2F%2F` are the same."""
    if "%" not in text:
        return text
    path, mark, query = text.partition("?")
    return path + mark + re.sub("%2[Ff]", "/", re.sub("%3[Aa]", ":", query))
