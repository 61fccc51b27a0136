"""XPath 1.0, on XML and on the browser's tree of an HTML page.

lxml's own HTML parser builds a different tree (no tbody, for one), and copying Lexbor's for it costs ten times the
parsing. So paths are followed on Lexbor's tree, where CSS and XPath agree and either can look inside the other's item.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.xpath.evaluator import evaluator_for
from metered_fetch.parsing.xpath.functions import as_xml_text, compile_xpath, with_lxml
from metered_fetch.parsing.xpath.nodes import string_of

__all__ = ["compile_xpath", "evaluate", "evaluator_for"]


def evaluate(expression: str, element: Any) -> Iterator[Any]:
    """Yield the elements or the values that an expression gives. Raises BadValue."""
    is_html = isinstance(element, LexborNode)
    found = evaluator_for(expression)(element, 1, 1) if is_html else with_lxml(expression, element)
    if isinstance(found, float):
        found = [] if math.isnan(found) else [int(found) if found.is_integer() else found]
    elif isinstance(found, str | bool):
        found = [found]
    elif is_html:
        found = (
            each if each.is_element_node else string_of(each) for each in found if each.parent is not None
        )
    for match in found:
        yield " ".join(as_xml_text(match).split()) if isinstance(match, str) else match
