# Airflow with Celery, PostgreSQL, Redis, an S3 server and MLflow. docs/operations.md says how to use it.
# The tests marked `stack` run these same services as processes, with the settings below.
name: eo-stats

x-storage: &storage
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/passwords.sh first}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/passwords.sh first}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-image: &image
  image: eo-stats:0.4.0-cpu
  # `init` builds it. Compose stops if several services build one tag.
  pull_policy: never
  restart: unless-stopped

x-airflow: &airflow
  <<: *image
  volumes:
    - ./workspaces:/opt/airflow/workspaces:ro
  depends_on:
    init: { condition: service_completed_successfully }
  environment: &environment
    <<: *storage
    EO_STATS_WORKSPACES: /opt/airflow/workspaces
    EO_STATS_STORE__URL: s3://eo-stats/{workspace}
    EO_STATS_TRACKING__URI: http://mlflow:5000
    EO_STATS_MLFLOW_URL: http://127.0.0.1:${MLFLOW_PORT:-5000}
    EO_STATS_GPUS: ${EO_STATS_GPUS:-1}
    EO_STATS_CONFIDENTIAL_USERS: ${EO_STATS_CONFIDENTIAL_USERS:-admin}
    EO_STATS_NOTIFY: ${EO_STATS_NOTIFY:-}
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    # With Python's default, forkserver, each helper process imports Airflow again.
    AIRFLOW__CORE__MP_START_METHOD: fork
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__AUTH_MANAGER: airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/passwords.sh first}
    AIRFLOW__API__BASE_URL: http://127.0.0.1:${AIRFLOW_PORT:-8080}
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/passwords.sh first}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/passwords.sh first}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://eo_stats:${POSTGRES_PASSWORD:?run docker/passwords.sh first}@postgres:5432/airflow
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg://eo_stats:${POSTGRES_PASSWORD:?}@postgres:5432/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/passwords.sh first}@redis:6379/0
    # A task uses every core of its worker. For more at once, add workers.
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "1"
    AIRFLOW__CELERY__SYNC_PARALLELISM: "1"
    # A task may queue for hours behind another territory's.
    AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "86400"
    # After many tasks, a worker sleeps this long before it sees that the task has ended.
    AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
    # The server's first answer takes longer than the default allows.
    AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "60"
    # A cancelled task dies at once, but its worker often misses that, and then stays idle for this long.
    AIRFLOW__CORE__KILLED_TASK_CLEANUP_TIME: "5"
    AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL: "120"
    AIRFLOW_CONN_SMTP_DEFAULT: ${AIRFLOW_CONN_SMTP_DEFAULT:-}

# A worker that is asked to stop has ten minutes to end its task.
x-worker: &worker
  <<: *airflow
  stop_grace_period: 10m
  environment:
    <<: *environment
    # The image's init would otherwise signal the task too.
    DUMB_INIT_SETSID: "0"

services:
  postgres:
    image: postgres:15.18
    restart: unless-stopped
    environment:
      POSTGRES_USER: eo_stats
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      POSTGRES_DB: airflow
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/databases.sql }
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=eo_stats]
      interval: 5s
      retries: 20

  redis:
    image: redis:7.0.15
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?}", --bind, 0.0.0.0, --port, "6379"]

  s3:
    image: chrislusf/seaweedfs:4.24
    restart: unless-stopped
    # Only the S3 port asks for a key, so the others stay inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?}
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    volumes:
      - s3:/data

  # Creates or upgrades Airflow's tables, and makes the buckets.
  init:
    <<: *airflow
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }
      s3: { condition: service_started }
    command:
      - python
      - -c
      - |
        import boto3, botocore.config
        from airflow.utils.db import upgradedb
        upgradedb()
        s3 = boto3.client("s3", config=botocore.config.Config(retries={"max_attempts": 10}))
        for name in {"eo-stats", "mlflow"} - {bucket["Name"] for bucket in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name)

  mlflow:
    <<: *image
    depends_on:
      init: { condition: service_completed_successfully }
    entrypoint: [mlflow]
    command: [server, --host=0.0.0.0, --port=5000, --workers=1, "--artifacts-destination=s3://mlflow"]
    environment:
      <<: *storage
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://eo_stats:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow
      MLFLOW_S3_ENDPOINT_URL: http://s3:8333
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:*,localhost:*
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]

  api-server:
    <<: *airflow
    # Airflow would otherwise make a password, and print it into its log.
    command:
      - bash
      - -c
      - >-
        umask 077 && echo "$$PASSWORDS" > "$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
        && exec airflow api-server --host=0.0.0.0 --port=8080 --workers=1
    environment:
      <<: *environment
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin${MORE_USERS:-}
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
      PASSWORDS: '{"admin": "${ADMIN_PASSWORD:?run docker/passwords.sh first}"${MORE_PASSWORDS:-}}'
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  worker:
    <<: *worker
    command: [python, -m, eo_stats.orchestration.preloaded, celery, worker, --queues=default]

  # compose.cuda.yaml gives it a GPU.
  gpu-worker:
    <<: *worker
    command: [python, -m, eo_stats.orchestration.preloaded, celery, worker, --queues=gpu]

  # docker compose run --rm --workdir /opt/airflow/workspaces/NAME cli doctor
  cli:
    <<: *airflow
    profiles: [cli]
    restart: "no"
    entrypoint: [eo-stats]
    environment:
      <<: *environment
      EO_STATS_AIRFLOW_URL: http://api-server:8080
      EO_STATS_AIRFLOW_PASSWORD: ${ADMIN_PASSWORD:?}

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes:
  postgres:
  s3:
