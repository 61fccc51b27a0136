"""How often `repair` mends a field after a redesign, and how often it is wrong, beside Scrapling's adaptive selectors.

    python -m benchmarks.repair [--first-seed N] [--sites N] [--pages FOLDER] [--no-peer] [-v]

A field counts if the redesign broke it. It is judged on pages that the search never saw: wrong if any of them gets a
wrong value, else repaired if 95% get the right one. FOLDER has ID.html.gz files, and a truth.json with each ID's
`price` and `sku` as lists. Each becomes a template, whose name, price and SKU are replaced to make a site.
"""

from __future__ import annotations

import argparse
import gzip
import json
import logging
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import html

from benchmarks.harness import Figure
from benchmarks.redesigns import MARK, Redesign, Shop, changed, product, unmarked
from metered_fetch.job.edit import SELECTOR_KEYS
from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.field import FieldReader
from metered_fetch.parsing.page import Page
from metered_fetch.policy.envelope import Envelope
from metered_fetch.repair.deadline import Deadline
from metered_fetch.repair.search import Sample, Search

FIRST_SEED, SITES = 1000, 100
TOOLS = "repair", "scrapling"


class RealShop:
    """A saved page as a template."""

    def __init__(self, markup: str, truth: dict[str, list[str]]) -> None:
        root, self.fields = html.document_fromstring(re.sub(r"^<\?xml.*?>", "", markup)), {}
        heading = next((text for each in root.iter("h1") if len(text := (each.text or "").strip()) > 8), None)
        stated = {
            "name": heading,
            "price": next(iter(truth["price"]), None),
            "sku": next(iter(truth["sku"]), None),
        }
        spellings = {name: re.escape(text) for name, text in stated.items() if text and len(text) > 3}
        self._patterns = {name: re.compile(rf"(?<![\w.]){each}(?!\w)") for name, each in spellings.items()}
        for name, pattern in self._patterns.items():
            for element in root.body.iter("h1" if name == "name" else "*"):
                classes = [
                    each for each in element.get("class", "").split() if re.fullmatch(r"[A-Za-z][\w-]*", each)
                ]
                text = (element.text or "").strip().strip("$£€ ")
                if classes and not len(element) and pattern.fullmatch(text):
                    css = ".".join([element.tag, *classes])
                    if root.cssselect(css)[:1] == [element]:
                        element.set(MARK, name)
                        self.fields[name] = {"css": css, "type": "decimal" if name == "price" else "text"}
                        break
        self._markup = html.tostring(root, encoding="unicode")
        for name, pattern in self._patterns.items():
            self._markup = pattern.sub(f"\0{name}\0", self._markup)

    def page(self, values: dict[str, object]) -> str:
        return "".join(
            str(values[part]) if number % 2 else part for number, part in enumerate(self._markup.split("\0"))
        )


def envelope(number: int, markup: str) -> Envelope:
    return Envelope(
        f"https://shop.example/p/{number}", 200, None, "text/html; charset=utf-8", markup.encode()
    )


def verdict(found: list[object], truth: list[object]) -> str:
    if any(value not in (None, right) for value, right in zip(found, truth, strict=True)):
        return "wrong"
    present = [value for value, right in zip(found, truth, strict=True) if right is not None]
    return "repaired" if present and present.count(None) <= 0.05 * len(present) else "left"


def adaptive(name: str, spec: FieldSpec, old: list[Envelope], new: list[Envelope]) -> list[object]:
    """Scrapling at its best: it saves the element on each URL's own old page, and we convert what it finds."""
    from scrapling import Selector

    css, values = spec.css or f".{name}", []
    with tempfile.TemporaryDirectory() as folder:
        how = {
            "adaptive": True,
            "storage_args": {"storage_file": f"{folder}/saved.db", "url": "https://shop.example"},
        }
        for before, after in zip(old, new, strict=True):
            # A page that lacked the element goes by the last one that had it.
            Selector(before.text, **how).css(css, identifier=name, auto_save=True)
            found = Selector(after.text, **how).css(css, identifier=name, adaptive=True)
            texts = [" ".join(each.get_all_text(separator=" ").split()) for each in found[:1]]
            values.append(FieldReader(name, spec).converted(texts, Page(after)).value)
    return values


