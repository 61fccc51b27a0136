"""A response's headers, and the part of them that is stored."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, Mapping
from functools import lru_cache

from metered_fetch.policy.secrets import is_secret_name

# These cannot be lists, so of several the last holds.
_SINGLE = frozenset({"content-encoding", "content-length", "content-type", "date", "location", "retry-after"})
# About the connection, or orders to a browser that run to kilobytes on every page.
_NOT_STORED = frozenset({
    "connection", "keep-alive", "transfer-encoding", "content-security-policy",
    "content-security-policy-report-only", "permissions-policy", "report-to", "reporting-endpoints",
})  # fmt: skip


class Headers(Mapping[str, str]):
    """Names may be in any case. Repeats are joined by a comma, and those of Set-Cookie by a line break."""

    __slots__ = ("_values",)

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        values: dict[str, str] = {}
        for name, value in pairs:
            name = name.lower()
            if name in values and name not in _SINGLE and values[name] != value:
                value = values[name] + ("\n" if name.endswith("set-cookie") else ", ") + value
            values[name] = value
        self._values = values

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({', '.join(self._values)})"

    def get(self, name: str, default: str | None = None) -> str | None:  # type: ignore[override]
        return self._values.get(name.lower(), default)

    def items(self) -> ItemsView[str, str]:
        return self._values.items()


class StoredHeaders(Mapping[str, str]):
    """Split only when read, which most jobs never do."""

    __slots__ = ("_text",)

    def __init__(self, text: str | None) -> None:
        self._text = text or ""

    def _split(self) -> dict[str, str]:
        lines = (line.partition(": ") for line in self._text.split("\r\n"))
        return {name.lower(): value for name, _, value in lines if name}

    def __getitem__(self, name: str) -> str:
        return self._split()[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._split())

    def __len__(self) -> int:
        return len(self._split())


def to_stored(headers: Mapping[str, str]) -> str | None:
    """Return a line for each header, without cookies and other secrets."""
    return "\r\n".join([f"{name}: {value}" for name, value in headers.items() if is_stored(name)]) or None


@lru_cache(maxsize=1024)
def is_stored(name: str) -> bool:
    return name.lower() not in _NOT_STORED and not is_secret_name(name)
