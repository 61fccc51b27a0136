"""What knows Airflow, beyond its conventional folders: the DAG factory, pools, connections and settings."""
