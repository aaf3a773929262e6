"""Mounts the eo-stats workbench in Airflow, and has the scheduler create the pools."""

from airflow.plugins_manager import AirflowPlugin

from eo_stats.orchestration import listener
from eo_stats.workbench import PREFIX
from eo_stats.workbench.app import LazyApp


class EoStatsPlugin(AirflowPlugin):
    """The workbench, in Airflow's navigation and behind its login."""

    name = "eo_stats"
    listeners = [listener]  # noqa: RUF012
    fastapi_apps = [{"app": LazyApp(), "url_prefix": PREFIX, "name": "eo-stats"}]  # noqa: RUF012
    external_views = [{"name": "eo-stats", "href": f"{PREFIX}/", "destination": "nav", "url_route": "eo-stats"}]  # noqa: RUF012
