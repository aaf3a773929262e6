"""Ending a command in order, whichever signal asks for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and a hang-up like Ctrl-C while the block runs, unless the program handles or ignores them.

    `nohup` ignores the hang-up. A second signal can do no harm, since other processes do the stopping.
    """
    stops = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    taken = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in taken:
        signal.signal(stop, signal.default_int_handler)
    try:
        yield
    finally:
        for stop in taken:
            signal.signal(stop, signal.SIG_DFL)
