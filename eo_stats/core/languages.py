"""Texts in English and French. Each is written as a pair where it is used, so that neither can be changed unseen."""

import re

#: A text in English, then in French.
Names = tuple[str, str]
LANGUAGES = ("en", "fr")


def pick(names: Names, language: str) -> str:
    """Return a text in one language."""
    return names[LANGUAGES.index(language)]


def both(english: str, french: str, /, **values: object) -> Names:
    """Fill in the `{fields}` of a text in each language. A value that is itself a pair gives its own language's side.

    The French gets its no-break spaces, and `de {month}` its elision. Values are left as they are.
    """
    in_english, in_french = (
        {name: value[side] if isinstance(value, tuple) else value for name, value in values.items()} for side in (0, 1)
    )
    french = re.sub(r" (?=[:;?!%»])|(?<=«) ", "\u00a0", french)
    if str(in_french.get("month")).startswith(("a", "o")):
        french = re.sub(r"\bde \{month\}", "d'{month}", french)
    return english.format_map(in_english), french.format_map(in_french)


def bilingual(names: Names, joint: str = " / ") -> str:
    """Return a text in French then in English, for a file that serves both. One that is the same comes once."""
    return joint.join(dict.fromkeys(reversed(names)))


def file_in(name: str, language: str) -> str:
    """Return the name of a file's edition in a language: `report.html`, or `report-fr.html`."""
    stem, _, suffix = name.rpartition(".")
    return name if language == LANGUAGES[0] else f"{stem}-{language}.{suffix}"
