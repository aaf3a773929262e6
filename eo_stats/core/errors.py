"""The errors that users see: each message names the file, the value and the way out."""

import difflib
import re
from collections.abc import Iterable

from eo_stats.core.languages import Names, both
from eo_stats.core.text import fold


class EoStatsError(Exception):
    """A fault that the user can correct. Commands print its message and no traceback.

    Its message is English, or a pair from `both`. Whatever can hold a month gives a pair.
    """

    #: Whether the same work may succeed later, so that Airflow should retry it.
    transient = False

    #: What is wrong, for readers of French, where the message is in English alone.
    french_summary = "L'exécution s'est arrêtée sur une erreur."

    def __init__(self, message: str | Names) -> None:
        english, french = with_french_summary(message, self.french_summary) if isinstance(message, str) else message
        super().__init__(redact(english))
        #: The message in both languages.
        self.messages: Names = (redact(english), redact(french))


class ConfigError(EoStatsError):
    """The workspace's settings are wrong."""

    french_summary = "Les paramètres sont à corriger."


class InputError(EoStatsError):
    """A file or an argument is missing, unreadable or holds a wrong value."""

    french_summary = "Un fichier ou un argument est absent, illisible ou erroné."


class CoverageError(EoStatsError):
    """There is too little imagery to publish the period."""

    french_summary = "L'imagerie ne suffit pas pour publier cette période."


class ModelError(EoStatsError):
    """A model is missing, or does not suit its input."""

    french_summary = "Le modèle est absent, ou ne convient pas aux données."


class DesignError(EoStatsError):
    """The sample cannot support the estimate."""

    french_summary = "L'échantillon ne permet pas l'estimation."


class SourceError(EoStatsError):
    """An outside service or a scene could not be read."""

    french_summary = "Un service extérieur ou une scène n'a pas pu être lu. Relancez plus tard."
    transient = True


class StoreError(EoStatsError):
    """The store or the tracking server could not be used."""

    french_summary = "Le stockage ou le serveur MLflow est inutilisable."
    transient = True


class DamageError(StoreError):
    """A stored file is missing, or is not as it was written."""

    french_summary = "Un fichier du stockage est absent ou altéré."


def with_french_summary(message: str, summary: str) -> Names:
    """Return a message that exists only in English, and for readers of French a summary followed by it."""
    return message, f"{summary} Détail, en anglais\u00a0: {message}"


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
    return listings(values, limit)[0]


def listings(values: Iterable[object], limit: int = 8) -> Names:
    """Do so in both languages."""
    texts = [str(value) for value in values]
    shown = ", ".join(texts[:limit])
    if len(texts) <= limit:
        return shown or "none", shown or "aucun"
    return both("{shown} and {count} more", "{shown} et {count} de plus", shown=shown, count=len(texts) - limit)


def first_cause(error: BaseException) -> str:
    """Return the first line of the error that started a chain of errors."""
    while error.__cause__ is not None:
        error = error.__cause__
    return (str(error).strip().splitlines() or [type(error).__name__])[0].partition(".;")[0].rstrip(".")[:300]
