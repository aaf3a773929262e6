"""Counting requests and the bytes that they bring."""

import threading
from dataclasses import dataclass

import requests


@dataclass(frozen=True)
class Traffic:
    """A number of requests, and the `size` of their answers in bytes. Either may be an expected value."""

    requests: float = 0
    size: float = 0

    def __add__(self, other: Traffic) -> Traffic:
        return Traffic(self.requests + other.requests, self.size + other.size)

    def __sub__(self, other: Traffic) -> Traffic:
        return Traffic(self.requests - other.requests, self.size - other.size)

    def __mul__(self, factor: float) -> Traffic:
        return Traffic(self.requests * factor, self.size * factor)


class Meter:
    """Adds up the answers to the sources' clients. GDAL's own reads do not pass through it."""

    def __init__(self) -> None:
        self.total = Traffic()
        self._lock = threading.Lock()

    def count(self, response: requests.Response, **_: object) -> None:
        """Count an answer. This is also a response hook for `requests`."""
        # The announced length is that of the compressed body; the answer to a HEAD announces one that it lacks.
        announced = response.headers.get("Content-Length", "")
        size = int(announced) if announced.isdigit() and response.content else len(response.content)
        with self._lock:
            self.total += Traffic(1, size)


#: That of this process.
meter = Meter()
