"""The tutorial's commands print what it shows, and so do those of the recipe that continues it."""

import re
import shlex

import httpx
import pytest

from tests.support.command import Command
from tests.support.project import ROOT

pytestmark = pytest.mark.slow

TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"


def blocks(page, box):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    text = text.replace("http://127.0.0.1:8901", box.site_url).replace("http://127.0.0.1:8900", box.api_url)
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def follow(block, cli, varying):
    """Run each command. Every line that is shown must be printed, apart from what `varying` matches."""

    def plain(text):
        return " ".join(re.sub(varying, "#", text).split())

    printed = ""
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        for time in re.findall(TIME, printed)[-1:]:  # The reader copies it from the command before.
            command = re.sub(f"(?<=--date ){TIME}", time, command)
        program, *arguments = shlex.split(command)
        if program == "curl":
            httpx.post(arguments[0], content=arguments[2], trust_env=False).raise_for_status()
            continue
        done = cli(*arguments, code=int("Error:" in step))
        printed = done.out + done.err
        for line in shown:
            assert plain(line.partition(" (such as")[0]) in plain(printed), command


def test_the_tutorial_and_the_failed_run_after_it(project):
    cli, job = Command(project), project.folder / "dags" / "first_job.yaml"
    project.connect("sandbox", price="0.002")

    for language, block in blocks("tutorial/first-job.md", project.box):
        if language == "console":
            # The order of a plan depends on the shop's port, and so does the product that `try` shows.
            follow(block, cli, r"(?<=name) .*?(?=<-)|[\d.]+" if " try " in block else TIME)
        elif language == "yaml":
            job.write_text(block)
        elif block.startswith("  stock:"):
            job.write_text(job.read_text() + block)

    assert (
        f"{project.box.site_url}/product/142,Clay jug 142,134.98"
        in (project.folder / "prices.csv").read_text()
    )
    for language, block in blocks("recipes/failed-run.md", project.box):
        if language == "console":
            follow(block, cli, rf"{TIME}|127\.0\.0\.1:\d+|\d+(?= URLs| requests)")
