# A cluster for a trial on one machine. See docs/recipes/deployment.md.
name: metered-fetch

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile

x-airflow: &airflow
  <<: *image
  env_file: cluster.env
  volumes:
    - ../dags:/opt/airflow/dags:ro
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    bucket: {condition: service_completed_successfully}
    state: {condition: service_healthy}

x-postgres: &postgres
  image: postgres:16
  restart: unless-stopped
  healthcheck:
    # Over TCP, which the image opens only when it has finished setting up.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 3s
    retries: 40

services:
  postgres:
    <<: *postgres
    environment: {POSTGRES_DB: airflow, POSTGRES_PASSWORD: trial}
    volumes:
      - postgres:/var/lib/postgresql/data

  # A server of its own, so that it can be stopped while Airflow goes on.
  state:
    <<: *postgres
    environment: {POSTGRES_DB: state, POSTGRES_PASSWORD: trial}
    volumes:
      - state:/var/lib/postgresql/data

  redis:
    image: redis:7.2-bookworm
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -s3
      - -ip=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=64
      - -volume.max=100
    env_file: cluster.env
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data
    restart: unless-stopped

  # The jobs in dags/ name the shop as 127.0.0.1:8901, and reach it through the API.
  sandbox:
    <<: *image
    entrypoint: [metered-fetch]
    command: [sandbox, --bind, 0.0.0.0]
    ports:
      - 127.0.0.1:8900:8900
      - 127.0.0.1:8901:8901
    restart: unless-stopped

  bucket:
    <<: *image
    env_file: cluster.env
    entrypoint: [python, /opt/metered-fetch/docker/create_bucket.py]
    depends_on: [s3]

  migrate:
    <<: *airflow
    command: [db, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  api-server:
    <<: *airflow
    command: [api-server]
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/monitor/health"]
      interval: 5s
      retries: 60

  scheduler:
    <<: *airflow
    command: [scheduler]

  dag-processor:
    <<: *airflow
    command: [dag-processor]

  # Only sensors that defer need it.
  triggerer:
    <<: *airflow
    command: [triggerer]

  worker:
    <<: *airflow
    command: [celery, worker]
    environment:
      DUMB_INIT_SETSID: "0"  # SIGTERM goes to the worker alone, which then shuts down warmly
    deploy:
      replicas: 2
    depends_on:
      api-server: {condition: service_healthy}
      sandbox: {condition: service_started}

volumes:
  postgres:
  state:
  s3:
