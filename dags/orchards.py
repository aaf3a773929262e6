"""The Airflow DAG that publishes numbers of orchard trees each month."""

from eo_stats.orchestration.wiring import product_dag

dag = product_dag("orchards", "Numbers of orchard trees, with standard errors", prediction="detect")
