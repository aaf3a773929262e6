"""The Airflow DAG that trains a model on demand."""

from eo_stats.orchestration.dags import training_dags

dags = list(training_dags())
