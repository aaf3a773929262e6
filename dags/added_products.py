"""The Airflow DAG of each product that `EO_STATS_PRODUCTS` adds."""

from eo_stats.orchestration.dags import added_dags

dags = list(added_dags())
