import asyncio
import os
import subprocess
import sys
from functools import partial

import pytest

from tests.vendors.conftest import loop, raw_server, site_tls  # noqa: F401

CODE = """
import sys
from metered_fetch.cli.main import main
assert main(["run", sys.argv[1]]) == 0
assert "pandas" not in sys.modules
import pyarrow
assert pyarrow.table({"a": [1, 2]}).to_pandas()["a"].sum() == 3
"""


def test_a_run_does_not_wait_for_pandas_which_stays_usable(cli, project):
    pytest.importorskip("pandas")
    command = [sys.executable, "-c", CODE, str(project.job().path)]
    done = subprocess.run(command, env=os.environ | project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


OTHER_CLIENT = """
import asyncio, sys
from metered_fetch.cli.startup import import_http_client
import_http_client()
import aiohttp

async def read():
    async with aiohttp.ClientSession() as session, session.get(sys.argv[1]) as response:
        print(await response.text())
asyncio.run(read())
"""


@pytest.mark.slow
def test_another_user_of_aiohttp_still_checks_certificates_against_the_systems(
    raw_server,  # noqa: F811
    loop,  # noqa: F811
    site_tls,  # noqa: F811
    tmp_path,
):
    url = raw_server(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", ssl=site_tls)

    def ask(**env):
        command = [sys.executable, "-c", OTHER_CLIENT, url]
        run = partial(subprocess.run, command, env=os.environ | env, capture_output=True, text=True)
        return loop.run_until_complete(asyncio.to_thread(run))

    assert ask(SSL_CERT_FILE=str(tmp_path / "site.pem")).stdout == "hi\n"
    assert "CERTIFICATE_VERIFY_FAILED" in ask().stderr


PARSER = """
notes = open("notes.txt", "w")

def parse(page):
    print(page.url, file=notes)
    return {"name": "Lamp"}
"""


@pytest.mark.slow
def test_a_file_that_the_jobs_parser_leaves_open_is_written_out(cli, project, box):
    box.set(pages=3)
    (project.folder / "noting.py").write_text(PARSER)
    cli.apart("run", project.job(parser="noting:parse", fields={"name": {"type": "text"}}))
    assert len(set((project.folder / "notes.txt").read_text().split())) == 3
