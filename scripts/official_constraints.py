"""Cuts one of Airflow's published constraint files down to the packages that this project brings.

python -m scripts.official_constraints 3.0.6 path/to/constraints-3.12.txt
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def name_of(pin: str) -> str:
    return re.sub(r"[-_.]+", "-", pin.partition("==")[0].strip()).lower()


def main(version: str, published: str) -> None:
    wanted = ["-", "pyproject.toml", "requirements-test.txt", "--extra=article", "--extra=postgres"]
    resolved = subprocess.run(
        [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "compile",
            "--no-annotate",
            "-c",
            str(Path(published).resolve()),
            *wanted,
        ],
        input=f"apache-airflow=={version}",
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    needed = set(map(name_of, resolved.stdout.splitlines()))
    pins = [
        line for line in Path(published).read_text().splitlines() if "==" in line and name_of(line) in needed
    ]
    heading = (
        f"# Apache Airflow's pins for {version} (Apache-2.0), for the packages that this project brings."
    )
    lines = dict.fromkeys([heading, f"apache-airflow=={version}", *pins])
    (ROOT / "constraints" / "official" / f"{version}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
