"""The value types of job files that go into requests: URLs, hosts, parameters, headers."""

from __future__ import annotations

import re
from typing import Annotated

from ada_url import URL
from pydantic import AfterValidator

from metered_fetch.job.templates import DATE_NAMES, check_template, conn_expressions, is_template

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


def normal_host(text: str) -> str:
    """Return a host, and its port if it has one, spelled as in a normalised URL."""
    match = re.fullmatch(r"(\[[^]]+\]|[^\s/:@?#*\\,.][^\s/:@?#*\\,]*)(:\d{1,5})?", text.strip())
    try:
        return URL(f"http://{match[1] if match else ''}").hostname + ((match and match[2]) or "")
    except ValueError:
        raise ValueError(
            "this is not a host; write it like shop.example, with no https://, path or *. "
            "Subdomains are included"
        ) from None


def checked_url(text: str) -> str:
    url = text.strip()
    if re.search(r"\shttps?://", url) and "{%" not in url:
        raise ValueError("these are several URLs in one value; put each on its own line, after '- '")
    if is_template(url[:2]):
        return url
    if not re.match(r"https?://", url, re.IGNORECASE):
        if re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?]|$)|localhost\b", url):
            raise ValueError(f"a URL needs its scheme; write https://{url}")
        raise ValueError("a URL must start with https:// or http://")
    if not is_template(url):
        try:
            URL(url)
        except ValueError:
            raise ValueError("this is not a valid URL; check its host and port") from None
    return url


def _checked_site(url: str) -> str:
    if is_template(url):
        raise ValueError("a site cannot be a template; put a dated address under sitemaps, urls or listing")
    return checked_url(url)


def _checked_template(template: str) -> str:
    rest = template
    for expression in (
        conn_expressions(template) if re.match(r"(?i)\s*https?://[^/?{]+[/?]", template) else ()
    ):
        check_template(expression, (*DATE_NAMES, "macros", "conn"))
        rest = rest.replace(expression, "")
    check_template(rest, (*DATE_NAMES, "macros"))
    return template


def _checked_param(template: str) -> str:
    # A message quotes the template only if it cannot use `conn`.
    check_template(template, (*DATE_NAMES, "macros", *["conn"] * ("conn" in template)))
    return template


def _checked_header_name(name: str) -> str:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError("a header name has only letters, digits and dashes; write `Name: value`")
    if name.lower() in _FRAMING_HEADERS:
        raise ValueError("this header is the HTTP client's to set; remove it")
    return name


def _checked_header_value(text: str) -> str:
    value = text.strip()
    if re.search(r"[^\t\x20-\x7e]", value):
        raise ValueError("a header's value is one line of ASCII; remove line breaks and encode other letters")
    check_template(value, (*DATE_NAMES, "macros", "conn"))
    return value


def distinct_headers(headers: dict[str, str]) -> dict[str, str]:
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("two headers have the same name but for its case; keep one")
    return headers


Host = Annotated[str, AfterValidator(normal_host)]
SiteUrl = Annotated[str, AfterValidator(_checked_site)]
Template = Annotated[str, AfterValidator(_checked_template)]
ParamValue = Annotated[str, AfterValidator(_checked_param)]
UrlTemplate = Annotated[Template, AfterValidator(checked_url)]
HeaderName = Annotated[str, AfterValidator(_checked_header_name)]
HeaderValue = Annotated[str, AfterValidator(_checked_header_value)]
Headers = Annotated[dict[HeaderName, HeaderValue], AfterValidator(distinct_headers)]
