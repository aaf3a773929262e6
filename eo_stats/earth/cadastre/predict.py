"""The cadastre product's analysis: the outlines of the buildings that the imagery shows."""

from collections.abc import Callable, Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize, shapes
from scipy import ndimage

from eo_stats.core import progress
from eo_stats.core.errors import ModelError, listing
from eo_stats.earth.cadastre.matching import CONFIDENCE_THRESHOLD
from eo_stats.earth.cadastre.settings import CadastreSettings
from eo_stats.earth.geo.grid import Tile, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.preprocessing.training_labels import UNLABELLED
from eo_stats.earth.tiles.class_maps import CLASSES, CONFIDENCE, Mapper
from eo_stats.earth.tiles.compositing import gather
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import MergedTiles

#: The legend of a model that was trained on footprints.
BUILDINGS = "buildings"
_BUILT = 1
_OPEN = 2
OUTLINES = "buildings.parquet"
ROOFS = "sure.parquet"
_BUILDING_CLASSES = {BUILDINGS: [_BUILT], "flair19": [1], "teruti13": [11]}
# Square metres under which a patch is noise.
_SPECK = 4


def cadastre_settings(plan: Plan) -> CadastreSettings:
    """Return the settings of a cadastre run."""
    assert isinstance(plan.settings, CadastreSettings)
    return plan.settings


def footprint_labels(layers: Sequence[np.ndarray], margins: Sequence[float]) -> Callable[[GeoBox], np.ndarray]:
    """Return a reader of training labels in which every pixel without a footprint is open land.

    Args:
        layers: Arrays of buildings' footprints, in the run's CRS.
        margins: For each layer, the metres on each side of an outline that are left unlabelled.

    Returns:
        A function that gives a box's labels as (rows, columns).
    """
    footprints = shapely.STRtree(np.concatenate(layers))
    widths = np.repeat(margins, [len(layer) for layer in layers])

    def read(box: GeoBox) -> np.ndarray:
        near = footprints.query(outline_of(box).buffer(max(margins)))
        rings = shapely.buffer(shapely.boundary(footprints.geometries[near]), widths[near])
        drawn = [(shape, _BUILT) for shape in footprints.geometries[near]]
        drawn += [(ring, UNLABELLED) for ring in rings if not ring.is_empty]
        return rasterize(drawn, box.shape, _OPEN, transform=box.affine, dtype="int16")

    return read


def _building_classes(plan: Plan, model: ImageModel) -> list[int]:
    values = cadastre_settings(plan).building_classes or _BUILDING_CLASSES.get(str(model.card.nomenclature), [])
    if not values or not {str(value) for value in values} <= set(model.card.classes):
        raise ModelError(
            f"{model.metadata['label']} has the classes {listing(model.card.classes, 20)}. "
            "List those that are buildings in cadastre.building_classes, or name another model."
        )
    return values


def outline_batch(plan: Plan, imagery_key: str, model_key: str, batch: int) -> str:
    """Map a batch of tiles and outline their buildings, and return the key of their list."""
    model = ImageModel(plan.store, model_key)
    mapper = Mapper(plan, imagery_key, model)
    values = _building_classes(plan, model)
    made = {
        tile.name: {"buildings": _outline(plan, tile, mapper.map(tile), values)}
        for tile in plan.batch(batch, "Finding the buildings of")
    }
    return plan.keep({"tiles": made})


def _outline(plan: Plan, tile: Tile, map_key: str, values: list[int]) -> str:
    def build(folder: Path) -> None:
        with Reader(plan.store.access) as reader:
            classes, percent = (
                reader.use(plan.store.href(f"{map_key}/{name}"), lambda dataset: dataset.read(1))
                for name in (CLASSES, CONFIDENCE)
            )
        built = np.isin(classes, values)
        patches, _ = ndimage.label(built)
        confidence = np.bincount(patches[built], percent[built]) / np.bincount(patches[built]).clip(1) / 100
        # In whole pixels of the grid, so that the halves of a building on two tiles join exactly.
        pixels = Affine(1, 0, tile.col, 0, -1, -tile.row)
        sure = built & (percent >= CONFIDENCE_THRESHOLD)
        found = list(shapes(patches, built, transform=pixels))
        roofs = shapes(patches, sure, transform=pixels)
        gpd.GeoDataFrame(geometry=[shapely.geometry.shape(shape) for shape, _ in roofs]).to_parquet(folder / ROOFS)
        gpd.GeoDataFrame(
            {"confidence": confidence[[int(patch) for _, patch in found]]},
            geometry=[shapely.geometry.shape(shape) for shape, _ in found],
        ).to_parquet(folder / OUTLINES)

    return plan.store.step(f"{map_key}/buildings", {"classes": values}, build, revision=1).key


def merge_buildings(plan: Plan, imagery_key: str, model_key: str, batch_keys: Sequence[str]) -> str:
    """Join the buildings that tiles cut, and return the key of them all."""
    keys = [tile["buildings"] for tile in gather(plan, batch_keys, dict[str, str]).values()]
    grid = plan.grid

    def build(folder: Path) -> MergedTiles:
        parts = pd.concat([read_features(plan.store, f"{key}/{OUTLINES}") for key in keys], ignore_index=True)
        roofs = pd.concat([read_features(plan.store, f"{key}/{ROOFS}") for key in keys], ignore_index=True)
        roofs.assign(geometry=roofs.make_valid().transform(lambda xy: xy * grid.resolution)).to_parquet(folder / ROOFS)
        on_seam = (parts.bounds % grid.tile_size == 0).any(axis=1)
        cut = parts[on_seam]
        joined = gpd.GeoDataFrame(geometry=shapely.get_parts(cut.union_all()))
        piece, whole = joined.sindex.query(cut.representative_point(), "intersects")
        sizes = cut.area.to_numpy()[piece]
        joined["confidence"] = np.bincount(whole, cut["confidence"].iloc[piece] * sizes) / np.bincount(whole, sizes)
        every = pd.concat([parts[~on_seam], joined], ignore_index=True)
        outlines = shapely.transform(every.simplify(0.75).make_valid().to_numpy(), lambda xy: xy * grid.resolution)
        buildings = gpd.GeoDataFrame(every[["confidence"]], geometry=outlines, crs=grid.crs)
        buildings = buildings[buildings.area >= _SPECK].reset_index(drop=True)
        buildings.to_parquet(folder / OUTLINES)
        return {"buildings": len(buildings), "model": model_key, "imagery": imagery_key}

    merged = plan.store.step("buildings/merged", {"buildings": keys, "imagery": imagery_key}, build, revision=1)
    progress.done(f"Detected {merged.metadata['buildings']:,} buildings in {plan.period}.")
    return merged.key
