# From the repository's root: docker build -f docker/Dockerfile .
FROM apache/airflow:slim-3.3.2-python3.11

COPY --chown=airflow:root . /opt/metered-fetch

# Naming Airflow's own version keeps pip from replacing it.
RUN pip install --no-cache-dir \
    "apache-airflow==${AIRFLOW_VERSION}" \
    apache-airflow-providers-celery \
    apache-airflow-providers-postgres \
    apache-airflow-providers-redis \
    "/opt/metered-fetch[article,postgres,s3]"
