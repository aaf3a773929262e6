"""The Airflow DAG that sets detected buildings against the cadastre each month."""

from eo_stats.orchestration.wiring import product_dags

dags = list(product_dags("cadastre", "Parcels to check in the field", prediction="segment", observation="compare"))
