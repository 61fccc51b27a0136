"""The package as a user installs it, away from the checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.slow


def call(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_of(source):
    call(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return next((source / "dist").glob("*.whl"))


def git_url_of(source):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        call("git", *identity, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [wheel_of, git_url_of])
def test_init_and_run_collect_a_site(tmp_path, box, packaged):
    box.set(pages=3)
    source, home, work = (tmp_path / name for name in ("source", "venv", "work"))
    shutil.copytree(ROOT / "provider", source / "provider", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    venv.create(home, symlinks=True)
    # A folder named in a .pth file is searched, but its own .pth files, which lead to the checkout, are not.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    work.mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHON"))}
    how = {"cwd": work, "env": env | {"AIRFLOW_HOME": str(tmp_path / "airflow")}}
    python, command = home / "bin" / "python", home / "bin" / "metered-fetch"
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"
    call(python, "-m", "pip", "install", *offline, packaged(source), **how)

    call(command, "init", box.site_url, **how)
    call(command, "run", "dags/first_job.yaml", **how)

    where = call(python, "-c", "import metered_fetch; print(metered_fetch.__file__)", **how)
    assert Path(where.strip()).is_relative_to(home)
    (records,) = tmp_path.glob("airflow/**/records.parquet")
    assert len(set(pq.read_table(records)["name"].to_pylist())) == 3
    assert any(tmp_path.glob("airflow/**/report.html"))
