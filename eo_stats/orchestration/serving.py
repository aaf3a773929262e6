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
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, EoStatsError
from eo_stats.core.parallel import cores
from eo_stats.core.settings import PRODUCTS
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.local import PAUSED_VARIABLE, RETRIES_VARIABLE, airflow_environment, run_dags

HOST = "127.0.0.1"
_LOGIN = "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager"
ROLES = ("viewer", "user", "op", "admin")
_START_SECONDS, _STOP_SECONDS = 300, 10


@dataclass(frozen=True)
class Servers:
    """What is running: its addresses, each user's password, and each process with its log."""

    airflow: str
    mlflow: str | None
    passwords: dict[str, str]
    processes: dict[str, tuple[subprocess.Popen, Path]]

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
        answer = session.get(url, timeout=10)
        return answer.ok and all(answer.json()[part]["status"] == "healthy" for part in parts)
    return False


@contextmanager
def serving(
    workspace: Workspace, port: int, mlflow_port: int, users: Sequence[str], schedule: bool
) -> Iterator[Servers]:
    """Start the servers, wait until they answer, and stop them all when the block ends."""
    from eo_stats.models.registry import Registry

    folder, users = workspace.home / "airflow", ["admin:admin", *users]
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context((folder / "up.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"`eo-stats up` is already running in {workspace.home}. Use that one, or stop it."
            ) from None
        _require_free(port, "--port")
        passwords, tracking, url = (
            _passwords(folder / "passwords.json", users),
            Registry.of(workspace).uri,
            f"http://{HOST}:{port}",
        )
        commands = {
            "web server": ["airflow", "api-server", "--host", HOST, "--port", str(port), "--workers", "1"],
            # Its own server of logs would listen on every address.
            "scheduler": ["airflow", "scheduler", "--skip-serve-logs"],
            "DAG processor": ["airflow", "dag-processor"],
        }
        mlflow = None if tracking.startswith("http") else f"http://{HOST}:{mlflow_port}"
        if mlflow:
            _require_free(mlflow_port, "--mlflow-port")
            commands["MLflow server"] = [
                "mlflow",
                "server",
                "--host",
                HOST,
                "--port",
                str(mlflow_port),
                "--workers",
                "1",
            ]
        idle = [name for name in PRODUCTS if schedule and name not in workspace.settings.products]
        run_dags(workspace.home, [], {PAUSED_VARIABLE: json.dumps(idle)})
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
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / "passwords.json"),
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": str(schedule),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
            "MLFLOW_BACKEND_STORE_URI": tracking,
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "EO_STATS_MLFLOW_URL": mlflow or "",
            "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), HOST])),
            RETRIES_VARIABLE: os.environ.get(RETRIES_VARIABLE, "3" if schedule else "0"),
        }
        servers = Servers(url, mlflow, passwords, {})
        stack.callback(_stop, servers.processes)
        for name, command in commands.items():
            log = folder / f"{name.lower().replace(' ', '-')}.log"
            with log.open("w") as output:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *command],
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            servers.processes[name] = process, log
        progress.doing("Starting Airflow and MLflow")
        deadline = time.monotonic() + _START_SECONDS
        while not (
            _answers(f"{url}/api/v2/monitor/health", "scheduler", "dag_processor")
            and (not mlflow or _answers(f"{mlflow}/health"))
        ):
            servers.check()
            if time.monotonic() > deadline:
                raise EoStatsError(f"The servers did not answer within {_START_SECONDS} s. Their logs are in {folder}.")
            time.sleep(0.5)
        # The first request loads the pages.
        _answers(f"{url}/eo-stats/")
        yield servers
