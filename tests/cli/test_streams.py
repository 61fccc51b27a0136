"""What goes to which stream, in real processes."""

import os
import pty
import subprocess
import sys
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch import __version__
from metered_fetch.cli import progress
from metered_fetch.cli.console import table


def test_version_and_usage_errors(cli, project):
    assert cli("--version").out == f"metered-fetch {__version__}\n"
    assert "not both" in cli("run", project.job(), "--date", "2026-01-01", "--from", "2026-01-01", code=2).err
    assert "is not a date" in cli("run", project.job(), "--date", "01/02/2026", code=1).err


@pytest.mark.slow
def test_help_and_check_import_only_what_they_need(project):
    script = (
        "import sys; from metered_fetch.cli.main import main\n"
        "assert main(['--help']) == 0 and not {'airflow', 'pyarrow', 'pydantic'} & set(sys.modules)\n"
        "assert main(['check', sys.argv[1]]) == 0 and 'airflow' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, project.job().path], env=os.environ | project.env, check=True
    )


@pytest.mark.slow
@pytest.mark.airflow
def test_airflow_stays_silent_on_both_streams(cli, project, box):
    port = box.api_url.rpartition(":")[2]
    project.env["AIRFLOW_CONN_API"] = f"metered-fetch://:{box.key}@127.0.0.1:{port}/http?vendor=roamingproxy"

    for arguments in (["run"], ["check", "--live"], ["usage"]):
        done = cli.apart(*arguments, project.job(), "--json")
        assert done.json and not done.err
    missing = cli.apart("run", project.job(connection="none"), code=1)
    assert missing.err.startswith("Error: There is no connection") and missing.err.count("\n") == 1


def test_a_closed_pipe_ends_the_command_quietly(cli):
    reader, writer = os.pipe()
    os.close(reader)

    done = cli.apart("schema", stdout=writer, code=1)

    os.close(writer)
    assert not done.err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_told_once(cli):
    with open("/dev/full", "w") as full:
        done = cli.apart("schema", stdout=full, code=1)

    assert done.err.startswith("Error: No space left") and done.err.count("\n") == 1


@pytest.mark.slow
def test_a_terminal_gets_bars_and_the_result_stays_clean(cli, project, box):
    box.set(latency=0.1)
    project.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    process = cli.spawn("run", project.job(fetch={"concurrency": 2, "workers": 2}), "--json", stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as file:
        while chunk := file.read(4096):
            shown += chunk

    assert cli.finish(process).json["records"] == 5
    assert b"fetch" in shown and b"5 of 5" in shown and b"\x1b[" in shown


def test_a_log_gets_plain_lines(cli, project, monkeypatch):
    monkeypatch.setattr(progress, "LINE_EVERY", 0)

    err = cli("run", project.job()).err

    assert "fetch: 5 of 5\n" in err and "\x1b" not in err


@given(st.lists(st.tuples(st.text(), st.text())))
def test_a_table_has_one_line_a_row_and_no_control_character(rows):
    lines = list(table(rows))

    assert len(lines) == len(rows)
    assert not any(unicodedata.category(character) == "Cc" for line in lines for character in line)
