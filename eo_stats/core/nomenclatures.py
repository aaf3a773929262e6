"""Lists of land-cover classes: the built-in ones, and users' own."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.tables import Table, read_table

CODE_LISTS = Path(__file__).parent / "codelists"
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
    """Classes that share out the ground, and optional groups of them."""

    name: str
    classes: tuple[Category, ...]
    groups: tuple[Category, ...] = ()

    @property
    def codes(self) -> list[str]:
        """The classes' codes, in order."""
        return [category.code for category in self.classes]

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
    table = read_table(path, ["code", "label_en"], _ALIASES)
    codes, english = table.unique("code").tolist(), table.unique("label_en").tolist()

    def column(key: str, default: list[str]) -> list[str]:
        given = table.cells[key].tolist() if table.has(key) else default
        return [cell or fallback for cell, fallback in zip(given, default, strict=True)]

    blank = [""] * len(codes)
    roles = (
        table.choices("role", {role: role for role in ROLES}, "a role", optional=True) if table.has("role") else blank
    )
    colours = column("colour", [default_colour(index) for index in range(len(codes))])
    _check_colours(table)
    group_codes = column("group_code", blank)
    rows = zip(
        codes,
        english,
        column("label_fr", english),
        _values(table),
        colours,
        group_codes,
        [role or "" for role in roles],
        strict=True,
    )
    classes = tuple(Category(*row) for row in rows)
    group_english = column("group_label_en", column("group_label", column("group_label_fr", group_codes)))
    named = zip(group_codes, group_english, column("group_label_fr", group_english), strict=True)
    groups = {code: Category(code, en, fr) for code, en, fr in reversed(list(named)) if code}
    return Nomenclature(path.stem, classes, tuple(groups[code] for code in dict.fromkeys(group_codes) if code))


def default_colour(index: int) -> str:
    """Return a colour for a class that has none of its own."""
    colours = _COLOURS.split()
    return f"#{colours[index % len(colours)]}"


def _check_colours(table: Table) -> None:
    if table.has("colour"):
        wrong = ~table.cells["colour"].str.fullmatch(r"(#[0-9a-fA-F]{6})?")
        if wrong.any():
            raise table.refuse(wrong.idxmax(), "write the colour as #rrggbb, as in #1b5e20.")


def _values(table: Table) -> list[int]:
    """Return the classes' raster values: their codes if those are all numbers, else their ranks."""
    codes = table.cells["code"]
    if not codes.str.fullmatch(r"\d{1,4}").all():
        return list(range(1, len(codes) + 1))
    return codes.astype(int).tolist()
