"""The Airflow DAG that publishes areas by land-cover class each month."""

from eo_stats.orchestration.wiring import product_dags

dags = list(product_dags("land_use", "Areas by land-cover class, with standard errors", prediction="segment"))
