"""The locks that let one process at a time drive a workspace's Airflow database."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from eo_stats.core.errors import ConfigError

_DATABASE = "run.lock"
_UP = "up.lock"
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Announcement:
    """What `eo-stats up` tells the commands.

    Attributes:
        url: Its address; empty while it starts.
        variables: The names of the variables that change its settings.
    """

    url: str = ""
    variables: tuple[str, ...] = ()

    def write(self, lock: TextIO) -> None:
        """Put it in the file of `up_lock`."""
        lock.truncate(0)
        print(json.dumps(asdict(self)), file=lock, flush=True)


def _take(path: Path) -> TextIO | None:
    """Return the file, locked until every process that has it closes it or dies; None if another has it."""
    path.parent.mkdir(exist_ok=True)
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def database_lock(home: Path) -> TextIO | None:
    """Return the right to drive the database, unless a command or `eo-stats up` has it."""
    return _take(home / "airflow" / _DATABASE)


@contextmanager
def up_lock(home: Path) -> Iterator[TextIO]:
    """Be the workspace's only `eo-stats up` while the block runs."""
    for _ in range(5):  # a command holds the lock for an instant when it looks
        if lock := _take(home / "airflow" / _UP):
            with lock:
                Announcement().write(lock)
                try:
                    yield lock
                finally:
                    lock.truncate(0)
            return
        time.sleep(POLL_SECONDS)
    raise ConfigError(f"`eo-stats up` is already running in {home}. Use that one, or stop it.")


def running_up(home: Path) -> Announcement | None:
    """Return what the workspace's `eo-stats up` has announced, if one is running or starting."""
    with suppress(FileNotFoundError), (home / "airflow" / _UP).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            with suppress(ValueError):  # it is being written
                record = json.loads(lock.read())
                return Announcement(record["url"], tuple(record["variables"]))
            return Announcement()
    return None
