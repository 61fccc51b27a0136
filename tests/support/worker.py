"""One run in a process that a test can kill: `python -m tests.support.worker JOB DATE`."""

import os
import sys
from datetime import datetime

from metered_fetch.actions.run import Pipeline
from metered_fetch.errors import MeteredFetchError, Skip
from metered_fetch.job.loader import load_job
from tests.support.project import deployment_from

try:
    deployment = deployment_from(os.environ)
    Pipeline(deployment.run(load_job(sys.argv[1]), datetime.fromisoformat(sys.argv[2])), deployment).run_all()
except (MeteredFetchError, Skip) as error:
    sys.exit(f"{type(error).__name__}: {error}")
