"""A copy of Lexbor's tree on which lxml evaluates XPath, as the reference for our own walk of that tree."""

from contextlib import suppress

from lxml import etree

from metered_fetch.parsing.xpath import evaluate
from metered_fetch.parsing.xpath.functions import as_xml_text


class LxmlCopy:
    def __init__(self, root):
        self._copies, self._originals = {}, {}
        # An element made by the HTML parser takes names that XML would not, and so do its children.
        pending = [(root, etree.HTMLParser().makeelement("html"))]
        while pending:
            node, copy = pending.pop()
            self._copies[node.mem_id], self._originals[copy] = copy, node
            for name, value in node.attributes.items():
                with suppress(ValueError):
                    copy.set(name, as_xml_text(value or ""))
            last = None
            for child in node.iter(include_text=True):
                if child.is_element_node:
                    pending.append((child, last := etree.SubElement(copy, child.tag.replace('"', "_"))))
                elif child.tag == "-text" and last is None:
                    copy.text = (copy.text or "") + as_xml_text(child.text_content)
                elif child.tag == "-text":
                    last.tail = (last.tail or "") + as_xml_text(child.text_content)

    def evaluate(self, expression, context):
        found = evaluate(expression, self._copies[context.mem_id])
        return [self._originals[match] if etree.iselement(match) else match for match in found]
