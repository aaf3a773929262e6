"""How far a map's areas move with the season, on real land that did not change, with default settings."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.warp import reproject

from benchmarks.common import ROOT, emptied, real_data, show
from eo_stats.core.workspace import Workspace
from eo_stats.earth.land_use.presentation import class_values
from eo_stats.earth.tiles.plan import Plan
from eo_stats.publication.vintages import Vintages
from tests.helpers import edit, produce, rows

# Bouconne has no image of June.
_GROWING_SEASON = {"s2-monthly-bouconne": (4, 5, 7, 8, 9, 10), "s2-flanders": (4, 5, 6, 7, 8, 9, 10)}


def cut_in_halves(home: Path, trained: str = "west") -> None:
    """Make the `west` or the `east` half of a workspace its training region, and the other its territory."""
    whole = gpd.read_file(home / "territory.geojson")
    left, bottom, right, top = whole.total_bounds
    half = shapely.box(left, bottom, (left + right) / 2, top)
    whole.clip(half).to_file(home / "west.gpkg")
    whole.difference(half).to_file(home / "east.gpkg")
    mapped = "east" if trained == "west" else "west"
    edit(home, 'area = "territory.geojson"', f'area = "{trained}.gpkg"', '"territory.geojson"', f'"{mapped}.gpkg"')


def accuracy(home: Path) -> float:
    """Return the share of the Flemish territory's declared pixels that its last map gives their declared class."""
    vintage = Vintages(Workspace.open(home).store, "land_use").get()
    plan = Plan.load(Workspace.open(home), vintage.lineage["plan"])
    box = plan.grid.box(plan.grid.cover(plan.outline.bounds))
    declared = np.zeros(box.shape, np.uint8)
    with rasterio.open(real_data() / "data/land-cover/s2-flanders/land_cover.tif") as file:
        reproject(rasterio.band(file, 1), declared, dst_transform=box.affine, dst_crs=plan.grid.crs)
    scored = plan.territory.inside(box) & np.isin(declared, [own["value"] for own in vintage.lineage["classes"]])
    return (class_values(plan, vintage.lineage["map"], box) == declared)[scored].mean()


def shares(name: str, *, alone: bool = False, half: str = "", self_training: bool = True) -> pd.DataFrame:
    """Return each class's percent of the territory, in each month.

    Args:
        name: One of the workspaces of the tests.
        alone: Whether each month is mapped from its own image, by a model of August.
        half: `west` or `east`, to train on that half and map the other.
        self_training: The setting.
    """
    home = shutil.copytree(
        ROOT / "tests/workspaces" / name,
        emptied(f"seasons/{name}{'-alone' * alone}{half}{'-supervised' * (not self_training)}"),
        dirs_exist_ok=True,
    )
    settings = home / "eo-stats.toml"
    settings.write_text(settings.read_text().replace("steps = 100\n", ""))
    if alone:
        edit(home, "[land_use]\n", "[land_use]\nfill_months = 0\nmin_coverage = 0\n")
    if half:
        cut_in_halves(home, half)
        edit(home, "[land_use]\n", f"[land_use]\nself_training = {str(self_training).lower()}\n")
    months = [f"2018-{month:02}" for month in _GROWING_SEASON[name]]
    areas = {month: rows(produce(home, "land_use", month).table()).set_index("label_en")["value"] for month in months}
    table = pd.DataFrame(areas)
    if half:
        print(f"Accuracy in October, on the half whose labels were not used: {accuracy(home):.3f}")
    return 100 * table / table.sum()


def report(name: str, **options: object) -> None:
    table = shares(name, **options)
    print(name, options)
    show(table.assign(range=table.max(axis=1) - table.min(axis=1)).reset_index())


def main() -> None:
    real_data()
    for name in _GROWING_SEASON:
        report(name)
        report(name, alone=True)
    for half in ("west", "east"):
        report("s2-flanders", half=half)
        report("s2-flanders", half=half, self_training=False)
