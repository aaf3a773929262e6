"""The Airflow DAG that compares models on a month's sample, on demand."""

from eo_stats.orchestration.dags import comparison_dags

dags = list(comparison_dags())
