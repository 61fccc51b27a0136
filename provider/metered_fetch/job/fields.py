"""The settings under `fields` and `items`."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from metered_fetch.job.values import OneOrMany, Pattern, Section, Zone

ENGINES = ("css", "xpath", "json", "jsonld", "schema", "header")
SCHEMA_ENGINES = ("jsonld", "schema")
DECIMAL_DIGITS = 38
JSON_COLUMN = {b"metered_fetch.type": b"json"}
"""The Arrow metadata of a string column that holds JSON."""

_STEP = r"[^\s.\[\]]+(\[-?\d+\])?"
_SETTING_TYPES = {
    "decimal_separator": ("integer", "decimal"),
    "scale": ("decimal",),
    "date_order": ("date", "datetime"),
    "date_format": ("date", "datetime"),
    "language": ("date", "datetime", "integer", "decimal"),
    "timezone": ("date", "datetime"),
    "true_values": ("boolean",),
    "false_values": ("boolean",),
}


def _checked_css(css: str) -> str:
    if re.search(r"::(text|attr)\b", css):
        raise ValueError("leave out ::text and ::attr(): text is the default, and `attr` names an attribute")
    if re.search(r"[=(]\s*[\u2018\u201c\u201e]", css):
        raise ValueError('CSS takes straight quotes ("), and these are curly')
    return css


def _checked_jsonld(path: str) -> str:
    if not re.fullmatch(rf"{_STEP}(\.{_STEP})*", path):
        raise ValueError(f"{path!r} is not a schema.org path; write it like Product.offers.price")
    return path


def _checked_header(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError(f"{name!r} is not a header's name; write it like X-Total-Count")
    return name


class Query(Section):
    """One expression in one of the languages."""

    model_config = ConfigDict(populate_by_name=True)

    css: Annotated[str, AfterValidator(_checked_css)] | None = None
    """A CSS selector."""
    xpath: str | None = None
    """An XPath 1.0 expression."""
    # Pydantic's models have methods called `json` and `schema`.
    jmespath: str | None = Field(default=None, alias="json")
    """A JMESPath expression, for a JSON reply."""
    jsonld: Annotated[str, AfterValidator(_checked_jsonld)] | None = None
    """A JSON-LD type and the properties below it, such as `Product.offers.price`."""
    schema_path: Annotated[str, AfterValidator(_checked_jsonld)] | None = Field(default=None, alias="schema")
    """As `jsonld`, over JSON-LD and microdata alike."""
    header: Annotated[str, AfterValidator(_checked_header)] | None = None
    """The name of a response header. For a URL, `Link` gives its `rel="next"`."""
    within: Selector | None = None
    """Look in the text that this selects, as in a document of its own: JSON, a JavaScript literal or HTML."""

    @model_validator(mode="after")
    def _has_one_language(self) -> Query:
        if len(stated := self._stated()) > 1:
            raise ValueError(f"{' and '.join(stated)} exclude each other; keep one, or use `fallback`")
        if self.within and not self.within.selects:
            raise ValueError(f"within needs one of {', '.join(ENGINES)}, attr or regex")
        if self.within and self.within.value is not None:
            raise ValueError("within looks in the page, so it takes no `value`")
        if self.within and self.header:
            raise ValueError("a header is not within anything; did you mean within: {header: ...}?")
        return self

    def _stated(self) -> dict[str, str]:
        expressions = (self.css, self.xpath, self.jmespath, self.jsonld, self.schema_path, self.header)
        return {engine: text for engine, text in zip(ENGINES, expressions, strict=True) if text is not None}

    @property
    def engine(self) -> str | None:
        return next(iter(self._stated()), None)

    @property
    def expression(self) -> str:
        return next(iter(self._stated().values()), "")


class Items(Query):
    """Selects the items of a page that has several records."""

    @model_validator(mode="after")
    def _selects(self) -> Items:
        if self.engine in (None, "header"):
            raise ValueError("give one of css, xpath, json, jsonld or schema")
        return self


class Selector(Query):
    """One place to look for a field's value."""

    value: str | None = None
    """In place of a selector: a constant, or a template that sees `url` and the fields above as `record`."""
    attr: str | None = None
    """Read this attribute of the element instead of its text."""
    regex: Pattern | None = None
    """Keep the first group of this regular expression, or its whole match. Alone, it searches the body."""
    page: bool = False
    """With `items`, look in the whole page instead of the item."""

    @model_validator(mode="after")
    def _attr_has_an_element(self) -> Selector:
        if self.value is not None and (self.engine or self.attr or self.within or self.page):
            raise ValueError(
                "value stands in place of a selector; for a default, write fallback: {value: ...}"
            )
        if self.attr and self.engine not in (None, "css", "xpath"):
            raise ValueError(f"attr reads an HTML attribute, so it does not go with {self.engine}")
        if self.within and not (self.engine or self.regex):
            raise ValueError('say what to read within it: css, xpath, regex, or json ("@" is all of it)')
        return self

    @property
    def selects(self) -> bool:
        return bool(self.engine or self.attr or self.regex) or self.value is not None

    def as_field(self, **settings: Any) -> FieldSpec:
        return FieldSpec(**{name: getattr(self, name) for name in Selector.model_fields}, **settings)


class FieldSpec(Selector):
    """One column."""

    fallback: OneOrMany[Selector] = []
    """Other places to look, in order, until one gives a value."""
    type: Literal[
        "text", "integer", "decimal", "boolean", "date", "datetime", "url", "json", "html", "markdown"
    ] = "text"
    """The column's type."""
    all: bool = False
    """Keep every match, as a list, instead of the first."""
    required: bool = False
    """A page without this value fails."""
    where: str | None = None
    """Leave a record out unless this expression holds. It sees `value`, `url` and the fields above as `record`."""
    decimal_separator: Literal[".", ","] | None = None
    """The site's decimal mark. It disambiguates `1.234` and `1,299`."""
    scale: Annotated[int, Field(ge=0, le=DECIMAL_DIGITS)] = 9
    """The decimal places of the column. A value with more is refused, never rounded."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year. It disambiguates `01/02/2026`."""
    date_format: str | None = None
    """A `strptime` format, with names in `language`, or `unix` or `unix_ms` for a timestamp."""
    language: str | None = None
    """The site's language, such as `de`. It disambiguates words such as `mil`."""
    timezone: Zone | None = None
    """The time zone for times that have none."""
    true_values: OneOrMany[str] = []
    """Texts that mean true. Without `false_values`, other texts are false, unless they may mean the same."""
    false_values: OneOrMany[str] = []
    """Texts that mean false. Without `true_values`, other texts are true, unless they may mean the same."""

    @model_validator(mode="after")
    def _settings_suit_the_type(self) -> FieldSpec:
        for name, types in _SETTING_TYPES.items():
            if self.type not in types and getattr(self, name) != FieldSpec.model_fields[name].default:
                raise ValueError(f"{name} needs type: {' or '.join(types)}, and the type is {self.type}")
        if not all(selector.selects for selector in self.fallback):
            raise ValueError(f"each fallback needs one of {', '.join(ENGINES)}, attr or regex")
        return self

    @property
    def selectors(self) -> list[Selector]:
        """Where to look, in order. Empty for a field that the job's `parser` fills."""
        return [selector for selector in (self, *self.fallback) if selector.selects]

    @property
    def column_type(self) -> str:
        """The same text for two fields exactly when they can share a column."""
        single = f"decimal with scale {self.scale}" if self.type == "decimal" else self.type
        return f"list of {single}" if self.all else single


for _section in (Query, Items, Selector):
    _section.model_rebuild()
