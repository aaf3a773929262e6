"""How far a map's areas move with the season, on real land that did not change, with default settings."""

import shutil
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from benchmarks.common import ROOT, emptied, real_data, show
from tests.helpers import edit, produce, rows

# Bouconne has no image of June.
_GROWING_SEASON = {"s2-monthly-bouconne": (4, 5, 7, 8, 9, 10), "s2-flanders": (4, 5, 6, 7, 8, 9, 10)}


def cut_in_halves(home: Path) -> None:
    """Make the western half of a workspace its training region, and the eastern half its territory."""
    whole = gpd.read_file(home / "territory.geojson")
    left, bottom, right, top = whole.total_bounds
    half = shapely.box(left, bottom, (left + right) / 2, top)
    whole.clip(half).to_file(home / "west.gpkg")
    whole.difference(half).to_file(home / "east.gpkg")
    edit(home, 'area = "territory.geojson"', 'area = "west.gpkg"', '"territory.geojson"', '"east.gpkg"')


def shares(name: str, *, alone: bool = False, west: bool = False) -> pd.DataFrame:
    """Return each class's percent of the territory, in each month.

    Args:
        name: One of the workspaces of the tests.
        alone: Whether each month is mapped from its own image, by a model of August.
        west: Whether to train on the western half, and map the eastern one.
    """
    home = shutil.copytree(
        ROOT / "tests/workspaces" / name,
        emptied(f"seasons/{name}{'-alone' * alone}{'-west' * west}"),
        dirs_exist_ok=True,
    )
    settings = home / "eo-stats.toml"
    settings.write_text(settings.read_text().replace("steps = 100\n", ""))
    if alone:
        edit(home, "[land_use]\n", "[land_use]\nfill_months = 0\nmin_coverage = 0\n")
    if west:
        cut_in_halves(home)
    months = [f"2018-{month:02}" for month in _GROWING_SEASON[name]]
    areas = {month: rows(produce(home, "land_use", month).table()).set_index("label_en")["value"] for month in months}
    table = pd.DataFrame(areas)
    return 100 * table / table.sum()


def report(name: str, **options: bool) -> None:
    table = shares(name, **options)
    print(name, *options)
    show(table.assign(range=table.max(axis=1) - table.min(axis=1)).reset_index())


def main() -> None:
    real_data()
    for name in _GROWING_SEASON:
        report(name)
        report(name, alone=True)
    report("s2-flanders", west=True)
