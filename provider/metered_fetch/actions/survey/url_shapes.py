"""A site's URLs by their shape: which to look at next, and the patterns that tell one kind from the rest."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

LISTINGS = r"/(tags?|category|categories|authors?|archives?|search)(/|\.html|$)|/(page/|index)\d+"
_PROMISING = re.compile(r"produ[ck]|produit|prodott|item|artik|articl|post|/p/|/dp/", re.I)
_LEAF_PATTERNS = (
    r"/\d{4}/\d\d/.*[a-z]", r"[-_/]p-?\d+(\.\w+)?/?$", r"/\d+-[^/]*\.html$", r"\d\.html$", r"[-_]\d+/?$",
    r"/\d+/?$", r"\.html$",
)  # fmt: skip
_MOST_PATTERNS = 4
_HOST, _SEGMENT = "^https?://[^/]+", "/[^/?]+"


class _Shape(NamedTuple):
    source: str
    """The sitemap that lists it, less its number."""
    folder: str
    depth: int
    leaf: str
    query: tuple[str, ...]


class UrlShapes:
    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        """Each URL, and the sitemap that lists it."""
        self._groups: dict[_Shape, list[str]] = defaultdict(list)
        self._shapes: dict[str, _Shape] = {}
        self._tried: set[str] = set()

    def add(self, url: str, source: str = "") -> None:
        if url not in self.sources:
            self.sources[url] = source
            self._shapes[url] = shape = _shape(url, source)
            self._groups[shape].append(url)

    def mark_tried(self, url: str) -> None:
        self._tried.add(url)

    def next_to_try(self) -> str | None:
        """Return a URL from a large group that is unlike those tried. Two of one shape are enough."""
        tried = Counter(self._shapes[url] for url in self._tried if url in self._shapes)
        known = [set(values) for values in zip(*tried, strict=True)] or [set()] * len(_Shape._fields)

        def worth(shape: _Shape) -> float:
            novelty = sum(value not in values for value, values in zip(shape, known, strict=True))
            names = f"{shape.source.rpartition('/')[2]} {self._groups[shape][0].split('/', 3)[3]}"
            promise = 2.0 if _PROMISING.search(names) else 1
            # A query that holds no id sorts or filters a list.
            promise /= 5 if shape.query and not re.search(r"id\b|sku|\bp\b", " ".join(shape.query)) else 1
            return float(len(self._groups[shape]) ** 0.5 * promise * (0.5 + novelty) / 10 ** tried[shape])

        shapes = [shape for shape, urls in self._groups.items() if tried[shape] < min(len(urls), 2)]
        if not shapes:
            return None
        untried = [url for url in self._groups[max(shapes, key=worth)] if url not in self._tried]
        return untried[len(untried) // 2]

    def size_of(self, samples: Collection[str]) -> int:
        """How many URLs are shaped like these."""
        return len(self._like(samples))

    def patterns(self, wanted: Collection[str], unwanted: Collection[str]) -> list[str]:
        """Return a few regular expressions that match the wanted samples and no other, or else none."""
        good, bad = self._like(wanted), self._like(unwanted) - self._like(wanted)
        gains = {}
        for pattern in dict.fromkeys(pattern for url in wanted for pattern in _patterns_of(url)):
            matches = re.compile(pattern).search
            if not any(map(matches, unwanted)):
                gains[pattern] = set(filter(matches, good)), sum(1 for url in bad if matches(url))
        chosen: list[str] = []
        # A few strays, such as a product's page of reviews, are not worth a pattern.
        strays = len(good) // 10
        while len(good) > strays and good.intersection(wanted) and gains and len(chosen) < _MOST_PATTERNS:
            chosen.append(best := max(gains, key=lambda each: len(gains[each][0] & good) - gains[each][1]))
            good -= gains.pop(best)[0]
        return [] if len(good) > strays and good.intersection(wanted) else chosen

    def _like(self, samples: Collection[str]) -> set[str]:
        shapes = {self._shapes.get(url) for url in samples}
        return {*samples, *(url for shape, urls in self._groups.items() if shape in shapes for url in urls)}


def _shape(url: str, source: str) -> _Shape:
    parts = urlsplit(url)
    *folders, leaf = parts.path.strip("/").split("/")
    # A language's folder says nothing of the kind of page.
    named = [folder for folder in folders if not re.fullmatch(r"[a-z]{2}([-_][A-Za-z]{2})?", folder)]
    return _Shape(
        re.sub(r"\d+|\?.*", "", source),
        re.sub(r"\d+", "0", named[0]) if named else "",
        len(folders) + bool(leaf),
        next((pattern for pattern in _LEAF_PATTERNS if re.search(pattern, parts.path)), ""),
        tuple(sorted({name for name, _ in parse_qsl(parts.query)})),
    )


def _patterns_of(url: str) -> Iterator[str]:
    """Yield patterns that match a URL, the plainest first."""
    parts = urlsplit(url)
    segments = parts.path.strip("/").split("/")
    folders = {
        place: escaped(name) for place, name in enumerate(segments[:-1]) if name and not name.isdigit()
    }
    yield from (
        f"/{name}/" for name in sorted(folders.values(), key=lambda name: not _PROMISING.search(f"/{name}/"))
    )
    yield from (
        f"[?&]{escaped(name)}=" for name, _ in parse_qsl(parts.query) if re.fullmatch(r"\w+", name, re.ASCII)
    )
    yield from (f"/{name}/.+" for name in folders.values())
    yield from (f"/{name}{_SEGMENT * (len(segments) - place - 1)}/?$" for place, name in folders.items())
    yield from (pattern for pattern in _LEAF_PATTERNS if re.search(pattern, url))
    if prefix := re.match(r"[a-z]+[-_]", segments[-1]):
        yield from [f"/{prefix[0]}"] * bool(_PROMISING.search(prefix[0]))
    if segments[-1] and not parts.query:
        yield f"{_HOST}{_SEGMENT * len(segments)}/?$"


def within(folder: str, pattern: str) -> str:
    """Keep a pattern to the URLs in a folder."""
    if not folder or pattern.startswith(escaped(folder)):
        return pattern
    start = _HOST + escaped(folder)
    if pattern.startswith(_HOST):
        return start[:-1] + pattern.removeprefix(_HOST + _SEGMENT * (folder.count("/") - 1))
    # A pattern that names one of the folder's own segments says no more than the folder does.
    if not pattern or (pattern[0] == "/" and f"/{pattern.split('/')[1]}/" in escaped(folder)):
        return start
    if pattern[0] == "^":
        return start + pattern[1:]
    return f"{start[:-1]}(/.*)?{pattern}" if pattern[0] == "/" else f"{start}.*{pattern}"


def escaped(text: str) -> str:
    return re.escape(text).replace("\\-", "-")
