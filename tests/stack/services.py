"""The services of docker/compose.yaml as processes on loopback, each in a folder of its own."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import requests
from celery import Celery

from eo_stats.orchestration.client import ENDED, Airflow, run_path
from eo_stats.orchestration.local import shipped
from tests.seaweed import is_spinning

DOCKER = Path(__file__).parents[2] / "docker"
PORTS = {"postgres": 5432, "redis": 6379, "s3": 8333, "mlflow": 5000, "api-server": 8080}
AIRFLOW = ("api-server", "scheduler", "dag-processor", "worker", "gpu-worker")
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
MISSING = [name for name in ("docker-compose", "weed", "redis-server") if not shutil.which(name)]
MISSING += ["postgresql"] * (POSTGRES is None)


def compose_config(passwords, *more_files):
    """Return the stack as Compose itself reads it."""
    if not passwords.exists():
        subprocess.run([DOCKER / "passwords.sh", passwords], check=True)
    files = [f"--file={DOCKER / name}" for name in ("compose.yaml", *more_files)]
    command = ["docker-compose", *files, f"--env-file={passwords}", "--profile=cli", "config", "--format=json"]
    return json.loads(subprocess.check_output(command, env={"PATH": os.environ["PATH"]}, text=True).replace("$$", "$"))


def until(condition, seconds=240, what=""):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or condition}"
        time.sleep(0.5)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Stack:
    """`ports` are where the services listen. `addresses`, where the others reach them, may name proxies instead."""

    def __init__(self, folder, ports, variables=None):
        self.folder, self.variables, self.processes = folder, variables or {}, {}
        self.ports, self._spare = dict(zip(PORTS, ports, strict=False)), ports[len(PORTS) :]
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        self.config = compose_config(folder / "passwords")
        self.services = self.config["services"]
        # PostgreSQL refuses to be root, and its own user may not enter the test's folder.
        self._database = Path(tempfile.mkdtemp())

    def _local(self, text, name):
        for service, port in PORTS.items():
            text = text.replace(f"{service}:{port}", self.addresses[service])
        return text.replace("0.0.0.0", "127.0.0.1").replace("/opt/airflow", str(self.folder / name))

    def environment(self, name):
        (self.folder / name / "tmp").mkdir(parents=True, exist_ok=True)
        own = {key: self._local(value, name) for key, value in self.services[name].get("environment", {}).items()}
        machine = {key: os.environ[key] for key in ("PYTHONPATH", "OMP_NUM_THREADS") if key in os.environ}
        machine |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
        machine |= dict.fromkeys(("HOME", "AIRFLOW_HOME"), str(self.folder / name))
        image = {f"AIRFLOW__CORE__{kind.upper()}_FOLDER": str(shipped(kind)) for kind in ("dags", "plugins")}
        return machine | image | own | {"TMPDIR": str(self.folder / name / "tmp")} | self.variables

    def _command(self, name):
        service = self.services[name]
        words = [self._local(word, name) for word in [*(service.get("entrypoint") or []), *service["command"]]]
        if name in PORTS:
            words = [re.sub(rf"\b{PORTS[name]}\b", str(self.ports[name]), word) for word in words]
        if name == "s3":
            inner = [
                f"-{part}.port={port}" for part, port in zip(("master", "volume", "filer"), self._spare, strict=True)
            ]
            return ["weed", *words, f"-dir={self.folder / name}", "-volume.max=100", *inner]
        if "worker" in words:
            words.append(f"--celery-hostname={name}-{time.monotonic_ns()}")
        # Their servers of logs would listen on every address.
        return words + ["--skip-serve-logs"] * ("worker" in words or name == "scheduler")

    def start(self, name, command=None, prefix=(), **options):
        environment = self.environment(name)
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [*prefix, *(command or self._command(name))],
                **{"cwd": self.folder / name, "env": environment, **options},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]

    def _await(self, *names):
        for name in names:
            until(lambda name=name: listening(self.ports[name]) or self.processes[name].poll() is not None, what=name)
            assert self.processes[name].poll() is None, (self.folder / f"{name}.log").read_text()

    def _start_postgres(self):
        given, data = self.services["postgres"]["environment"], self._database / "data"
        user = {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}
        (self._database / "password").write_text(given["POSTGRES_PASSWORD"])
        if user:
            shutil.chown(self._database, "postgres")
        login = [
            f"--username={given['POSTGRES_USER']}",
            f"--pwfile={self._database / 'password'}",
            "--auth=scram-sha-256",
        ]
        subprocess.run([POSTGRES / "initdb", "--no-sync", *login, data], check=True, capture_output=True, **user)
        port = str(self.ports["postgres"])
        self.start(
            "postgres", [POSTGRES / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"], **user
        )
        until(lambda: self.client("pg_isready", check=False).returncode == 0, what="postgres")
        for sql in (f"CREATE DATABASE {given['POSTGRES_DB']}", self.config["configs"]["databases"]["content"]):
            self.client("psql", "--dbname=postgres", f"--command={sql}")

    def client(self, program, *arguments, check=True):
        """Run one of PostgreSQL's clients."""
        given = self.services["postgres"]["environment"]
        login = {"PGUSER": given["POSTGRES_USER"], "PGPASSWORD": given["POSTGRES_PASSWORD"], "PGHOST": "127.0.0.1"}
        login["PGPORT"] = str(self.ports["postgres"])
        return subprocess.run([POSTGRES / program, *arguments], env=login, check=check, capture_output=True, text=True)

    def start_storage(self):
        """Start all that Airflow needs, and MLflow."""
        for name in ("s3", "redis"):
            self.start(name)
        self._start_postgres()
        self._await("s3", "redis")
        for _ in range(5):
            if not is_spinning(self.folder / "s3.log"):
                break
            os.killpg(self.processes["s3"].pid, 9)
            self.processes["s3"].wait()
            shutil.rmtree(self.folder / "s3")
            self.start("s3")
            self._await("s3")
        self.start("mlflow")
        assert self.start("init").wait() == 0, (self.folder / "init.log").read_text()
        self._await("mlflow")

    def start_airflow(self, names=AIRFLOW):
        for name in names:
            self.start(name)
        self._await("api-server")
        requests.get(f"http://{self.addresses['api-server']}/execution/health", timeout=120).raise_for_status()
        password = self.services["cli"]["environment"]["EO_STATS_AIRFLOW_PASSWORD"]
        self.airflow = Airflow(f"http://{self.addresses['api-server']}", "admin", password)

    def write_workspace(self, territory, settings):
        """Give each service its own copy, as separate machines would have."""
        for name in (*AIRFLOW, "cli"):
            folder = self.folder / name / "workspaces" / territory
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "draft").write_text(settings)
            (folder / "draft").replace(folder / "eo-stats.toml")
        return folder

    def trigger(self, dag, **conf):
        run = f"test__{uuid.uuid4().hex}"
        self.airflow.trigger(self.airflow.ask("GET", f"dags/{dag}"), run, conf)
        return dag, run

    def tasks(self, run):
        return list(self.airflow.every(f"{run_path(*run)}/taskInstances", "task_instances"))

    def outcome(self, run, seconds=240):
        """Wait for a run, and return None if it succeeds, else its cause."""
        state = until(
            lambda: (state := self.airflow.ask("GET", run_path(*run))["state"]) in ENDED and state, seconds, run
        )
        return None if state == "success" else self.airflow.cause(*run)

    def serve(self, worker, queue, serving=True):
        """Have a worker serve one more queue, or stop serving it."""
        control = Celery(broker=self.environment("cli")["AIRFLOW__CELERY__BROKER_URL"]).control
        (name,) = until(lambda: [name for reply in control.ping() for name in reply if f"@{worker}-" in name])
        assert (control.add_consumer if serving else control.cancel_consumer)(
            queue, destination=[name], reply=True, timeout=10
        )

    def kill(self, name):
        """End a service and all that it started, without warning."""
        process = self.processes.pop(name)
        with suppress(psutil.NoSuchProcess):
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()

    def close(self):
        if "postgres" in self.processes:  # killed, it would leave its shared memory behind
            self.processes["postgres"].send_signal(3)
            self.processes["postgres"].wait()
        for name in list(self.processes):
            self.kill(name)
        shutil.rmtree(self._database)
