"""Airflow, its workbench and MLflow as servers on loopback, for `eo-stats up`."""

import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import requests

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, EoStatsError
from eo_stats.core.parallel import cores
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration import overrides
from eo_stats.orchestration.local import LAUNCHER, RETRIES_VARIABLE, airflow_environment, driving
from eo_stats.orchestration.locks import POLL_SECONDS, Announcement, database_lock, up_lock
from eo_stats.orchestration.users import Users
from eo_stats.orchestration.watchdog import Watchdog, watching

HOST = "127.0.0.1"
_LOGIN = "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager"
_START_SECONDS = 300


@dataclass(frozen=True)
class Servers:
    """What is running: its addresses, and each process with its log."""

    airflow: str
    mlflow: str | None
    folder: Path
    environment: dict[str, str] = field(repr=False)
    watchdog: Watchdog
    processes: dict[str, tuple[subprocess.Popen, Path]] = field(default_factory=dict)

    def start(self, name: str, *module: str) -> None:
        """Start a server, given its name in messages, its module and its arguments. Its output goes to a log."""
        log = self.folder / f"{name.lower().replace(' ', '-')}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*LAUNCHER, *module],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.processes[name] = process, log
        self.watchdog.order(sessions=[process.pid for process, _ in self.processes.values()])

    def wait_for(self, url: str, *parts: str) -> None:
        """Wait until an address answers, and calls these parts healthy."""
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(url, *parts):
            self.check()
            if time.monotonic() > deadline:
                raise EoStatsError(
                    f"The servers did not answer in {_START_SECONDS} s. Their logs are in {self.folder}."
                )
            time.sleep(0.5)

    def start_scheduler(self) -> None:
        """Start what runs the DAGs, and wait for it."""
        progress.doing("Starting Airflow's scheduler")
        # Its own server of logs would listen on every address.
        self.start("scheduler", "eo_stats.orchestration.preloaded", "scheduler", "--skip-serve-logs")
        self.start("DAG processor", "airflow", "dag-processor")
        # The tasks' API builds itself at its first request, which can be while the scheduler is loading.
        self.wait_for(f"{self.airflow}/execution/health")
        self.wait_for(f"{self.airflow}/api/v2/monitor/health", "scheduler", "dag_processor")

    def check(self) -> None:
        """Fail if a server has stopped."""
        for name, (process, log) in self.processes.items():
            if process.poll() is not None:
                raise EoStatsError(f"The {name} stopped with status {process.returncode}. The details are in {log}.")


def _require_free(port: int, option: str) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise ConfigError(f"Port {port} cannot be used: {error.strerror}. Choose another with {option}.") from None


def _answers(url: str, *parts: str) -> bool:
    with requests.Session() as session, suppress(requests.RequestException):
        session.trust_env = False  # a proxy cannot reach this machine's loopback
        answer = session.get(url, timeout=30)
        return answer.ok and all(answer.json()[part]["status"] == "healthy" for part in parts)
    return False


def _own_tracking(workspace: Workspace) -> str | None:
    """Return the workspace's MLflow database, unless it has a server already."""
    from eo_stats.ml.registry import Registry

    uri = Registry.of(workspace).uri
    return None if uri.startswith("http") else uri


def _await_database(home: Path) -> TextIO:
    if not (lock := database_lock(home)):
        progress.done("Waiting for the run that is under way in this workspace to end.")
    while not lock:
        time.sleep(POLL_SECONDS)
        lock = database_lock(home)
    return lock


@contextmanager
def serving(workspace: Workspace, port: int, mlflow_port: int, users: Users, schedule: bool) -> Iterator[Servers]:
    """Start the servers, wait until they answer, and stop them all when the block ends or this process dies.

    Args:
        workspace: Whose DAGs and models they serve.
        port: That of Airflow and the workbench.
        mlflow_port: That of MLflow, unless the workspace names a server.
        users: Who may sign in.
        schedule: Whether the monthly runs start by themselves.
    """
    folder = workspace.home / "airflow"
    url = f"http://{HOST}:{port}"
    with ExitStack() as stack:
        announcements = stack.enter_context(up_lock(workspace.home))
        _require_free(port, "--port")
        tracking = _own_tracking(workspace)
        mlflow = f"http://{HOST}:{mlflow_port}" if tracking else None
        if mlflow:
            _require_free(mlflow_port, "--mlflow-port")
        users.save()
        lock = stack.enter_context(_await_database(workspace.home))
        with driving(workspace.home, lock) as driver:
            driver.prepare()
        environment = airflow_environment(workspace.home) | {
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
            # Left to themselves, the scheduler and the web server would each make their own.
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
            "AIRFLOW__API__SECRET_KEY": secrets.token_urlsafe(64),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            # Each task already uses several cores, or the whole GPU.
            "AIRFLOW__CORE__PARALLELISM": str(max(cores() // 4, 1)),
            "AIRFLOW__CORE__AUTH_MANAGER": _LOGIN,
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
            **users.variables(),
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": str(schedule),
            # docker/compose.yaml gives the reasons for these three.
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
            "AIRFLOW__CORE__KILLED_TASK_CLEANUP_TIME": "5",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
            "MLFLOW_BACKEND_STORE_URI": tracking or "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "EO_STATS_MLFLOW_URL": mlflow or "",
            "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), HOST])),
            RETRIES_VARIABLE: os.environ.get(RETRIES_VARIABLE, "3" if schedule else "0"),
        }
        servers = Servers(url, mlflow, folder, environment, stack.enter_context(watching([lock])))
        servers.start("web server", "airflow", "api-server", f"--host={HOST}", f"--port={port}", "--workers=1")
        if mlflow:
            servers.start("MLflow server", "mlflow", "server", f"--host={HOST}", f"--port={mlflow_port}", "--workers=1")
        servers.start_scheduler()
        _answers(f"{url}/eo-stats/")  # the first request loads the pages
        if mlflow:
            servers.wait_for(f"{mlflow}/health")
        Announcement(url, tuple(overrides.variables())).write(announcements)
        try:
            yield servers
        finally:
            Announcement().write(announcements)
