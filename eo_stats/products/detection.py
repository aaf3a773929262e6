"""The orchards product's analysis: each tile's trees, and then the territory's, each tree once."""

from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.frames import read_frame
from eo_stats.core.grid import Tile, outline_of
from eo_stats.core.store import Facts
from eo_stats.models.annotation_formats import SIDES
from eo_stats.models.detections import centres, distinct, find_trees, on_ground
from eo_stats.products.champion import Model
from eo_stats.products.imagery import gather, open_imagery, with_neighbours
from eo_stats.products.plan import Plan
from eo_stats.structures.rows import find_rows

TREES, _ROWS = "trees.parquet", "rows.parquet"
# No crown reaches further than this many pixels into the next tile.
_REACH = 128


def detect_batch(plan: Plan, imagery_key: str, model_key: str, batch: int) -> str:
    """Detect the trees of a batch of tiles, and return the key of their list."""
    images, model = plan.store.read(imagery_key)["tiles"], Model(plan.store, model_key)
    made = {
        tile.name: {"trees": _detect(plan, tile, images, model), "rows": rows_of(plan, tile, images)}
        for tile in plan.batch(batch, "Detecting trees of")
    }
    return plan.keep({"tiles": made})


def _detect(plan: Plan, tile: Tile, images: dict[str, str], model: Model) -> str:
    context, box = with_neighbours(images, tile), plan.grid.box(tile)

    def build(folder: Path) -> Facts:
        with open_imagery(plan, context) as image:
            seen, pixels = image.suited_to(model.card, model.facts["label"]), image.at(model.card.resolution, box)
            found = find_trees(model.runner, seen.read, pixels, alone=False)
        labels = np.array(model.card.classes, object)[found[:, 4].astype(int)]
        table = pd.DataFrame(on_ground(found, pixels), columns=SIDES)
        table.assign(score=found[:, 5], label=labels).to_parquet(folder / TREES)
        return {"trees": len(table)}

    # The period is not among the inputs: a month without a new flight finds its trees already there.
    inputs = {"images": context, "model": model.key}
    return plan.store.step(f"detections/{tile.name}", inputs, build, revision=2).file(TREES)


def rows_of(plan: Plan, tile: Tile, images: dict[str, str]) -> str:
    """Return the key of a tile's striped squares."""
    context = with_neighbours(images, tile)

    def build(folder: Path) -> Facts:
        with open_imagery(plan, context) as image:
            find_rows(image.read, plan.grid.box(tile), plan.grid.resolution).to_parquet(folder / _ROWS)
        return {}

    return plan.store.step(f"rows/{tile.name}", {"images": context}, build, revision=1).file(_ROWS)


def merge_trees(plan: Plan, imagery_key: str, model_key: str, batch_keys: Sequence[str]) -> str:
    """Keep each tree of the territory once, and return the key of them all."""
    tiles = gather(plan, batch_keys)

    def build(folder: Path) -> Facts:
        inner, rims = [], []
        for name, facts in tiles.items():
            trees = read_frame(plan.store, facts["trees"])
            core = outline_of(plan.grid.box(plan.tiles[name])).buffer(-_REACH * plan.grid.resolution)
            deep = shapely.contains_xy(core, centres(trees[SIDES].to_numpy()))
            inner.append(trees[deep])
            rims.append(trees[~deep])
        rim = pd.concat(rims, ignore_index=True)
        trees = pd.concat([*inner, rim[distinct(rim[SIDES].to_numpy(), rim["score"].to_numpy())]], ignore_index=True)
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
    progress.done(f"Detected {merged.facts['trees']:,} trees.")
    return merged.key
