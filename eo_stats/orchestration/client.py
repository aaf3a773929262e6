"""Airflow's REST API, as the commands use it."""

import os
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from eo_stats.core import progress
from eo_stats.core.deployment import dag_id, territory_name
from eo_stats.core.errors import ConfigError, EoStatsError, first_cause
from eo_stats.orchestration.local import COMMAND_PREFIX
from eo_stats.orchestration.locks import running_up
from eo_stats.orchestration.notifications import CAUSE, DOING, DONE, NO_CAUSE
from eo_stats.orchestration.users import ADMIN, Users

URL_VARIABLE = "EO_STATS_AIRFLOW_URL"
_USER = "EO_STATS_AIRFLOW_USER"
_PASSWORD = "EO_STATS_AIRFLOW_PASSWORD"
ENDED = ("success", "failed")
_POLL_SECONDS = 1.0
_CANCEL_LOOKS = 5


class Airflow:
    """A signed-in connection."""

    def __init__(self, url: str, user: str, password: str) -> None:
        self.url = url.rstrip("/")
        #: What another process needs to connect.
        self.login = (self.url, user, password)
        self._session = requests.Session()
        self._session.trust_env = urlsplit(url).hostname not in ("127.0.0.1", "localhost")  # no proxy reaches those
        self.retry(5)
        self._sign_in()

    def retry(self, times: int) -> None:
        """Repeat a request that fails, with waits that double up to half a minute. Each can be repeated safely."""
        patience = Retry(
            total=times,
            backoff_factor=0.3,
            backoff_max=30,
            status_forcelist=(429, 500, 502, 503, 504),
            allowed_methods=None,
            raise_on_status=False,
        )
        self._session.mount(self.url, HTTPAdapter(max_retries=patience))

    @classmethod
    def deployed(cls) -> Airflow | None:
        """Return the one that the environment names, if it names one."""
        if not os.environ.get(URL_VARIABLE):
            return None
        if not os.environ.get(_PASSWORD):
            raise ConfigError(f"{URL_VARIABLE} is set, but not {_PASSWORD}. Set it, and {_USER} unless that is admin.")
        return cls(os.environ[URL_VARIABLE], os.environ.get(_USER, "admin"), os.environ[_PASSWORD])

    @classmethod
    def of_up(cls, home: Path) -> Airflow | None:
        """Return that of the workspace's `eo-stats up`, if one is running and ready."""
        up = running_up(home)
        return cls(up.url, ADMIN, Users(home).passwords[ADMIN]) if up and up.url else None

    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            return self._session.request(method, self.url + path, timeout=(5, 60), **options)
        except requests.RequestException:
            raise EoStatsError(f"Airflow at {self.url} does not answer. Start it, or correct {URL_VARIABLE}.") from None

    def _sign_in(self) -> None:
        _, user, password = self.login
        answer = self._send("POST", "/auth/token", json={"username": user, "password": password})
        if not answer.ok:
            raise ConfigError(
                f"Airflow at {self.url} refused the user {user} (status {answer.status_code}). "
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

    def trigger(self, dag: dict[str, Any], run: str, parameters: dict[str, Any]) -> None:
        """Create a run. A paused DAG makes it without starting its schedule, and pauses again."""
        # One that is still draining after its last run would otherwise pause under the new one, for good.
        drain = dag["scheduling_state"] != "active"
        asked = {"dag_run_id": run, "logical_date": None, "conf": parameters, "drain_dag": drain}
        try:
            self.ask("POST", f"dags/{dag['dag_id']}/dagRuns", asked)
        except EoStatsError:
            # If the answer was lost, the request's repetition is refused although the run is there.
            if not self.ask("GET", run_path(dag["dag_id"], run)):
                raise

    def unfinished(self, dag: str) -> list[str]:
        """Return the ids of a DAG's runs that have not ended."""
        runs = self.every(f"dags/{dag}/dagRuns", "dag_runs", state=["queued", "running"])
        return [run["dag_run_id"] for run in runs]

    def cancel(self, dag: str, run: str) -> bool:
        """Fail a run, which stops its tasks. Return False if it had ended, or was never made."""
        cancelled = False
        # It may still be on its way to being created, and a scheduler may write its own state over ours.
        for _ in range(_CANCEL_LOOKS):
            found = self.ask("GET", run_path(dag, run))
            if found and found["state"] in ENDED:
                break
            if found:
                self.ask("PATCH", run_path(dag, run), {"state": "failed", "note": "Cancelled with its command."})
                cancelled = True
            time.sleep(_POLL_SECONDS)
        return cancelled

    def activity(self, dag: str, run: str) -> str:
        """Return what a run is doing."""
        path = f"{run_path(dag, run)}/taskInstances"
        for state, words in (("running", "running"), ("up_for_retry", "waiting to retry"), ("queued", "queued for")):
            found = self.ask("GET", path, state=state, limit=1, order_by="map_index") or {}
            for task in found.get("task_instances", []):
                if state == "running" and (doing := self.xcom(dag, run, task, DOING)):
                    return doing
                name = task["task_id"].rpartition(".")[2] + f", batch {task['map_index'] + 1}" * (
                    task["map_index"] >= 0
                )
                return f"{words} {name}" + (f". {self.cause(dag, run)}" if state == "up_for_retry" else "")
        paused = (self.ask("GET", f"dags/{dag}") or {}).get("is_paused")
        return "waiting until its DAG is unpaused" if paused else "waiting for the scheduler"

    def xcoms(self, dag: str, run: str, key: str) -> list[dict[str, Any]]:
        """Return the tasks that have left an XCom of this name, the earliest first."""
        path = f"{run_path(dag, run)}/taskInstances/~/xcomEntries"
        return list(self.every(path, "xcom_entries", xcom_key=key, order_by="timestamp"))

    def xcom(self, dag: str, run: str, task: dict[str, Any], key: str) -> Any:
        """Return the value that a task has left, or None."""
        path = f"{run_path(dag, run)}/taskInstances/{task['task_id']}/xcomEntries/{key}"
        found = self.ask("GET", path, map_index=task["map_index"])
        return found and found["value"]

    def cause(self, dag: str, run: str) -> str:
        """Return why a run's task failed."""
        tasks = self.xcoms(dag, run, CAUSE)
        return (self.xcom(dag, run, tasks[0], CAUSE) if tasks else None) or NO_CAUSE


def new_run_id() -> str:
    """Return an id for a command's run. It is known before the run exists, so that the run can always be cancelled."""
    return f"{COMMAND_PREFIX}{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}_{uuid.uuid4().hex[:6]}"


def await_run(airflow: Airflow, dag: str, run: str, title: str) -> str | None:
    """Show a run's progress and what its tasks say until it ends, and return why it failed, if it did."""
    shown: dict[tuple[str, int], tuple[str, list[str]]] = {}
    while True:
        found = airflow.ask("GET", run_path(dag, run))
        if found is None:
            return f"The run {run} was deleted from Airflow before its end. Give the command again."
        for task in airflow.xcoms(dag, run, DONE):
            place = (task["task_id"], task["map_index"])
            when, before = shown.get(place, ("", []))
            if task["timestamp"] != when:
                messages = airflow.xcom(dag, run, task, DONE) or []
                shown[place] = (task["timestamp"], before + messages)
                for message in messages:
                    if message not in before:
                        progress.done(message)
        if found["state"] in ENDED:
            return airflow.cause(dag, run) if found["state"] == "failed" else None
        progress.doing(f"{title}: {airflow.activity(dag, run)}")
        time.sleep(_POLL_SECONDS)


def run_path(dag: str, run: str) -> str:
    """Return a run's place in the API."""
    return f"dags/{dag}/dagRuns/{quote(run, safe='')}"
