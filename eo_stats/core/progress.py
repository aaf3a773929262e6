"""Progress messages: Airflow's task logs get them, and so does a command that listens."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, str], None]

listeners: list[Listener] = []
_log = logging.getLogger("eo_stats")
_findings_muted = ContextVar("findings_muted", default=False)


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
    if not _findings_muted.get():
        tell("done", message)


@contextmanager
def without_findings() -> Iterator[None]:
    """Drop the messages of `done`, in work whose results are not the user's, such as a counterfactual."""
    with _findings_muted.set(True):
        yield
