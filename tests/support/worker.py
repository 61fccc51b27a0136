"""One run in a process that a test can kill: `python -m tests.support.worker JOB DATE`."""

import os
import sys
from datetime import datetime

from metered_fetch.actions.run import run_all
from metered_fetch.errors import MeteredFetchError, Skip
from metered_fetch.job.loader import load_job
from metered_fetch.runs.run import Run
from tests.support.project import deployment_from

try:
    run_all(Run(load_job(sys.argv[1]), datetime.fromisoformat(sys.argv[2]), deployment_from(os.environ)))
except (MeteredFetchError, Skip) as error:
    sys.exit(f"{type(error).__name__}: {error}")
