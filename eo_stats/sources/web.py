"""HTTP for the sources: within a rate, honouring Retry-After, and retrying broken answers."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import requests
import tenacity
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from eo_stats import __version__
from eo_stats.core.errors import SourceError, first_cause

Result = TypeVar("Result")

TIMEOUT = (15, 180)
ATTEMPTS = 6
BACKOFF_SECONDS = 0.25


class BadAnswerError(Exception):
    """An answer that is cut short, or is not what was asked for. Asking again may help."""


def retry_policy(statuses: tuple[int, ...] = (429, 500, 502, 503, 504)) -> Retry:
    """Return the retries for refused connections and for statuses that pass."""
    return Retry(
        total=ATTEMPTS,
        connect=3,
        status_forcelist=statuses,
        allowed_methods=None,
        backoff_factor=BACKOFF_SECONDS,
        raise_on_status=False,
    )


class Web:
    """A connection to one service, which threads may share."""

    def __init__(self, per_second: float | None = None) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"eo-stats/{__version__}"
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry_policy(), pool_maxsize=32))
        self._interval = 1 / per_second if per_second else 0.0
        self._next_turn = 0.0
        self._lock = threading.Lock()

    def get(
        self,
        url: str,
        parse: Callable[[requests.Response], Result],
        params: Mapping[str, Any] | None = None,
        method: str = "GET",
    ) -> Result:
        """Fetch and parse an answer. `parse` raises `BadAnswerError` to have it fetched again."""
        broken = (BadAnswerError, requests.exceptions.ChunkedEncodingError, requests.exceptions.JSONDecodeError)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(broken),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            return retrying(lambda: parse(self._request(method, url, params)))
        except requests.ConnectionError:
            raise SourceError(f"{url} cannot be reached. Check the address and the network, then run again.") from None
        except (BadAnswerError, requests.RequestException) as error:
            raise SourceError(f"{url} failed: {first_cause(error)}. Check the address, or run again later.") from None

    def json(self, url: str) -> Any:
        """Fetch a JSON document."""

        def parse(response: requests.Response) -> Any:
            response.raise_for_status()
            return response.json()

        return self.get(url, parse)

    def _request(self, method: str, url: str, params: Mapping[str, Any] | None) -> requests.Response:
        with self._lock:
            turn = max(self._next_turn, time.monotonic())
            self._next_turn = turn + self._interval
        time.sleep(max(turn - time.monotonic(), 0))
        return self._session.request(method, url, params=params, timeout=TIMEOUT)
