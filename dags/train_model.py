"""The Airflow DAG that trains a model on demand."""

from eo_stats.orchestration.wiring import training_dags

dags = list(training_dags())
