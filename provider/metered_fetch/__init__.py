"""Scheduled web collection for Apache Airflow."""

__version__ = "0.1.0"
