"""Where a browser finds MLflow's pages."""

import os
import shlex

from eo_stats.core.errors import redact

# Both `eo-stats up` and `mlflow server` listen here unless they are given a port.
_DEFAULT_URL = "http://127.0.0.1:5000"


def pages_url(tracking_uri: str) -> str | None:
    """Return the address of the server that shows a tracking store, if one is known and holds no password."""
    url = os.environ.get("EO_STATS_MLFLOW_URL") or tracking_uri
    return url.rstrip("/") if url.startswith("http") and "@" not in url else None


def run_link(tracking_uri: str, experiment_id: str, run_id: str, in_workspace: bool) -> str:
    """Return a line with a run's link, and with what to start first if no server is known."""
    page = f"/#/experiments/{experiment_id}/runs/{run_id}"
    uri = redact(tracking_uri)
    if url := pages_url(uri):
        return f"MLflow run: {url}{page}"
    command = "eo-stats up" if in_workspace else f"mlflow server --backend-store-uri {shlex.quote(uri)}"
    return f"MLflow run: {_DEFAULT_URL}{page} (while `{command}` runs)"
