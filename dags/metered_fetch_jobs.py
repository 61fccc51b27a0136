"""Makes an Airflow DAG of each job file in this folder."""

from pathlib import Path

from metered_fetch import load_dags

load_dags(globals(), Path(__file__).parent)
