"""HTTP for the sources: within a rate, honouring Retry-After, and retrying broken answers."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import requests
import tenacity
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from eo_stats import __version__
from eo_stats.core.errors import SourceError, first_cause
from eo_stats.core.outages import PASSING_STATUSES, OutageError, outages
from eo_stats.core.traffic import meter

#: In seconds: to connect, and to wait for data.
TIMEOUT = (15, 180)
ATTEMPTS = 6
BACKOFF_SECONDS = 0.25


class BadAnswerError(Exception):
    """An answer that is cut short, or is not what was asked for. Asking again may help."""


class _BrokenBodyError(BadAnswerError):
    """An answer that began, and then stalled or was cut."""


def retry_policy(statuses: tuple[int, ...] = PASSING_STATUSES) -> Retry:
    """Return the retry policy for refused connections and for HTTP statuses that are temporary."""
    return Retry(
        total=ATTEMPTS,
        connect=3,
        status_forcelist=statuses,
        allowed_methods=None,
        backoff_factor=BACKOFF_SECONDS,
        raise_on_status=False,
    )


class Web:
    """An HTTP session with one service, limited to `per_second` requests if given. Threads may share it."""

    def __init__(self, per_second: float | None = None) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"eo-stats/{__version__}"
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry_policy(), pool_maxsize=32))
        self._interval = 1 / per_second if per_second else 0.0
        self._next_turn = 0.0
        self._lock = threading.Lock()

    def get[Result](
        self,
        url: str,
        parse: Callable[[requests.Response], Result],
        params: Mapping[str, Any] | None = None,
        method: str = "GET",
    ) -> Result:
        """Make a request and parse its response, with retries.

        Args:
            url: The address.
            parse: Reads the response. It raises `BadAnswerError` to have it fetched again.
            params: The query's parameters.
            method: The HTTP method.

        Raises:
            OutageError: If the service stays unreachable or unavailable.
            SourceError: If it refuses the request, or its responses stay unusable.
        """
        return outages.ride_out(url, lambda: self._parsed(url, lambda: parse(self._request(method, url, params))))

    def _parsed[Result](self, url: str, attempt: Callable[[], Result]) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((BadAnswerError, requests.exceptions.JSONDecodeError)),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except requests.ConnectionError, requests.Timeout:
            raise OutageError(f"{url} cannot be reached. Check the address and the network, then run again.") from None
        except (BadAnswerError, requests.RequestException) as error:
            refusal = getattr(error, "response", None)
            down = isinstance(error, _BrokenBodyError) or (
                refusal is not None and refusal.status_code in PASSING_STATUSES
            )
            fault = OutageError if down else SourceError
            raise fault(f"{url} failed: {first_cause(error)}. Check the address, or run again later.") from None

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
        # Streamed, since `requests` would raise the same error for a body that stalls as for a wrong address.
        with self._session.request(method, url, params=params, timeout=TIMEOUT, stream=True) as response:
            try:
                _ = response.content
            except requests.ConnectionError, requests.exceptions.ChunkedEncodingError, requests.exceptions.SSLError:
                raise _BrokenBodyError("its answer stopped halfway") from None
        meter.count(response)
        if response.status_code in PASSING_STATUSES:
            # The session has already asked again. The address is left out, since it may be signed.
            raise requests.HTTPError(f"status {response.status_code}", response=response)
        outages.answered(url)
        return response
