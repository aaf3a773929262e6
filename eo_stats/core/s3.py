"""An S3 service, and the way to sign in to it."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eo_stats.core.errors import ConfigError


@dataclass(frozen=True)
class Bucket:
    """An S3 service and the way to sign in to it.

    Attributes:
        endpoint: Its address; None for Amazon's.
        credentials: The prefix of the variables that hold its keys. `AWS` means the whole usual
            chain (variables, profile, role); None means anonymous.
        requester_pays: Whether the user has agreed to pay for reading.
    """

    endpoint: str | None = None
    credentials: str | None = None
    requester_pays: bool = False

    @cached_property
    def _session(self) -> Any:
        import boto3

        if self.credentials == "AWS":
            return boto3.Session()
        names = [f"{self.credentials}_{name}" for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
        if not all(name in os.environ for name in names):
            raise ConfigError(f"Set {' and '.join(names)} in the environment.")
        token = os.environ.get(f"{self.credentials}_SESSION_TOKEN")
        return boto3.Session(os.environ[names[0]], os.environ[names[1]], token)

    def keys(self) -> tuple[str, str, str]:
        """Return the access key, the secret key and the session token, which may be empty."""
        found = self._session.get_credentials()
        if found is None:
            raise ConfigError("There are no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        keys = found.get_frozen_credentials()
        return keys.access_key, keys.secret_key, keys.token or ""

    def filesystem(self) -> Any:
        """Return an s3fs filesystem that gives up on an unreachable service within seconds."""
        import s3fs

        keys: dict[str, Any] = {"anon": self.credentials is None}
        if self.credentials not in (None, "AWS"):
            keys |= dict(zip(("key", "secret", "token"), (key or None for key in self.keys()), strict=True))
        filesystem = s3fs.S3FileSystem(
            endpoint_url=self.endpoint,
            requester_pays=self.requester_pays,
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={
                "connect_timeout": 5,
                "retries": {"total_max_attempts": 3, "mode": "standard"},
                # Stores other than Amazon's reject the checksums that botocore adds by default.
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
                # AWS_ENDPOINT_URL names the user's own store, never a source.
                "ignore_configured_endpoint_urls": self.credentials != "AWS",
            },
            **keys,
        )
        filesystem.retries = 2
        return filesystem


def own_bucket(endpoint: str | None = None) -> Bucket:
    """Return the user's own S3 service. Onyxia names it by a bare host."""
    bare = os.environ.get("AWS_S3_ENDPOINT")
    if bare and "://" not in bare:
        bare = f"https://{bare}"
    found = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or bare
    return Bucket(found.rstrip("/") if found else None, "AWS")
