"""The Airflow DAG that publishes areas by land-cover class each month."""

from eo_stats.orchestration.dags import product_dags

dags = list(product_dags("land_use"))
