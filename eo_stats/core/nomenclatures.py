"""Lists of land-cover classes: the built-in ones, and users' own."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.tables import Table, read_table
from eo_stats.core.text import code_key

CODE_LISTS = Path(__file__).parent / "codelists"
MAX_CLASSES = 500
LARGEST_VALUE = 9999
ROLES = ("artificial", "forest", "water")
_ALIASES = {"label": "label_en", "libelle": "label_en", "color": "colour", "couleur": "colour"}
_COLOURS = "4e79a7 f28e2b 59a14f e15759 76b7b2 edc948 b07aa1 9c755f ff9da7 bab0ac 1b5e20 8cd17d 86bcb6"


@dataclass(frozen=True)
class Category:
    """A class, or a group of classes.

    Attributes:
        code: As published; always text.
        label_en: Its English name.
        label_fr: Its French name.
        value: Its number in rasters.
        colour: As `#rrggbb`.
        group: The code of the group that it belongs to, if any.
        role: One of `ROLES`, if derived indicators should count it as such.
    """

    code: str
    label_en: str
    label_fr: str
    value: int = 0
    colour: str = "#999999"
    group: str = ""
    role: str = ""


@dataclass(frozen=True)
class Nomenclature:
    """Mutually exclusive classes, and optional groups of them.

    Attributes:
        name: That of its file, without the suffix.
        classes: In the file's order.
        groups: In the order of their first classes.
        built_in: Whether it ships with the package, and so never changes.
        values_stated: Whether the file gives the classes' raster values in a column.
        plain_numbers: Whether the file writes every code in one to four digits, and nothing else.
    """

    name: str
    classes: tuple[Category, ...]
    groups: tuple[Category, ...] = ()
    built_in: bool = False
    values_stated: bool = False
    plain_numbers: bool = False

    @property
    def codes(self) -> list[str]:
        """The classes' codes, in order."""
        return [category.code for category in self.classes]

    @property
    def codes_are_values(self) -> bool:
        """Whether rasters hold the codes themselves."""
        return all(code_key(category.code) == str(category.value) for category in self.classes)

    def respelt(self, codes: pd.Series) -> pd.Series:
        """Return stored codes as they are written here: `11.0` and `011` may be `11`. Others stay as they are."""
        by_key = {code_key(code): code for code in self.codes}
        written = {code: by_key.get(code_key(code), code) for code in codes.dropna().unique()}
        return codes.map(written).astype(object)

    @cached_property
    def code_of_value(self) -> dict[int, str]:
        """The code for each raster value."""
        return {category.value: category.code for category in self.classes}

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The code for each way to name a class: by its code, or by a label."""
        labels = {label: c.code for c in self.classes for label in (c.label_en, c.label_fr)}
        return labels | {category.code: category.code for category in self.classes}


def built_in() -> list[str]:
    """Return the names of the code lists that ship with the package."""
    return sorted(path.stem for path in CODE_LISTS.glob("*.csv"))


def load_nomenclature(name: str) -> Nomenclature:
    """Load a built-in code list by its name, or a user's by its path."""
    path = CODE_LISTS / f"{name}.csv" if name in built_in() else Path(name)
    if not path.suffix:
        raise InputError(
            f"'{path.name}' is neither a built-in nomenclature nor a file. {suggest(path.name, built_in())}"
        )
    table = read_table(path, ["code", "label_en"], _ALIASES, (MAX_CLASSES, "classes", "Group them, with a crosswalk."))
    codes = _without_decimals(table.unique("code")).tolist()
    english = table.unique("label_en").tolist()

    def column(key: str, default: list[str]) -> list[str]:
        given = table.cells[key].tolist() if table.has(key) else default
        return [cell or fallback for cell, fallback in zip(given, default, strict=True)]

    blank = [""] * len(codes)
    roles = (
        table.choices("role", {role: role for role in ROLES}, "a role", optional=True) if table.has("role") else blank
    )
    colours = column("colour", [default_colour(index) for index in range(len(codes))])
    _check_colours(table)
    group_codes = _without_decimals(pd.Series(column("group_code", blank))).tolist()
    rows = zip(
        codes,
        english,
        column("label_fr", english),
        _values(table, codes),
        colours,
        group_codes,
        [role or "" for role in roles],
        strict=True,
    )
    classes = tuple(Category(*row) for row in rows)
    group_english = column("group_label_en", column("group_label", column("group_label_fr", group_codes)))
    named = zip(group_codes, group_english, column("group_label_fr", group_english), strict=True)
    groups = {code: Category(code, en, fr) for code, en, fr in reversed(list(named)) if code}
    return Nomenclature(
        path.stem,
        classes,
        tuple(groups[code] for code in dict.fromkeys(group_codes) if code),
        built_in=name in built_in(),
        values_stated=table.has("raster_value"),
        plain_numbers=_are_values(table.cells["code"].tolist()),
    )


def default_colour(index: int) -> str:
    """Return a colour for a class that has none of its own."""
    colours = _COLOURS.split()
    return f"#{colours[index % len(colours)]}"


def _check_colours(table: Table) -> None:
    if table.has("colour"):
        wrong = ~table.cells["colour"].str.fullmatch(r"(#[0-9a-fA-F]{6})?")
        if wrong.any():
            raise table.refuse(wrong.idxmax(), "write the colour as #rrggbb, as in #1b5e20.")


def _without_decimals(codes: pd.Series) -> pd.Series:
    """Return whole codes without the `.0` that a program added. Beside `1.1`, the code `1.0` is left alone."""
    bare = codes.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    return bare if bare.str.fullmatch(r"\d*").all() else codes


def _are_values(codes: list[str]) -> bool:
    return all(re.fullmatch(r"\d{1,4}", code) for code in codes)


def _values(table: Table, codes: list[str]) -> list[int]:
    """Return the classes' raster values: those stated, else their codes if those are all numbers, else their ranks."""
    if not table.has("raster_value"):
        return [int(code) for code in codes] if _are_values(codes) else list(range(1, len(codes) + 1))
    values = table.numbers("raster_value", whole=True)
    if values.max() > LARGEST_VALUE:
        raise table.refuse(values.idxmax(), f"raster_value is above {LARGEST_VALUE}. Use a crosswalk for such rasters.")
    table.unique("raster_value")
    return values.astype(int).tolist()
