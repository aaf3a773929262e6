"""A process that undoes what a command has started, however the command ends.

It reads a pipe from the command, which the system closes even after `kill -9`. The last line that came is its order.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TextIO

import psutil

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError


@dataclass(frozen=True)
class Watchdog:
    """The command's end of the pipe."""

    process: subprocess.Popen

    def order(self, **order: Any) -> None:
        """Say what to do if the command ends now: `cancel` a run, kill some `sessions`, or nothing."""
        # Not an argument, which other users could read: it may hold a password.
        print(json.dumps(order), file=self.process.stdin, flush=True)


@contextmanager
def watching(locks: Sequence[TextIO] = ()) -> Iterator[Watchdog]:
    """Yield a watchdog, and wait for it to carry out its order when the block ends. It holds the locks until then."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        pass_fds=[lock.fileno() for lock in locks],
        start_new_session=True,  # out of reach of what is sent to the command's group
    )
    try:
        yield Watchdog(process)
    finally:
        if said := process.communicate()[0].strip():
            progress.done(said)


def _kill(sessions: Sequence[int]) -> None:
    """End servers and all that they started. Tasks leave their server's process group, but not its session.

    A gentler signal would have Airflow record the tasks as failed, and a scheduled run could not go on later.
    """
    while True:
        members = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) in sessions and process.status() != psutil.STATUS_ZOMBIE:
                    members += [process, *process.children(recursive=True)]
        if not members:
            return
        for process in members:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _cancel(login: Sequence[str], dag: str, run: str) -> None:
    from eo_stats.orchestration.client import Airflow

    try:
        if Airflow(*login).cancel(dag, run):
            print("The run is cancelled.")
    except EoStatsError as error:
        print(f"The run {run} of {dag} could not be cancelled: mark it as failed on Airflow's page. {error}")


def main() -> None:
    """Wait for the pipe to close, then carry out the last order."""
    order = {}
    for line in sys.stdin:
        order = json.loads(line)
    if "sessions" in order:
        _kill(order["sessions"])
    if "cancel" in order:
        _cancel(*order["cancel"])


if __name__ == "__main__":
    main()
