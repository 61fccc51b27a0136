"""Reads what a job has collected. Needs no Airflow and no shared state, only the output."""

from metered_fetch.dataset.reader import Dataset

__all__ = ["Dataset"]
