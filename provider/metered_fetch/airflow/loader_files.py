"""The Python files that make a folder of jobs into DAGs."""

LOADER_FILES = {
    "metered_fetch_jobs.py": '''\
"""Makes an Airflow DAG of each job file in this folder."""

from pathlib import Path

from metered_fetch import load_dags

load_dags(globals(), Path(__file__).parent)
''',
    "metered_fetch_errors.py": '''\
"""Shows this folder's broken job files among Airflow's DAG import errors.

It is a file of its own because an import error stops every DAG of the file that raises it.
"""

from pathlib import Path

from metered_fetch import report_broken_jobs

report_broken_jobs(Path(__file__).parent)
''',
}
