import random
import re

from metered_fetch.policy.byte_search import Pattern, holds


def test_a_pattern_finds_what_a_plain_search_does():
    draw, pattern, hits = random.Random(1), rb"<[hH]1\b[^<>]*>", 0
    for _ in range(500):
        data = b"".join(
            draw.choices(
                [b"<h1", b"<H1", b"<h", b">", b" ", b"1", b"\xff", b"x" * 70], k=draw.choice([30, 600])
            )
        )
        start = draw.randrange(len(data) + 1)
        found = [each.span() for each in Pattern(pattern, b"<h1", b"<H1").finditer(data, start)]
        assert found == [each.span() for each in re.compile(pattern).finditer(data, start)]
        assert holds(data, b"<h1>") == (b"<h1>" in data)
        hits += len(found)
    assert hits > 100
