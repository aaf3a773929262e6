"""Airflow, its workbench and MLflow as servers on loopback, for `eo-stats up`."""

import fcntl
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import requests

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, EoStatsError
from eo_stats.core.parallel import cores
from eo_stats.core.settings import PRODUCTS
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.local import PAUSED_VARIABLE, RETRIES_VARIABLE, airflow_environment, run_here

HOST = "127.0.0.1"
_LOGIN = "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager"
ROLES = ("viewer", "user", "op", "admin")
_LOCK, _PASSWORDS = "up.lock", "passwords.json"
_START_SECONDS, _STOP_SECONDS = 300, 10


@dataclass(frozen=True)
class Servers:
    """What is running: its addresses, each user's password, and each process with its log."""

    airflow: str
    mlflow: str | None
    passwords: dict[str, str]
    folder: Path
    environment: dict[str, str] = field(repr=False)
    processes: dict[str, tuple[subprocess.Popen, Path]] = field(default_factory=dict)

    def start(self, name: str, *module: str) -> None:
        """Start one, with its output in a log."""
        log = self.folder / f"{name.lower().replace(' ', '-')}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", *module],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.processes[name] = process, log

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
        """Fail if one has stopped."""
        for name, (process, log) in self.processes.items():
            if process.poll() is not None:
                raise EoStatsError(f"The {name} stopped with status {process.returncode}. The details are in {log}.")


def _passwords(path: Path, users: Sequence[str]) -> dict[str, str]:
    """Give each user a password, once. Airflow would print those that it makes into its log."""
    for user in users:
        if not re.fullmatch(rf"[\w.@-]+:({'|'.join(ROLES)})", user):
            raise ConfigError(f"'{user}' is not NAME:ROLE. The roles are {', '.join(ROLES)}.")
    path.touch(0o600)
    known = json.loads(path.read_text() or "{}")
    names = [user.partition(":")[0] for user in users]
    known |= {name: secrets.token_urlsafe(12) for name in names if name not in known}
    path.write_text(json.dumps(known))
    return {name: known[name] for name in names}


def _require_free(port: int, option: str) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise ConfigError(f"Port {port} cannot be used: {error.strerror}. Choose another with {option}.") from None


def _stop(processes: dict[str, tuple[subprocess.Popen, Path]]) -> None:
    """End the servers and all that they started: tasks put themselves in groups of their own."""
    family = []
    for process, _ in processes.values():
        with suppress(psutil.NoSuchProcess):
            family += [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for sent in (signal.SIGTERM, signal.SIGKILL):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(sent)
        family = psutil.wait_procs(family, _STOP_SECONDS)[1]


def _answers(url: str, *parts: str) -> bool:
    with requests.Session() as session, suppress(requests.RequestException):
        session.trust_env = False  # a proxy cannot reach this machine's loopback
        answer = session.get(url, timeout=30)
        return answer.ok and all(answer.json()[part]["status"] == "healthy" for part in parts)
    return False


def already_serving(home: Path) -> tuple[str, str] | None:
    """Return the address and the admin's password of the Airflow that `serving` keeps up for a workspace, if any."""
    with suppress(FileNotFoundError), (home / "airflow" / _LOCK).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return lock.read().strip(), json.loads((home / "airflow" / _PASSWORDS).read_text())["admin"]
    return None


def _own_tracking(workspace: Workspace) -> str | None:
    """Return the workspace's MLflow database, unless it has a server already."""
    from eo_stats.models.registry import Registry

    uri = Registry.of(workspace).uri
    return None if uri.startswith("http") else uri


@contextmanager
def serving(
    workspace: Workspace, port: int, mlflow_port: int | None, users: Sequence[str], schedule: bool
) -> Iterator[Servers]:
    """Start the servers, wait until they answer, and stop them all when the block ends.

    Without a port for MLflow, they are for a backfill: the scheduler is left for the caller to start, since on SQLite
    its writes would fail the creation of the runs.
    """
    folder, users = workspace.home / "airflow", ["admin:admin", *users]
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            fcntl.flock(lock := stack.enter_context((folder / _LOCK).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"`eo-stats up` or `backfill` is already running in {workspace.home}. Use that one, or stop it."
            ) from None
        _require_free(port, "--port")
        passwords, url = _passwords(folder / _PASSWORDS, users), f"http://{HOST}:{port}"
        lock.truncate(0)
        print(url, file=lock, flush=True)
        tracking, mlflow = _own_tracking(workspace) if mlflow_port else None, None
        if mlflow_port and tracking:
            _require_free(mlflow_port, "--mlflow-port")
            mlflow = f"http://{HOST}:{mlflow_port}"
        idle = [name for name in PRODUCTS if schedule and name not in workspace.settings.products]
        run_here(workspace.home, [], {PAUSED_VARIABLE: json.dumps(idle)})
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
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(users),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / _PASSWORDS),
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": str(schedule),
            # docker/compose.yaml gives the reasons for these two.
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5" if mlflow_port else "0.2",
            "MLFLOW_BACKEND_STORE_URI": tracking or "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "EO_STATS_MLFLOW_URL": mlflow or "",
            "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), HOST])),
            RETRIES_VARIABLE: os.environ.get(RETRIES_VARIABLE, "3" if schedule or not mlflow_port else "0"),
        }
        servers = Servers(url, mlflow, passwords, folder, environment)
        stack.callback(_stop, servers.processes)
        servers.start("web server", "airflow", "api-server", f"--host={HOST}", f"--port={port}", "--workers=1")
        if mlflow:
            servers.start("MLflow server", "mlflow", "server", f"--host={HOST}", f"--port={mlflow_port}", "--workers=1")
        if mlflow_port:
            servers.start_scheduler()
            _answers(f"{url}/eo-stats/")  # the first request loads the pages
        servers.wait_for(f"{mlflow}/health" if mlflow else f"{url}/api/v2/version")
        yield servers
