"""The cadastre check on FLAIR's town, against a made-up register from which some real buildings are withheld."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.features import shapes

from benchmarks.common import MODELS, emptied, real_data, show, timed
from eo_stats.earth.cadastre.matching import NOT_SEEN, DetectedBuildings, Rules, check_cadastre

CRS = "EPSG:2154"
WITHHELD = 0.2
SHIFT = np.array([2.4, -1.8])
JITTER = 0.5
SETTINGS = """
name = "FLAIR, with a simulated register"
simulated = true
territory = "territory.gpkg"

[sources.flair]
kind = "orthophotos"
path = "${EO_STATS_TEST_DATA}/data/land-cover/flair-herault/urban_image_80cm.tif"
date = 2021-07-01

[cadastre]
sources = ["flair"]
resolution = 0.8
parcels = "parcels.gpkg"
buildings = "recorded.gpkg"

[cadastre.training]
area = "training.gpkg"
labels = "true.gpkg"
"""


def town() -> tuple[np.ndarray, tuple]:
    with rasterio.open(real_data() / "data/land-cover/flair-herault/urban_labels_20cm.tif") as labels:
        built = labels.read(1) == 1
        found = [shapely.geometry.shape(shape) for shape, _ in shapes(built.view(np.uint8), built, 4, labels.transform)]
        return shapely.make_valid(shapely.simplify(found, 0.3)), labels.bounds


def register(true: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the recorded buildings, and the withheld ones, both 3 m off the imagery."""
    rng = np.random.default_rng(seed)
    moves = SHIFT + rng.normal(0, JITTER, (len(true), 2))
    withheld = rng.random(len(true)) < WITHHELD
    moved = np.array([shapely.transform(shape, move.__add__) for shape, move in zip(true, moves, strict=True)])
    return moved[~withheld], moved[withheld]


def tally(checks: gpd.GeoDataFrame, withheld: np.ndarray, ground: shapely.Geometry) -> dict:
    """A flag is right if half of it lies on a withheld building, and finds one if it covers a third of it."""
    inside = checks[checks.representative_point().within(ground)]
    flags = inside[inside["finding"] != NOT_SEEN]
    wanted = withheld[(shapely.area(withheld) > 30) & shapely.contains(ground, shapely.point_on_surface(withheld))]
    right = flags.intersection(shapely.union_all(withheld).buffer(1)).area > flags.area / 2
    found = shapely.area(shapely.intersection(wanted, checks[checks["finding"] != NOT_SEEN].union_all()))
    return {
        "withheld over 30 m2": len(wanted),
        "recall": (found > shapely.area(wanted) / 3).mean(),
        "flags": len(flags),
        "precision": right.mean(),
        "precision over 30 m2": right[flags.area > 30].mean(),
        "wrongly not seen": len(inside) - len(flags),
    }


def write(folder: Path, **layers: object) -> None:
    for name, geometry in layers.items():
        gpd.GeoDataFrame(geometry=np.atleast_1d(geometry), crs=CRS).to_file(folder / f"{name}.gpkg")


def main() -> None:
    folder = emptied("cadastre")
    (true, (west, south, east, north)) = town()
    border = south + (north - south) / 4
    ground = shapely.box(west, south, east, border)
    (recorded, withheld) = register(true, 0)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(shapely.centroid([*recorded, *withheld]))))
    parcels = shapely.intersection(cells[shapely.intersects(cells, ground)], ground)
    write(folder, territory=ground, training=shapely.box(west, border, east, north), true=true)
    write(folder, recorded=recorded, parcels=parcels[shapely.area(parcels) > 0])
    score(folder, SETTINGS, true, ground)
    # The model of `land_cover`, which also sees infrared and height, and trained on none of this ground.
    other = 'model = "flair"\nbuilding_classes = [1]\nbands = ["red", "green", "blue", "nir", "elevation"]\n'
    tracking = f'[tracking]\nuri = "sqlite:///{MODELS}/mlflow/mlflow.db"\n'
    score(folder, SETTINGS.partition("[cadastre.training]")[0] + other + tracking, true, ground)


def score(folder: Path, settings: str, true: np.ndarray, ground: shapely.Geometry) -> None:
    shutil.rmtree(folder / "store", ignore_errors=True)
    (folder / "eo-stats.toml").write_text(settings)
    seconds = timed("-m", "eo_stats", "run", "cadastre", "--period", "2021-07", cwd=folder)[0]
    print(f"The run, with any training: {seconds:.0f} s")
    published = next(folder.glob("store/confidential/cadastre/*/*/cadastre.gpkg"))
    rows = [tally(gpd.read_file(published, layer="checks"), register(true, 0)[1], ground)]
    # Four more registers against the same detections.
    sure = gpd.read_parquet(next(folder.glob("store/buildings/merged/*/sure.parquet"))).geometry.to_numpy()
    survey = DetectedBuildings(gpd.read_file(published, layer="buildings"), ground, sure)
    listed = gpd.read_file(published, layer="parcels")
    for recorded, withheld in (register(true, seed) for seed in range(1, 5)):
        checks = check_cadastre(survey, listed[["parcel", "geometry"]], recorded, Rules()).checks
        rows.append(tally(checks, withheld, ground))
    show([*rows, {name: np.mean([row[name] for row in rows]) for name in rows[0]}])