def measure(
    shop, rng: random.Random, sizes: tuple[int, int], counts: dict[str, Counter], *, verbose: str = ""
) -> float:
    """Count each broken field's verdicts, and return the search's CPU seconds."""
    seen, total = sizes[0], sum(sizes)
    redesign = Redesign.drawn(rng, list(shop.fields))
    before = [product(rng) for _ in range(total)]
    after = [changed(each, rng) for each in before]
    new = [envelope(n, redesign.page(shop.page(after[n]), after[n], before[n], rng)) for n in range(total)]
    old = {
        n: envelope(n, unmarked(html.document_fromstring(shop.page(before[n]))))
        for n in (0, 1, *range(seen, total))
    }
    specs = {name: FieldSpec.model_validate(keys) for name, keys in shop.fields.items()}
    started = time.process_time()
    search = Search(specs, None, [Sample(new[n], [before[n]]) for n in range(seen)], [old[0], old[1]])
    proposals = {each.field: each for each in search.run(Deadline(600))}
    seconds, unseen = time.process_time() - started, [Page(each) for each in new[seen:]]
    for name, spec in specs.items():
        truth = [each[name] for each in after[seen:]]
        if verdict([FieldReader(name, spec).read(page).value for page in unseen], truth) == "repaired":
            continue
        found = {"repair": [None] * len(unseen)}
        if (proposal := proposals.get(name)) and proposal.settings:
            kept = {key: value for key, value in shop.fields[name].items() if key not in SELECTOR_KEYS}
            reader = FieldReader(name, FieldSpec.model_validate(kept | proposal.settings))
            found["repair"] = [reader.read(page).value for page in unseen]
        if "scrapling" in counts:
            found["scrapling"] = adaptive(name, spec, [old[n] for n in range(seen, total)], new[seen:])
        for tool, values in found.items():
            result = verdict(values, truth)
            counts[tool].update({"fields": 1, "wrong": result == "wrong"})
            if name != redesign.removed:
                counts[tool].update({"present": 1, "repaired": result == "repaired"})
            if (
                verbose
                and tool == "repair"
                and result != "repaired"
                and (result, name) != ("left", redesign.removed)
            ):
                print(f"{verbose} {result}: {proposal or name}\n    {redesign}")
    return seconds


def shops(folder: Path | None, seeds: range):
    if folder is None:
        for seed in seeds:
            yield f"seed {seed}", Shop(rng := random.Random(seed)), rng
        return
    for key, truth in list(json.loads((folder / "truth.json").read_text()).items())[: len(seeds)]:
        shop = RealShop(
            gzip.decompress((folder / f"{key}.html.gz").read_bytes()).decode(errors="replace"), truth
        )
        if shop.fields:
            yield key, shop, random.Random(f"{seeds[0]} {key}")


def figures(
    folder: Path | None, seeds: range, tools: Sequence[str] = TOOLS, *, verbose: bool = False
) -> Iterator[Figure]:
    logging.disable(logging.WARNING)  # Scrapling warns of each page on which it finds nothing.
    counts = {tool: Counter() for tool in tools}
    seconds = [
        measure(shop, rng, (20, 5) if folder else (60, 20), counts, verbose=label * verbose)
        for label, shop, rng in shops(folder, seeds)
    ]
    logging.disable(logging.NOTSET)
    for tool, count in counts.items():
        repaired, wrong = count["repaired"] / count["present"], count["wrong"] / count["fields"]
        value = f"repaired {count['repaired']} of {count['present']} ({repaired:.1%}), "
        value += f"wrong {count['wrong']} of {count['fields']} ({wrong:.1%})"
        target = ("90%, under 1%", repaired >= 0.9 and wrong < 0.01) if tool == "repair" else ()
        yield Figure(tool, value, *target)
    yield Figure(f"The longest search of {len(seconds)} sites", f"{max(seconds):.1f} s of CPU")


def run() -> Iterator[Figure]:
    return figures(None, range(FIRST_SEED, FIRST_SEED + SITES))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--sites", type=int, default=SITES)
    parser.add_argument("--pages", type=Path, metavar="FOLDER")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("-v", action="store_true", help="show each miss")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.sites)
    for figure in figures(given.pages, seeds, TOOLS[:1] if given.no_peer else TOOLS, verbose=given.v):
        print(f"{figure.name}: {figure.value}")


if __name__ == "__main__":
    main()
