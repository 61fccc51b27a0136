import random
import re
from contextlib import suppress

import pytest

from metered_fetch.parsing.text_search import Regex

PARTS = [
    *'aab"é .^$*+?|',
    "ab",
    "{2}",
    "{0,1}",
    "{",
    "(a)",
    "(?:b|a)",
    "[ab]",
    "(?i)",
    "(?#c)",
    "(?<=ba)",
    "(?<!b)",
]
PARTS += [r"\.", r"\\", r"\"", r"\b", r"\w", r"\x61", r"\ ", "\n"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_finds_what_re_finds():
    draw, matched = random.Random(0), 0
    for _ in range(4000):
        pattern = "".join(draw.choices(PARTS, k=draw.randint(1, 5)))
        with suppress(re.error):
            plain, ours = re.compile(pattern), Regex(pattern)
            for text in ("".join(draw.choices('aaabbA"é .\\{\n', k=12)) for _ in range(5)):
                due = [each.regs for each in plain.finditer(text)]
                assert [each.regs for each in ours.finditer(text)] == due, (pattern, text)
                matched += bool(due)
    assert matched > 1000
