"""The process in which `eo-stats run` has Airflow run DAGs. It takes a pipe's number, then each run as JSON."""

import fcntl
import json
import os
import runpy
import sys
import threading
from pathlib import Path

from eo_stats.core import progress
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.orchestration.local import PAUSED_VARIABLE, shipped


def _migrate(home: Path) -> None:
    """Create or upgrade Airflow's database, once for each release of Airflow."""
    import airflow

    marker = home / "migrated"
    if not (home / "airflow.db").exists() or not marker.exists() or marker.read_text() != airflow.__version__:
        from airflow.utils.db import upgradedb

        progress.doing("Preparing Airflow's database")
        upgradedb()
        marker.write_text(airflow.__version__)


def _pause(name: str, paused: bool) -> bool:
    """Pause a DAG or let it run, and return whether it was paused."""
    from airflow.models import DagModel
    from airflow.utils.session import create_session

    with create_session() as session:
        known = session.get(DagModel, name)
        if known is None:
            return True
        before, known.is_paused = known.is_paused, paused
        return before


def _register(paused: list[str]) -> None:
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db

    DagBundlesManager().sync_bundles_to_db()
    bag = BundleDagBag(shipped("dags"), bundle_path=shipped("dags"), bundle_name="dags-folder")
    sync_bag_to_db(bag, "dags-folder", None)
    for name in bag.dags:
        _pause(name, name in paused)


def main(pipe: str, *runs: str) -> int:
    """Return 0 if every run succeeded."""
    lock, home = threading.Lock(), Path(os.environ["AIRFLOW_HOME"])

    def send(kind: str, message: str) -> None:
        with lock:
            os.write(int(pipe), f"{json.dumps([kind, message])}\n".encode())

    progress.listeners.append(send)
    reuse_freed_memory()
    with (home / "run.lock").open("w") as turn:
        # SQLite serves one run at a time.
        try:
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.done("Waiting for another run in this workspace to end.")
            fcntl.flock(turn, fcntl.LOCK_EX)
        _migrate(home)
        if PAUSED_VARIABLE in os.environ:
            _register(json.loads(os.environ[PAUSED_VARIABLE]))
        for name, parameters in map(json.loads, runs):
            (dag,) = runpy.run_path(str(shipped("dags") / f"{name}.py"))["dags"]
            # The scheduler of `eo-stats up` would run these tasks a second time.
            was_paused = _pause(name, True)
            try:
                if dag.test(logical_date=None, run_conf=parameters).state != "success":
                    return 1
            finally:
                _pause(name, was_paused)
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    # Everything is committed; unloading Airflow and torch would only keep the user waiting.
    os._exit(status)
