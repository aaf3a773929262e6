"""Airflow's REST API, as the commands use it."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from eo_stats.core import progress
from eo_stats.core.deployment import dag_id, territory_name
from eo_stats.core.errors import ConfigError, EoStatsError, first_cause
from eo_stats.orchestration.notices import CAUSE, NO_CAUSE

URL_VARIABLE, _USER, _PASSWORD = "EO_STATS_AIRFLOW_URL", "EO_STATS_AIRFLOW_USER", "EO_STATS_AIRFLOW_PASSWORD"
ENDED, _POLL_SECONDS = ("success", "failed"), 1.0


class Airflow:
    """A signed-in connection."""

    def __init__(self, url: str, user: str, password: str) -> None:
        self.url, self._login = url.rstrip("/"), {"username": user, "password": password}
        self._session = requests.Session()
        self._session.trust_env = urlsplit(url).hostname not in ("127.0.0.1", "localhost")  # no proxy reaches those
        # Following a backfill takes hours, in which the server may restart.
        patience = Retry(total=5, backoff_factor=0.3, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
        self._session.mount(self.url, HTTPAdapter(max_retries=patience))
        self._sign_in()

    @classmethod
    def deployed(cls) -> "Airflow | None":
        """Return the one that the environment names, if it names one."""
        if not os.environ.get(URL_VARIABLE):
            return None
        if not os.environ.get(_PASSWORD):
            raise ConfigError(f"{URL_VARIABLE} is set, but not {_PASSWORD}. Set it, and {_USER} unless that is admin.")
        return cls(os.environ[URL_VARIABLE], os.environ.get(_USER, "admin"), os.environ[_PASSWORD])

    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            return self._session.request(method, self.url + path, timeout=(5, 60), **options)
        except requests.RequestException:
            raise EoStatsError(f"Airflow at {self.url} does not answer. Start it, or correct {URL_VARIABLE}.") from None

    def _sign_in(self) -> None:
        answer = self._send("POST", "/auth/token", json=self._login)
        if not answer.ok:
            raise ConfigError(
                f"Airflow at {self.url} refused the user {self._login['username']} (status {answer.status_code}). "
                f"Check {URL_VARIABLE}, {_USER} and {_PASSWORD}."
            )
        self._session.headers["Authorization"] = f"Bearer {answer.json()['access_token']}"

    def ask(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Return the API's answer; None if a GET finds nothing there."""
        answer = self._send(method, f"/api/v2/{path}", json=body, params=query)
        if answer.status_code in (401, 403):  # a token lasts a day
            self._sign_in()
            answer = self._send(method, f"/api/v2/{path}", json=body, params=query)
        if answer.status_code == 404 and method == "GET":
            return None
        if not answer.ok:
            raise EoStatsError(f"Airflow at {self.url} refused {method} {path}: {first_cause(Exception(answer.text))}.")
        return answer.json() if answer.content else None

    def every(self, path: str, name: str, **query: Any) -> Iterator[Any]:
        """Yield the items of a list, from all its pages."""
        offset = 0
        while items := (page := self.ask("GET", path, offset=offset, limit=100, **query) or {}).get(name):
            yield from items
            offset += len(items)
            if offset >= page["total_entries"]:
                return

    def dag(self, home: Path, name: str) -> dict[str, Any]:
        """Return one of a workspace's DAGs, whether this Airflow serves it alone or among others."""
        for territory in (territory_name(home), ""):
            found = self.ask("GET", f"dags/{dag_id(territory, name)}")
            if found and not found["is_stale"]:
                return found
        raise ConfigError(
            f"Airflow at {self.url} has no DAG {dag_id(territory_name(home), name)}, nor {name}. Put the workspace "
            "in its EO_STATS_WORKSPACES, wait two minutes, and look at its import errors."
        )

    def activity(self, dag: str, run: str) -> str:
        """Return what a run is doing."""
        path = f"{run_path(dag, run)}/taskInstances"
        for state, words in (("running", "running"), ("up_for_retry", "waiting to retry"), ("queued", "queued for")):
            found = self.ask("GET", path, state=state, limit=1, order_by="map_index") or {}
            for task in found.get("task_instances", []):
                name = task["task_id"].rpartition(".")[2] + f", batch {task['map_index'] + 1}" * (
                    task["map_index"] >= 0
                )
                return f"{words} {name}" + (f". {self.cause(dag, run)}" if state == "up_for_retry" else "")
        return "waiting for the scheduler"

    def cause(self, dag: str, run: str) -> str:
        """Return why a run's task failed."""
        path = f"{run_path(dag, run)}/taskInstances"
        for left in self.ask("GET", f"{path}/~/xcomEntries", xcom_key=CAUSE, limit=1)["xcom_entries"]:
            found = self.ask("GET", f"{path}/{left['task_id']}/xcomEntries/{CAUSE}", map_index=left["map_index"])
            return found["value"] if found else NO_CAUSE
        return NO_CAUSE


def await_run(airflow: Airflow, dag: str, run: str, title: str) -> str | None:
    """Show a run's progress until it ends, and return why it failed, if it did."""
    while (state := airflow.ask("GET", run_path(dag, run))["state"]) not in ENDED:
        progress.doing(f"{title}: {airflow.activity(dag, run)}")
        time.sleep(_POLL_SECONDS)
    return airflow.cause(dag, run) if state == "failed" else None


def draining(dag: dict[str, Any]) -> dict[str, bool]:
    """Return what lets a paused DAG make a run without starting its schedule, and pause again.

    One that is still draining after its last run would otherwise pause under the new one, for good.
    """
    return {"drain_dag": dag["scheduling_state"] != "active"}


def run_path(dag: str, run: str) -> str:
    """Return a run's place in the API."""
    return f"dags/{dag}/dagRuns/{quote(run, safe='')}"
