"""The orchards product's analysis: each tile's trees, and then the territory's, each tree once."""

from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.parquet import read_frame
from eo_stats.earth.geo.grid import Tile, outline_of
from eo_stats.earth.models.trees.find import find_trees, in_map_coordinates
from eo_stats.earth.orchards.delineation.rows import find_rows
from eo_stats.earth.tiles.compositing import gather
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import open_imagery, with_neighbours
from eo_stats.earth.tiles.records import Imagery, MergedTiles
from eo_stats.ml.detection.annotation_formats import SIDES
from eo_stats.ml.detection.boxes import centres, non_maximum_suppression

TREES = "trees.parquet"
_ROWS = "rows.parquet"
# No crown reaches further than this many pixels into the next tile.
_REACH = 128


def detect_batch(plan: Plan, imagery_key: str, model_key: str, batch: int) -> str:
    """Detect the trees of a batch of tiles, and return the key of their list."""
    images = plan.store.record(imagery_key, Imagery)["tiles"]
    model = ImageModel(plan.store, model_key)
    made = {
        tile.name: {"trees": _detect(plan, tile, images, model), "rows": rows_of(plan, tile, images)}
        for tile in plan.batch(batch, "Detecting trees of")
    }
    return plan.keep({"tiles": made})


def _detect(plan: Plan, tile: Tile, images: dict[str, str], model: ImageModel) -> str:
    context = with_neighbours(images, tile)
    box = plan.grid.box(tile)

    def build(folder: Path) -> dict[str, int]:
        with open_imagery(plan, context) as image:
            seen = image.suited_to(model.card, model.metadata["label"])
            pixels = image.at(model.card.resolution, box)
            found = find_trees(model.runner, seen.read, pixels, whole_image=False)
        labels = np.array(model.card.classes, object)[found[:, 4].astype(int)]
        table = pd.DataFrame(in_map_coordinates(found, pixels), columns=SIDES)
        table.assign(score=found[:, 5], label=labels).to_parquet(folder / TREES)
        return {"trees": len(table)}

    # The period is not among the inputs: a month without a new flight finds its trees already there.
    inputs = {"images": context, "model": model.key}
    return plan.store.step(f"detections/{tile.name}", inputs, build, revision=2).file(TREES)


def rows_of(plan: Plan, tile: Tile, images: dict[str, str]) -> str:
    """Find the squares of a tile whose texture shows planted rows, and return the key of their table."""
    context = with_neighbours(images, tile)

    def build(folder: Path) -> None:
        with open_imagery(plan, context) as image:
            find_rows(image.read, plan.grid.box(tile), plan.grid.resolution).to_parquet(folder / _ROWS)

    return plan.store.step(f"rows/{tile.name}", {"images": context}, build, revision=1).file(_ROWS)


def merge_trees(plan: Plan, imagery_key: str, model_key: str, batch_keys: Sequence[str]) -> str:
    """Keep each tree of the territory once, and return the key of them all."""
    tiles = gather(plan, batch_keys, dict[str, str])

    def build(folder: Path) -> MergedTiles:
        inner = []
        rims = []
        for name, metadata in tiles.items():
            trees = read_frame(plan.store, metadata["trees"])
            core = outline_of(plan.grid.box(plan.tiles[name])).buffer(-_REACH * plan.grid.resolution)
            deep = shapely.contains_xy(core, centres(trees[SIDES].to_numpy()))
            inner.append(trees[deep])
            rims.append(trees[~deep])
        rim = pd.concat(rims, ignore_index=True)
        trees = pd.concat(
            [*inner, rim[non_maximum_suppression(rim[SIDES].to_numpy(), rim["score"].to_numpy())]], ignore_index=True
        )
        places = centres(trees[SIDES].to_numpy())
        trees = trees.assign(x=places[:, 0], y=places[:, 1])[shapely.intersects_xy(plan.territory.outline, places)]
        crowns = shapely.box(*trees[SIDES].to_numpy().T)
        gpd.GeoDataFrame(trees.drop(columns=SIDES), geometry=crowns, crs=plan.grid.crs).to_parquet(folder / TREES)
        return {"trees": len(trees), "model": model_key, "imagery": imagery_key}

    inputs = {
        "trees": [tile["trees"] for tile in tiles.values()],
        # The orchards, which are kept below this output, are made from the rows too.
        "rows": [tile["rows"] for tile in tiles.values()],
        "territory": plan.territory.shape,
        "imagery": imagery_key,
    }
    merged = plan.store.step("detections/merged", inputs, build, revision=1)
    progress.done(f"Detected {merged.metadata['trees']:,} trees.")
    return merged.key
