"""Waiting for a service that has stopped answering, where no scheduler will retry the task."""

from collections.abc import Callable
from urllib.parse import urlsplit

import requests
import tenacity

from eo_stats.core import progress
from eo_stats.core.errors import SourceError

PATIENCE_SECONDS = 600
PAUSE_SECONDS = 15
_PROBE_SECONDS = 15
#: The statuses of a service that is down or overloaded. Any other is its answer.
PASSING_STATUSES = (429, 500, 502, 503, 504)


class OutageError(SourceError):
    """A service cannot be reached, or says that it is down."""


class Outages:
    """The services that are worth waiting for: those that have answered, since a wrong address never does."""

    def __init__(self) -> None:
        #: Off by default: someone waits for a check or a page, and a scheduler frees the worker between its retries.
        self.patient = False
        self._answered: set[str] = set()

    def answered(self, href: str) -> None:
        """Note that the service behind an address works."""
        self._answered.add(_host(href))

    def awaits(self, href: str) -> bool:
        """Tell whether an outage of the service behind an address would be waited for."""
        return self.patient and _host(href) in self._answered

    def ride_out[Result](self, href: str, work: Callable[[], Result]) -> Result:
        """Call `work`, and call it again for ten minutes while it raises `OutageError`."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, OutageError) and self.awaits(href)),
            stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
            wait=tenacity.wait_fixed(PAUSE_SECONDS),
            before_sleep=lambda _: progress.doing(f"Waiting for {_host(href)}, which has stopped answering"),
            reraise=True,
        )
        try:
            return retrying(work)
        except OutageError:
            # The other threads then give up too, rather than each wait its own ten minutes.
            self._answered.discard(_host(href))
            raise


def is_down(url: str) -> bool:
    """Tell whether the service of a file fails to give even its first byte, or a plain refusal."""
    try:
        with requests.get(url, headers={"Range": "bytes=0-0"}, timeout=_PROBE_SECONDS, stream=True) as response:
            next(response.iter_content(1), None)
            return response.status_code in PASSING_STATUSES
    except requests.RequestException:
        return True


def _host(href: str) -> str:
    return urlsplit(href).netloc.rpartition("@")[2]


#: Those of this process.
outages = Outages()
