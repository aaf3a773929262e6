"""Comparing names and codes as people type them."""

import re
import unicodedata


def fold(text: str) -> str:
    """Return a text without letter case, accents or spare spaces, for comparing names."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(letters.replace("\u2019", "'").casefold().split())


def code_key(text: str) -> str:
    """Return what identifies a code however a spreadsheet spelt it: `01`, `1` and `1,0` are one code."""
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text.strip())
    return whole[1] if whole else re.sub(r"^(\d+),(\d+)$", r"\1.\2", fold(text.removeprefix("'")).rstrip("."))


def column_key(name: str) -> str:
    """Return a column's name without letter case, accents or punctuation."""
    return re.sub(r"[^a-z0-9]+", "_", fold(name)).strip("_")
