"""The Airflow DAG that publishes the area and the trees of orchards each month."""

from eo_stats.orchestration.wiring import product_dags

dags = list(product_dags("orchards", "Area and trees of orchards, with standard errors", prediction="detect"))
