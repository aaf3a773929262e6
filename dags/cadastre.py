"""The Airflow DAG that sets detected buildings against the cadastre each month."""

from eo_stats.orchestration.dags import product_dags

dags = list(product_dags("cadastre"))
