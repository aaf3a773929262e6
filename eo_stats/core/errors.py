"""The errors that users see: each message names the file, the value and the way out."""

import difflib
import re
from collections.abc import Iterable

from eo_stats.core.text import fold


class EoStatsError(Exception):
    """A fault that the user can correct. Commands print its message and no traceback."""

    #: Whether the same work may succeed later, so that Airflow should retry it.
    transient = False

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ConfigError(EoStatsError):
    """The workspace's settings are wrong."""


class InputError(EoStatsError):
    """A file or an argument is missing, unreadable or holds a wrong value."""


class CoverageError(EoStatsError):
    """There is too little imagery to publish the period."""


class ModelError(EoStatsError):
    """A model is missing, or does not suit its input."""


class DesignError(EoStatsError):
    """The sample cannot support the estimate."""


class SourceError(EoStatsError):
    """An outside service or a scene could not be read."""

    transient = True


class StoreError(EoStatsError):
    """The store or the tracking server could not be used."""

    transient = True


class DamageError(StoreError):
    """A stored file is missing, or is not as it was written."""


def redact(text: str) -> str:
    """Remove passwords and query strings, which may hold signatures, from the addresses in a text."""
    text = re.sub(r"(://)[^/\s@]+@", r"\1", text)
    return re.sub(r"\?[\w%.-]+=[^\s'\"]*", "", text)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else lists the choices."""
    by_case = {fold(choice): choice for choice in choices}
    close = difflib.get_close_matches(fold(word), by_case, n=1)
    if close:
        return f"Did you mean '{by_case[close[0]]}'?"
    return f"Choose among: {listing(by_case.values(), 25)}."


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Join values for a message, cutting a long list short."""
    texts = [str(value) for value in values]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return (", ".join(texts[:limit]) or "none") + rest


def first_cause(error: BaseException) -> str:
    """Return the first line of the error that started a chain of errors."""
    while error.__cause__ is not None:
        error = error.__cause__
    return (str(error).strip().splitlines() or [type(error).__name__])[0].partition(".;")[0].rstrip(".")[:300]
