"""The settings under `discover.steps` and `discover.crawl`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    WithJsonSchema,
    model_validator,
)

from metered_fetch.job.fields import FieldSpec, Items, Selector
from metered_fetch.job.source import KeyPath
from metered_fetch.job.templates import carries_date
from metered_fetch.job.values import OneOrMany, Pattern, Section
from metered_fetch.job.web import HeaderName, SiteUrl, UrlTemplate, checked_url, distinct_headers

MOST_COMBINATIONS = 10_000_000
# A row's own `url` and `lastmod` say where it leads and when that changed. They are never columns.
LINK_NAMES = ("url", "lastmod")

Number = Annotated[
    Decimal, Field(allow_inf_nan=False), WithJsonSchema({"type": ["number", "string"], "$comment": "number"})
]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]


class Values(Section):
    """The values of one name: a list, or a block."""

    model_config = ConfigDict(populate_by_name=True)

    values: OneOrMany[Any] = []
    """The values themselves."""
    start: Number | None = Field(default=None, alias="from")
    """The first of a range of numbers."""
    to: Number | None = None
    """Its end, which is included."""
    step: Number = Decimal(1)
    """The distance between two of them."""
    keep: bool = True
    """Make it a column of the records."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        return value if value is None or isinstance(value, dict | Values) else {"values": value}

    @model_validator(mode="after")
    def _has_values(self) -> Values:
        ends = (self.start is not None) + (self.to is not None)
        if ends != (0 if self.values else 2):
            raise ValueError("give a list of values, or both `from` and `to`")
        if self.start is not None and self.to is not None:
            if not self.step or (self.to - self.start) / self.step < 0:
                raise ValueError(f"steps of {self.step} never lead from {self.start} to {self.to}")
            if (self.to - self.start) / self.step >= MOST_COMBINATIONS:
                raise ValueError(f"this gives over {MOST_COMBINATIONS:,} values; take larger steps")
        return self

    @property
    def count(self) -> int:
        if self.start is None or self.to is None:
            return len(self.values)
        return int((self.to - self.start) / self.step) + 1

    @property
    def type(self) -> str:
        """The type of its column."""
        if self.start is not None:
            return "decimal" if self.start % 1 or self.step % 1 else "integer"
        kinds = {type(value) for value in self.values if value is not None}
        if kinds & {dict, list}:
            return "json"
        if kinds and kinds <= {int, float, Decimal}:
            return "integer" if kinds == {int} else "decimal"
        return "boolean" if kinds == {bool} else "text"

    def each(self) -> Iterator[object]:
        kind = self.type
        if self.start is not None:
            numbers = (self.start + index * self.step for index in range(self.count))
            return map(int, numbers) if kind == "integer" else numbers
        # Of the postcodes [02134, 10001], YAML takes the second for a number.
        return (value if value is None else _as_type(value, kind) for value in self.values)


def _as_type(value: object, kind: str) -> object:
    if kind == "text":
        return str(value).lower() if isinstance(value, bool) else str(value)
    return Decimal(str(value)) if kind == "decimal" else value


class StepField(FieldSpec):
    """One value of a step's rows. It takes every key of a [field](#fieldsname)."""

    keep: bool = True
    """Make it a column of the records."""


class Paginate(Section):
    """How a step's reply leads to its next page."""

    next: Selector | None = None
    """Selects the next page's URL. `{header: Link}` takes its `rel="next"`."""
    cursor: Selector | None = None
    """Selects the next `cursor`, which is null at first. The list ends when there is none."""
    first_page: int | None = None
    """`page` counts from this. Alone, it goes on until a reply has no items or repeats the one before."""
    total: Selector | None = None
    """Selects the total count that the site gives. Fewer items fail the check `total`."""
    max_pages: PositiveInt = 100
    """Read at most this many pages. Reaching the default fails the list; a limit that you set only adds a note."""

    @model_validator(mode="after")
    def _leads_on(self) -> Paginate:
        if self.next and self.cursor:
            raise ValueError("next and cursor exclude each other; keep one")
        if not (self.next or self.cursor or self.total) and self.first_page is None:
            raise ValueError("give one of next, cursor or first_page")
        if not all(each.selects for each in (self.next, self.cursor, self.total) if each):
            raise ValueError("next, cursor and total each need a selector, such as {json: meta.next}")
        return self


