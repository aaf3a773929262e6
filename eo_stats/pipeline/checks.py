"""The checks of `eo-stats doctor`, which each say what they found or raise what is wrong."""

from collections.abc import Callable
from typing import NamedTuple

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError, redact


class Finding(NamedTuple):
    """A check's name, whether it passed (None if it could not be made), and what it has to say."""

    name: str
    passed: bool | None
    said: str


def checked(name: str, check: Callable[[], str]) -> Finding:
    """Make one check."""
    progress.doing(f"Checking: {name}")
    try:
        return Finding(name, True, redact(check()))
    except EoStatsError as error:
        return Finding(name, False, str(error))
