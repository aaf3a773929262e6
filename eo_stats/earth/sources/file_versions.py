"""The versions of scenes' files, by which a corrected file is read again and one that changes in a run is refused."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import requests

from eo_stats.core.access import Access
from eo_stats.core.errors import EoStatsError, InputError, SourceError, first_cause
from eo_stats.core.parallel import prefetch_map
from eo_stats.earth.sources.scenes import Asset, Scene
from eo_stats.earth.sources.web import BadAnswerError, Web

_AT_ONCE = 8
# The file is gone or closed to us, or the server takes no HEAD. Reading it will say which, if it is needed.
_NO_ANSWER = (400, 401, 403, 404, 405, 410, 501)


def _from_headers(response: requests.Response) -> str:
    if response.status_code in _NO_ANSWER:
        return ""
    if not response.ok:
        raise BadAnswerError(f"status {response.status_code}")
    size = response.headers.get("Content-Length", "")
    validator = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
    return f"{size}-{validator}" if size or validator else ""


def _of_object(href: str, access: Access) -> str:
    # A provider's bucket may refuse to be listed.
    bucket, _, key = href.removeprefix("s3://").partition("/")
    payer = {"RequestPayer": "requester"} if access.bucket.requester_pays else {}
    try:
        found = access.filesystem.call_s3("head_object", Bucket=bucket, Key=key, **payer)
    except FileNotFoundError, PermissionError:
        return ""
    except EoStatsError:
        raise
    except Exception as error:  # s3fs lets botocore's own errors through
        raise SourceError(f"{href} could not be read: {first_cause(error)}. Run again later.") from None
    return f"{found['ContentLength']}-{found.get('ETag', '')}"


def version_of(href: str, access: Access, web: Web) -> str:
    """Return a file's current version, such as its size and ETag; an empty string if it cannot be known."""
    if href.startswith(("http://", "https://")):
        return web.get(access.sign(href) if access.sign else href, _from_headers, method="HEAD")
    if href.startswith("s3://") and not access.own:
        return _of_object(href, access)
    return access.version(href)


def _versions(hrefs: Iterable[str], access: Access) -> dict[str, str]:
    version = partial(version_of, access=access, web=Web())
    distinct = sorted(set(hrefs))
    return dict(zip(distinct, prefetch_map(version, distinct, _AT_ONCE), strict=True))


def with_versions(scenes: Sequence[Scene], source: str, access: Access) -> list[Scene]:
    """Return the scenes with the version of each file of one source, which a catalogue does not give."""
    of_source = [scene for scene in scenes if scene.source == source]
    versions = _versions((file.href for scene in of_source for file in scene.files if not file.version), access)

    def versioned(file: Asset) -> Asset:
        return replace(file, version=file.version or versions[file.href])

    return [scene.with_files(versioned) if scene.source == source else scene for scene in scenes]


def require_unchanged(scenes: Iterable[Scene], access: Access) -> None:
    """Raise an InputError if a file has changed since its scene was planned. Call it after reading them."""
    planned = {file.href: file.version for scene in scenes for file in scene.files if file.version}
    for href, version in _versions(planned, access).items():
        if version and version != planned[href]:
            raise InputError(f"{href} has changed since this run was planned. Run the period again.")
