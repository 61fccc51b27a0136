import os
import subprocess
import sys

import pytest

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
