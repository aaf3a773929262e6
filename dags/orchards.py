"""The Airflow DAG that publishes the area and the trees of orchards each month."""

from eo_stats.orchestration.dags import product_dags

dags = list(product_dags("orchards"))
