"""Finding the zone that a user names."""

import pandas as pd

from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.text import code_key


def zones_of_level(zones: pd.DataFrame, level: str) -> pd.DataFrame:
    """Return those zones, given by `level`, `code` and `name`, that have a level."""
    own = zones[zones["level"].map(code_key) == code_key(level)]
    if own.empty:
        raise InputError(f"There is no level '{level}'. {suggest(level, zones['level'].unique())}")
    return own


def zone_named(zones: pd.DataFrame, wanted: str | None, level: str | None) -> pd.Series:
    """Return the one zone that has a code or a name; by default the first, which is the whole territory."""
    if level is not None:
        zones = zones_of_level(zones, level)
        if wanted is None and len(zones) > 1:
            raise InputError(f"Name one zone of the level {level}, with --zone: {listing(zones['name'])}.")
    if wanted is None:
        return zones.iloc[0]
    found = zones[zones["code"] == wanted]
    if found.empty:
        found = zones[(zones[["code", "name"]].map(code_key) == code_key(wanted)).any(axis=1)]
    if found.empty:
        raise InputError(f"There is no zone '{wanted}'. {suggest(wanted, [*zones['name'], *zones['code']])}")
    if len(found) > 1:
        which = listing(f"{zone.level} {zone.code}" for zone in found.itertuples())
        raise InputError(f"'{wanted}' names several zones: {which}. Give its code, and its level with --level.")
    return found.iloc[0]
