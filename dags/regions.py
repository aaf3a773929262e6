"""The Airflow DAGs that add up territories, for each region of a deployment's regions.toml."""

from eo_stats.orchestration.regions import region_dags

dags = list(region_dags())
