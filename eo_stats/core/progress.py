"""Progress messages: Airflow's task logs get them, and so does a command that listens."""

import logging
from collections.abc import Callable

Listener = Callable[[str, str], None]

listeners: list[Listener] = []
_log = logging.getLogger("eo_stats")


def tell(kind: str, message: str) -> None:
    """Pass an event to whoever listens."""
    _log.info("%s", message)
    for listener in listeners:
        listener(kind, message)


def doing(message: str) -> None:
    """Say what is under way. The next message replaces it on the screen."""
    tell("doing", message)


def done(message: str) -> None:
    """Say what has been achieved or found. It stays on the screen."""
    tell("done", message)
