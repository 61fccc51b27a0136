"""HTML as Markdown, without the furniture that documentation generators put around headings and code."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial
from html import escape
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.parsing import html
from metered_fetch.policy.urls import normalise

_UNSEEN = (
    "script, style, noscript, svg, button, .headerlink, .mw-editsection, "
    ".linenos, .lineno, pre .ln, .line-numbers-rows, td.gutter, td.rouge-gutter"
)
_NUMBERED_CODE = "table.highlighttable, table.lntable, table.rouge-table"
_LANGUAGE = re.compile(
    r"(?<![\w-])(?:language|lang|highlight-source|highlight)-(?!default|none|text\b)([\w+#-]+)"
)
# The converter writes `&lt;b&gt;` as `<b>`, which Markdown would take for a tag.
_TEXT_LIKE_A_TAG = re.compile(r"(<(code|kbd|samp)\b.*?</\2>|<[^>]*>)|&lt;(?=[a-zA-Z/!?])", re.DOTALL)
_ANGLE = "\ufdd0"


@cache
def _converter() -> Callable[[str], Any]:
    # Slow to import, and few jobs need it.
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        bullets="-",
        escape_asterisks=True,
        escape_underscores=True,
        compact_tables=True,
        extract_metadata=False,
        preprocessing=PreprocessingOptions(enabled=False),
    )
    return partial(convert, options=options)


def markdown_of(markup: str, base_url: str) -> str:
    if "<" not in markup:
        return markup.strip()
    if re.match(r"\s*<(?:tr|tbody|thead)\b", markup, re.IGNORECASE):
        markup = f"<table>{markup}</table>"
    body = html.parse(markup).css_first("body")
    if body is None:
        return ""
    for table in reversed(body.css(_NUMBERED_CODE)):
        if blocks := table.css("pre"):
            table.replace_with(blocks[-1])
    for unseen in reversed(html.select(body, _UNSEEN)):
        unseen.remove(recursive=False)
    for block in reversed(body.css("pre")):
        _plain_code(block)
    for link in body.css("a[href]"):
        if (
            link.attrs["href"]
            and str(link.attrs["href"]).startswith("#")
            and not re.search(r"\w", link.text())
        ):
            link.remove(recursive=False)
        else:
            _make_absolute(link, "href", base_url)
    for image in body.css("img"):
        _make_absolute(image, "src", base_url)
    for folded in body.css("[hidden], [style], [aria-hidden]"):
        # The converter would drop closed tabs, which a field's text keeps.
        for name in {"hidden", "style", "aria-hidden"}.intersection(folded.attrs):
            del folded.attrs[name]
    markup = _TEXT_LIKE_A_TAG.sub(lambda found: found[1] or _ANGLE, body.inner_html or "")
    return (_converter()(markup).content or "").strip().replace(_ANGLE, "\\<")


def _make_absolute(element: LexborNode, name: str, base_url: str) -> None:
    target = (element.attrs.get(name) or "").strip()
    address, mark, fragment = target.partition("#")
    if address and (url := normalise(address, base_url)):
        element.attrs[name] = url + mark + fragment
    elif target.lower().startswith(("data:", "javascript:")):
        element.unwrap(delete_empty=True)


def _plain_code(block: LexborNode) -> None:
    """Leave a block its text and its language, which highlighters name on it, inside it or around it."""
    near = [block.css_first("code"), block, block.parent, block.parent and block.parent.parent]
    labels = " ".join(
        f"{each.attrs.get('class')} lang-{each.attrs.get('data-lang') or ''}" for each in near if each
    )
    language = _LANGUAGE.search(labels)
    for line_break in block.css("br"):
        line_break.replace_with("\n")
    for line in block.css("code > div, pre > div"):
        if not line.text().endswith("\n"):
            line.insert_after("\n")
    label = f' class="language-{language[1]}"' if language else ""
    block.inner_html = f"<code{label}>{escape(block.text())}</code>"
