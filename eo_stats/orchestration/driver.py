"""The process in which Airflow runs DAGs for a command, when no scheduler is running.

It takes the number of the pipe for its events, and reads one request a line. When its input closes, the command has
ended or died, and so it stops.
"""

import json
import os
import queue
import runpy
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from eo_stats.core import progress
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.outages import outages
from eo_stats.orchestration.local import DRIVER, shipped

_CLEAR_UP = "clear-up"


def _listen(requests: queue.Queue[Any], in_run: threading.Event) -> None:
    # A copy of the input, since Airflow may replace sys.stdin.
    with open(os.dup(0), encoding="utf-8") as lines:  # noqa: PTH123
        for line in lines:
            requests.put(json.loads(line))
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    if in_run.is_set():
        # Airflow would catch an exception or a signal, and go on. This ends every thread at once, and keeps the lock.
        os.execv(sys.executable, [*DRIVER, _CLEAR_UP])
    sys.stdout.flush()
    # Everything is committed; unloading Airflow and torch would only keep the user waiting.
    os._exit(0)


def _serve(pipe: int) -> None:
    requests: queue.Queue[Any] = queue.Queue()
    in_run = threading.Event()
    sending = threading.Lock()

    def send(kind: str, message: Any) -> None:
        with sending, suppress(BrokenPipeError):
            os.write(pipe, f"{json.dumps([kind, message])}\n".encode())

    os.set_inheritable(pipe, False)
    threading.Thread(target=_listen, args=[requests, in_run], daemon=True).start()
    progress.listeners.append(send)
    reuse_freed_memory()
    outages.patient = True  # no scheduler is there to retry a task
    from eo_stats.orchestration import database

    database.prepare(Path(os.environ["AIRFLOW_HOME"]))
    while True:
        request = requests.get()
        if request is None:
            database.register_dags()
            send("answer", None)
            continue
        name, parameters = request
        own = shipped("dags") / f"{name}.py"
        file = own if own.exists() else own.with_name("added_products.py")
        dag = next(dag for dag in runpy.run_path(str(file))["dags"] if dag.dag_id == name)
        in_run.set()
        # Airflow's only public way to run a DAG without a scheduler.
        run = dag.test(logical_date=None, run_conf=parameters)
        in_run.clear()
        send("answer", [run.run_id, run.state == "success"])


def main(argument: str) -> None:
    """Serve a command, or record that its run was cut short."""
    if argument == _CLEAR_UP:
        from eo_stats.orchestration.database import end_abandoned_runs

        end_abandoned_runs()
    else:
        _serve(int(argument))


if __name__ == "__main__":
    main(*sys.argv[1:])
