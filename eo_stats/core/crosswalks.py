"""From the codes of a layer of labels to the values of a nomenclature's classes."""

from dataclasses import dataclass
from pathlib import Path

from eo_stats.core import limits
from eo_stats.core.errors import InputError, suggest
from eo_stats.core.nomenclatures import CODE_LISTS, Nomenclature
from eo_stats.core.tables import read_table
from eo_stats.core.text import code_key

ANY_OTHER = "*"


@dataclass(frozen=True)
class Crosswalk:
    """The class value for each code. A code that it lacks, or gives no class, is left unlabelled."""

    values: dict[str, int | None]

    def value(self, code: str) -> int | None:
        """Return the class value of a code, if it converts."""
        return self.values.get(code_key(code), self.values.get(ANY_OTHER))


def load_crosswalk(name: str, nomenclature: Nomenclature) -> Crosswalk:
    """Load a built-in crosswalk by its name, or a user's table of `code` and `class` by its path."""
    known = {path.stem: path for path in (CODE_LISTS / f"to_{nomenclature.name}").glob("*.csv")}
    path = known.get(name, Path(name))
    if not path.suffix:
        hint = suggest(name, known) if known else "Give a table with the columns code and class."
        raise InputError(f"There is no built-in crosswalk '{name}' to {nomenclature.name}. {hint}")
    most = (limits.CROSSWALK_CODES, "codes", f"Let the code {ANY_OTHER} stand for the commonest class.")
    table = read_table(path, ["code", "class"], {"classe": "class"}, most)
    classes = table.choices("class", nomenclature.spellings, f"a class of {nomenclature.name}", optional=True)
    value_of = {category.code: category.value for category in nomenclature.classes}
    pairs = zip(table.unique("code"), classes, strict=True)
    return Crosswalk({code_key(code): value_of.get(target) for code, target in pairs})
