"""The Airflow DAG that sets detected buildings against the cadastre each month."""

from eo_stats.orchestration.wiring import product_dag

dag = product_dag("cadastre", "Parcels to check in the field", prediction="segment", observation="compare")
