# Values for Airflow's official Helm chart, 1.20 or later. docs/operations.md lists the secrets that they name.
# Push an image of docker/Dockerfile to your own registry, and put its address in place of REGISTRY.
airflowVersion: "3.4.1"
images:
  airflow: { repository: REGISTRY/eo-stats, tag: 0.4.0-cuda }
executor: CeleryExecutor

# The chart's own PostgreSQL and first user have default passwords.
postgresql: { enabled: false }
createUserJob: { enabled: false }
data: { metadataSecretName: eo-stats-database }
fernetKeySecretName: eo-stats-airflow
jwtSecretName: eo-stats-airflow
apiSecretKeySecretName: eo-stats-airflow
# Nothing here defers, or sends metrics.
triggerer: { enabled: false }
statsd: { enabled: false }

env:
  - { name: EO_STATS_WORKSPACES, value: /opt/airflow/workspaces }
  - { name: EO_STATS_STORE__URL, value: "s3://BUCKET/{workspace}" }
  - { name: EO_STATS_GPUS, value: "1" }
  - { name: EO_STATS_CONFIDENTIAL_USERS, value: admin }
# The AWS_ and MLFLOW_TRACKING_ variables, and EO_STATS_NOTIFY.
extraEnvFrom: |
  - secretRef:
      name: eo-stats-services

# One ConfigMap a territory, with its eo-stats.toml. Its layers are on S3.
volumes:
  - { name: drome, configMap: { name: eo-stats-drome } }
volumeMounts:
  - { name: drome, mountPath: /opt/airflow/workspaces/drome, readOnly: true }

config:
  # A task uses every core of its worker. For more at once, add workers.
  celery: { worker_concurrency: 1 }
  # A task may queue for hours behind another territory's.
  scheduler: { task_queued_timeout: 86400 }
  # As in compose.yaml.
  workers: { min_heartbeat_interval: 1, execution_api_timeout: 60 }
  core: { killed_task_cleanup_time: 5 }

# The chart itself gives them DUMB_INIT_SETSID=0, so that a worker that is asked to stop first ends its task.
workers:
  celery:
    enableDefault: true
    queue: default
    replicas: 2
    args: [python, -m, eo_stats.orchestration.preloaded, celery, worker, --queues=default]
    resources:
      requests: { cpu: 2, memory: 8Gi }
    sets:
      - name: gpu
        queue: gpu
        replicas: 1
        args: [python, -m, eo_stats.orchestration.preloaded, celery, worker, --queues=gpu]
        resources:
          requests: { cpu: 2, memory: 8Gi }
          limits: { nvidia.com/gpu: 1 }
