"""The manual's examples are valid jobs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from metered_fetch.job.loader import load_job
from metered_fetch.parsing import check_selectors

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(
        re.findall(r"^```ya?ml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
]


@pytest.mark.parametrize("text", EXAMPLES)
def test_each_yaml_example_is_a_valid_job_or_part_of_one(text, tmp_path):
    required = {"id": "example", "discover": "{site: https://shop.example}"}
    missing = [
        f"{key}: {value}\n"
        for key, value in required.items()
        if not re.search(f"^{key}:", text, re.MULTILINE)
    ]
    path = tmp_path / "example.yaml"
    path.write_text("".join([text, *missing]))
    job = load_job(path)
    if job.parser is None:  # An example's parser is the reader's own module.
        check_selectors(job)
    assert job.model_fields_set >= set(re.findall(r"^(\w+):", text, re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                path
            )
