# Build from the repository's root: docker build --file docker/Dockerfile --target cpu (or cuda) .
FROM apache/airflow:slim-3.4.1-python3.14 AS base
# Airflow's own user, which its Helm chart expects.
USER 50000
COPY --chown=50000:0 dags /opt/airflow/dags
COPY --chown=50000:0 plugins /opt/airflow/plugins
COPY --chown=50000:0 . /opt/airflow/source
WORKDIR /opt/airflow
ENV EO_STATS_WORKSPACES=/opt/airflow/workspaces \
    AIRFLOW__CORE__LOAD_EXAMPLES=False \
    MLFLOW_DISABLE_TELEMETRY=true \
    UV_CONSTRAINT=/opt/airflow/source/constraints.txt \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1

# The FAB provider is the login that the Helm chart uses.
FROM base AS cpu
RUN uv pip install --torch-backend cpu "./source[celery]" apache-airflow-providers-fab==3.12.1

# torch's default build brings the CUDA libraries; the host gives the driver.
FROM base AS cuda
RUN uv pip install "./source[celery]" apache-airflow-providers-fab==3.12.1
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
