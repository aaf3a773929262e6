"""The zones' population growth, from the user's table."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core.errors import InputError, listing
from eo_stats.core.tables import Table, read_table
from eo_stats.core.text import code_key, column_key
from eo_stats.estimation.table import TERRITORY

_ALIASES = {"territory": "code", "codgeo": "code", "annee": "year", "niveau": "level", "nivgeo": "level"}
# Each of these is the INSEE code of a région and of a département.
_REGIONS = {"1", "2", "3", "4", "6", "11", "24", "27", "28", "32", "44", "52", "53", "75", "76", "84", "93", "94"}
_ADD_LEVEL = "Add a column 'level' with each row's level: {}."


def population_growth(path: Path, codes: Mapping[str, pd.Series], first: int, last: int) -> dict[str, pd.Series]:
    """Return each zone's yearly rate of population growth: ln(P_last / P_first) / (last - first).

    Args:
        path: A table of `code`, `year`, `population` and, where a code could mean two zones, `level`.
        codes: The zones' codes at each level, the territory's among them.
        first: The earlier year.
        last: The later one.

    Returns:
        For each level, the rates by zone code, with NaN where a population is missing or 0. It is empty if the two
        years are the same.

    Raises:
        InputError: A code and year come twice, or a code could mean two zones.
    """
    table = read_table(path, ["code", "year", "population"], _ALIASES)
    rows = pd.DataFrame({"code": table.texts("code").map(code_key), "year": table.numbers("year", whole=True)})
    rows["level"] = _levels(table, codes) if table.has("level") else ""
    if (twice := rows.duplicated()).any():
        remedy = (
            "Keep one row." if table.has("level") else "Keep one row, or add a column 'level' if they are two zones."
        )
        raise table.refuse(twice.idxmax(), f"this code and year come twice. {remedy}")
    rows["people"] = table.numbers("population", optional=True)
    people = {}
    for level, own in codes.items():
        by_year = rows[rows["level"].isin([level, ""])].pivot(index="code", columns="year", values="people")
        people[level] = by_year.reindex(index=own.map(code_key), columns=[first, last]).set_axis(own)
    if not table.has("level"):
        _refuse_ambiguous(table, set(rows["code"]), people)
    if people[TERRITORY].isna().any(axis=None):
        whole = [own.sum() for own in people.values() if own.notna().all(axis=None)]
        if whole:
            people[TERRITORY].iloc[0] = whole[0]
        elif table.has("level") and code_key(codes[TERRITORY].iloc[0]) in set(rows["code"][rows["level"] != TERRITORY]):
            raise InputError(
                f"{table.name} has the territory's code, {codes[TERRITORY].iloc[0]}, only at other levels. "
                f"Give its rows the level '{TERRITORY}'."
            )
    if first == last:
        return {}
    return {
        level: np.log(own[last] / own[first]).where((own > 0).all(axis=1)) / (last - first)
        for level, own in people.items()
    }


def _levels(table: Table, codes: Mapping[str, pd.Series]) -> pd.Series:
    """Return each row's level. INSEE writes `DEP` or `COM`, and a national table has levels that a workspace lacks."""

    def named(text: str) -> str:
        key = column_key(text).replace("territoire", TERRITORY)
        starting = [level for level in codes if len(key) > 2 and level.startswith(key)]
        return starting[0] if len(starting) == 1 else key

    texts = table.texts("level")
    return texts.map({text: named(text) for text in texts.unique()})


def _refuse_ambiguous(table: Table, listed: set[str], people: Mapping[str, pd.DataFrame]) -> None:
    """Refuse a table without levels in which a code may be another zone's."""
    remedy = _ADD_LEVEL.format(listing(people))
    whole = people[TERRITORY]
    # A level of a single zone is the territory under another name.
    known = {level: set(own.index.map(code_key)) for level, own in people.items() if len(own) > 1 or level == TERRITORY}
    for level, own in known.items():
        for other in (name for name in known if name > level):
            if shared := own & known[other] & listed:
                raise InputError(f"{table.name}: the code {min(shared)} is both a {level} and a {other}. {remedy}")
    for level, own in people.items():
        if (own.sum() > 1.02 * whole.iloc[0]).any():
            raise InputError(
                f"{table.name}: the zones of the level {level} have more people than the territory, so the code "
                f"{whole.index[0]} means another zone there. {remedy}"
            )
    code = code_key(whole.index[0])
    peers = {other for other in listed.difference(*known.values()) if len(other) <= 2}
    if code in _REGIONS & listed and peers:
        raise InputError(
            f"{table.name} lists other territories too, and {whole.index[0]} is the code of a région and of a "
            f"département. {remedy}"
        )
