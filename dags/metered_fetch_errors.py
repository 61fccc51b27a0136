"""Shows this folder's broken job files among Airflow's DAG import errors.

It is a file of its own because an import error stops every DAG of the file that raises it.
"""

from pathlib import Path

from metered_fetch import report_broken_jobs

report_broken_jobs(Path(__file__).parent)
