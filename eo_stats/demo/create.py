"""The demo's workspace, and the comparison of its published figures with the ground truth."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.features import geometry_mask

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import FILE_NAME
from eo_stats.demo.satellite import MONTHS, YEAR, write_scenes
from eo_stats.demo.valley import Valley
from eo_stats.demo.world import CRS, DEMO, FIRST_YEAR, SECOND_YEAR, World, WorldSize
from eo_stats.earth.geo.cogs import Band, RasterProfile, write_cog
from eo_stats.earth.geo.crs import hectares
from eo_stats.estimation.table import TERRITORY, TOTAL

PERIOD = Month(SECOND_YEAR, 6)
RUNS = (
    *(("land_use", month) for month in Month(FIRST_YEAR, 6).through(PERIOD)),
    ("orchards", PERIOD),
    ("cadastre", PERIOD),
)
_TRUTH = "inputs/truth.json"


def create(folder: Path, size: WorldSize = DEMO, *, offline: bool = False) -> None:
    """Write the demo's workspace, and simulate its inputs unless they are already there.

    Args:
        folder: A new or empty folder, or one that already holds the demo.
        size: The dimensions of the simulated territory.
        offline: Whether to train without ImageNet's pretrained weights, which need a download.

    Raises:
        InputError: If the folder holds something else.
    """
    inputs = folder / "inputs"
    started = folder / "inputs" / "SIMULATED.txt"
    if not started.exists() and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Give a new one, so that nothing is overwritten.")
    if not (folder / _TRUTH).exists():
        inputs.mkdir(parents=True, exist_ok=True)
        started.write_text("Every file in this folder is simulated.\n")
        _simulate(inputs, size)
    path = folder / FILE_NAME
    settings = (path if path.exists() else Path(__file__).with_name(FILE_NAME)).read_text(encoding="utf-8")
    if offline and "encoder" not in settings:
        settings = settings.replace("\nsteps = ", '\nencoder = "none"\nsteps = ')
    path.write_text(settings, encoding="utf-8")


def _simulate(inputs: Path, size: WorldSize) -> None:
    progress.doing("Simulating the landscape")
    world = World(size)
    valley = Valley(world)
    world.communes.to_file(inputs / "communes.gpkg")
    valley.trees.to_file(inputs / "trees.gpkg")
    layers = valley.layers()
    for name, features in layers.items():
        features.to_file(inputs / f"{name}.gpkg")
    areas = {
        "land-training": world.training_area,
        "orchard-training": valley.training_area,
        "orchard-territory": valley.territory,
    }
    for name, outline in areas.items():
        gpd.GeoDataFrame(geometry=[outline], crs=CRS).to_file(inputs / f"{name}.gpkg")
    for year, cover in world.truth.items():
        write_cog(inputs / f"truth-{year}.tif", cover[None], world.box, RasterProfile([Band("class")], "uint8"))
    progress.doing("Simulating Sentinel-2 scenes")
    write_scenes(world, inputs / "sentinel-2", YEAR if size == DEMO else MONTHS)
    progress.doing("Simulating an orthophoto")
    valley.write(inputs / "bd-ortho")
    outline = world.communes.union_all()
    inside = geometry_mask([outline], world.box.shape, world.box.affine, invert=True)
    area = float(hectares(outline, CRS))
    truth: dict[str, dict[str, float]] = {
        "trees": {TOTAL: int(shapely.intersects(valley.territory, valley.trees.centroid.to_numpy()).sum())}
    }
    codes, counts = np.unique(world.truth[SECOND_YEAR][inside], return_counts=True)
    truth["area"] = {str(code): area * count / counts.sum() for code, count in zip(codes, counts, strict=True)}
    truth["area"][TOTAL] = layers["orchards"].clip(valley.territory).area.sum() / 1e4
    fields = layers["cadastre-parcels"]
    houses = layers["buildings"]
    fields = fields[fields.representative_point().within(valley.territory)]
    unrecorded = int(fields.intersects(houses[~houses["recorded"]].centroid.union_all()).sum())
    truth["parcels"] = {"consistent": len(fields) - unrecorded, "built_unrecorded": unrecorded}
    (inputs.parent / _TRUTH).write_text(json.dumps(truth))
    progress.done(
        f"Simulated {area:,.0f} ha in {len(world.communes)} communes, with Sentinel-2 scenes and an orthophoto."
    )


def beside_truth(folder: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Return the whole territory's main rows of a table of `PERIOD`, with the ground truth in a column `truth`."""
    truth = json.loads((folder / _TRUTH).read_text())
    rows = table[(table["level"] == TERRITORY) & table["indicator"].isin(truth)]
    return rows.assign(truth=[truth[row.indicator].get(row.category, 0.0) for row in rows.itertuples()])
