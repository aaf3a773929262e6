"""Comparing names and codes as people type them."""

import re
import unicodedata

_WHOLE = re.compile(r"(\d+)(?:[.,]0+)?")
_DECIMAL_COMMA = re.compile(r"\d+,\d+")


def fold(text: str) -> str:
    """Return a text without letter case, accents or spare spaces, for comparing names."""
    if text.isascii():  # the identifiers of a million points
        return " ".join(text.lower().split())
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(letters.replace("\u2019", "'").casefold().split())


def code_key(text: str) -> str:
    """Return what identifies a code however a spreadsheet spelt it: `01`, `1` and `1,0` are one code."""
    if whole := _WHOLE.fullmatch(text.strip()):
        return whole[1].lstrip("0") or "0"
    key = fold(text.removeprefix("'")).rstrip(".")
    return key.replace(",", ".") if _DECIMAL_COMMA.fullmatch(key) else key


def column_key(name: str) -> str:
    """Return a column's name without letter case, accents or punctuation."""
    return re.sub(r"[^a-z0-9]+", "_", fold(name)).strip("_")
