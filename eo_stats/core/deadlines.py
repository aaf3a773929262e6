"""A time limit on work that waits for a service, whichever library does the waiting."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from eo_stats.core.outages import OutageError


def within[Result](seconds: float, service: str, work: Callable[[], Result]) -> Result:
    """Return what `work` does, or abandon it after some seconds with an `OutageError` that names `service`."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor, whose threads the process would wait for when it ends.
    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise OutageError(
            f"{service} gave no usable answer in {seconds:g} s. Check the network and the proxy, or try again later."
        )
    return outcome.result()