class Step(Section):
    """A request, made once for each row of the step before. [Steps](steps.md) explains them."""

    model_config = ConfigDict(populate_by_name=True)

    url: Annotated[str, AfterValidator(checked_url)] | None = None
    """A template. Inserted values are percent-encoded, except one at the start, which is taken as a link."""
    sitemaps: OneOrMany[UrlTemplate] = []
    """In place of `url`: a row, with `url` and `lastmod`, for each entry of these sitemaps or feeds."""
    site: OneOrMany[SiteUrl] = []
    """The same for the sitemaps that a site's robots.txt names."""
    method: Method | None = None
    """Default: POST with a body, else GET. Any request may be sent again, so steps are for reading."""
    params: dict[str, Any] = {}
    """Query parameters. A list repeats its name, and a null is left out."""
    headers: Annotated[dict[HeaderName, str], AfterValidator(distinct_headers)] = {}
    """Request headers. They override those of `fetch`."""
    # Pydantic's models have a method called `json`.
    json_body: Any = Field(default=None, alias="json")
    """A JSON body. A value that is one whole expression keeps its type, and is left out if null."""
    form: dict[str, Any] = {}
    """A form's body, written as `params` are."""
    body: str | None = None
    """Any other body. Give its `Content-Type` under `headers`."""
    for_each: dict[str, Values] = {}
    """One request for each combination of these values. `file: cities.csv` gives a row for each line."""
    paginate: Paginate | None = None
    """Go on to the reply's further pages."""
    items: Items | None = None
    """Makes one row per match instead of one per reply."""
    fields: dict[str, StepField] = {}
    """What each row holds, beside the values of earlier steps."""
    secret: bool = False
    """Never store or log the reply or its fields. Each task makes the request itself, and again after a 401."""

    @model_validator(mode="after")
    def _is_one_request(self) -> Step:
        if bool(self.url) == self.reads_sitemaps:
            raise ValueError("give either url, or sitemaps or site")
        if self.reads_sitemaps and (others := self.model_fields_set - {"sitemaps", "site"}):
            raise ValueError(f"a step that reads sitemaps takes no {min(others)}; add a step after it")
        if (self.json_body is not None) + bool(self.form) + (self.body is not None) > 1:
            raise ValueError("json, form and body exclude each other; keep one")
        if self.secret and (self.items or self.paginate):
            raise ValueError("a secret step gives one row, so it takes neither items nor paginate")
        if "file" in self.for_each and not (self.for_each["file"].count == 1 and self.file):
            raise ValueError("for_each.file is the path of one file; give other values another name")
        if any(re.search(r"[^\t\x20-\x7e]", value) for value in self.headers.values()):
            raise ValueError(
                "a header's value is one line of ASCII; remove line breaks and encode other letters"
            )
        return self

    @property
    def reads_sitemaps(self) -> bool:
        return bool(self.sitemaps or self.site)

    @property
    def opens_session(self) -> bool:
        """It is there for a token or cookies, which each task has to get for itself."""
        return self.secret or not (self.reads_sitemaps or self.items or self.fields or self.paginate)

    @property
    def has_body(self) -> bool:
        return self.json_body is not None or bool(self.form) or self.body is not None

    @property
    def verb(self) -> str:
        return self.method or ("POST" if self.has_body else "GET")

    @property
    def file(self) -> str | None:
        named = self.for_each["file"].values if "file" in self.for_each else []
        return named[0] if named and isinstance(named[0], str) else None

    @property
    def listed(self) -> dict[str, Values]:
        """`for_each` without its file."""
        return {name: values for name, values in self.for_each.items() if name != "file"}

    @property
    def carries_date(self) -> bool:
        return any(carries_date(text) for _, text in self.templates())

    def templates(self) -> Iterator[tuple[KeyPath, str]]:
        """Yield every text of the request, with its key path."""
        parts = {
            "url": self.url, "sitemaps": self.sitemaps, "params": self.params, "headers": self.headers,
            "json": self.json_body, "form": self.form, "body": self.body,
        }  # fmt: skip
        return _texts(parts, ())


def _texts(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(member, (*path, key))


class Crawl(Section):
    """Follow links on the job's sites. `extract.include` says which pages give records."""

    start: Annotated[OneOrMany[UrlTemplate], Field(min_length=1)]
    """The first pages. May be templates."""
    follow: OneOrMany[Pattern] = []
    """Follow only links that match one of these regular expressions. Default: all."""
    max_depth: NonNegativeInt | None = None
    """Go at most this many links away from the start."""
    max_pages: PositiveInt = 1000
    """Fetch at most this many pages. Reaching the default fails discovery; a limit that you set only adds a note."""
