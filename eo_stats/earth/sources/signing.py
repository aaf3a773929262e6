"""Planetary Computer's short-lived signatures."""

import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from eo_stats.core.errors import SourceError
from eo_stats.earth.sources.web import Web


class Signer:
    """Signs addresses with a token from Planetary Computer, renewed before it expires."""

    def __init__(self, token_url: str) -> None:
        self._url = token_url
        self._web = Web()
        self._lock = threading.Lock()
        self._token = ""
        self._expiry = datetime.now(UTC)

    def __call__(self, href: str) -> str:
        """Return the signed address. The token goes only to Azure's storage, or to its issuer's host."""
        host = urlsplit(href).hostname or ""
        if not host.endswith(".blob.core.windows.net") and host != urlsplit(self._url).hostname:
            return href
        with self._lock:
            if self._expiry - datetime.now(UTC) < timedelta(minutes=2):
                answer = self._web.json(self._url)
                try:
                    self._token = answer["token"]
                    self._expiry = datetime.fromisoformat(answer["msft:expiry"])
                except KeyError, TypeError, ValueError:
                    raise SourceError(
                        f"{self._url} gave no token with its expiry. Check the source's token_url."
                    ) from None
            return f"{href}?{self._token}"
