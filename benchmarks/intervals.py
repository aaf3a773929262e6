"""How often the default intervals hold the truth, and what the map saves, over redraws on real populations."""

import os
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.features import rasterize

from benchmarks import scenarios, workspaces
from benchmarks.common import real_data, show
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.earth.geo.point_index import counts_in
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.orchards.estimators import OrchardTable
from eo_stats.earth.orchards.orchard_cells import OrchardCells
from eo_stats.earth.orchards.orchard_map import OrchardMap
from eo_stats.earth.orchards.plot_totals import AREA, TREES, PlotSample
from eo_stats.earth.preprocessing.training_labels import RasterLabels
from eo_stats.earth.tiles.class_maps import PROBABILITIES
from eo_stats.estimation.allocation import draw_ranks
from eo_stats.estimation.intervals import Z
from eo_stats.estimation.table import KEYS, finish
from eo_stats.pipeline.product import product_named
from tests.earth.land_use.scenarios import Population, beside, with_simulated_map

REDRAWS = int(os.environ.get("REDRAWS", 1000))
#: For the communes, the plots and the scenarios, whose tables take longer.
FEWER = max(REDRAWS // 5, 2)


def corine(damage: float) -> Population:
    """CORINE in the Lot, with a simulated map. Its cantons are made up: seven bands of communes."""
    folder = real_data() / "data/land-cover"
    with rasterio.open(folder / "corine-lot/CLC2018_Lot.tif") as raster:
        cover = np.nan_to_num(raster.read(1)).astype(int)
        communes = gpd.read_file(folder / "france-admin/communes-46-lot.geojson").to_crs(raster.crs)
        shapes = zip(communes.geometry, communes.index, strict=True)
        commune = rasterize(shapes, cover.shape, -1, transform=raster.transform, dtype="int32")
    cantons = pd.qcut(communes.centroid.y, 7, labels=False).astype(str)
    zones = {"commune": communes["code"].to_numpy()[commune], "canton": cantons.to_numpy()[commune]}
    units = with_simulated_map(cover, (commune >= 0) & (cover > 0), damage, **zones)
    return Population(units, load_nomenclature("corine44"), ("commune",))


@dataclass
class Stratified(Population):
    """Ground with the product's own candidates for strata; each unit has the `cell` that it is in."""

    cells: pd.DataFrame | None = None

    def candidates(self) -> tuple[pd.DataFrame, pd.Series]:
        return self.cells, self.units["cell"]


def flair() -> Population:
    """Every pixel of the FLAIR workspace, with its U-Net's map and the strata that the product makes of it."""
    workspace, _ = workspaces.run("flair-herault")
    frame = product_named("land_use").sampled().frame(workspace, None)
    parts = []
    with Reader() as reader:
        labels = RasterLabels(list(reader.access.find(frame.plan.settings.reference[0].file)), reader)
        for name in frame.plan.tiles:
            tile, cell, _ = frame.pixels(name)
            part = pd.DataFrame(
                tile.read(PROBABILITIES).T / np.float32(100), columns=[f"p_{code}" for code in frame.codes]
            )
            zones = frame.plan.territory.levels["commune"]["code"].to_numpy()[tile.zones("commune")]
            classes = {
                "ref_class": labels.on(tile.box)[tile.inside].astype(str),
                "map_class": np.array(frame.codes)[tile.classes],
            }
            parts.append(part.assign(cell=cell, commune=zones, **classes))
    cells = frame.cells.assign(size=frame.cells["n_units"])
    return Stratified(pd.concat(parts, ignore_index=True), load_nomenclature("flair19"), ("commune",), cells=cells)


def redraw_areas(name: str, ground: Population) -> None:
    units = ground.units
    table = replace(ground, levels=()).areas(REDRAWS)
    accuracy = (units["map_class"] == units["ref_class"]).mean()
    print(f"{name}: {len(units):,} units, map accuracy {accuracy:.2f}, {ground.size} points, {REDRAWS} redraws")
    whole = table[(table["level"] == "territory") & (table["truth"] >= 0.001 * len(units))]
    classes = whole.assign(
        wald=(whole["value"] - whole["truth"]).abs() <= Z * whole["se"], width=whole["ci_high"] - whole["ci_low"]
    ).groupby("category")
    share = classes["truth"].first() / len(units)
    summary = {
        "share": share,
        "coverage": classes["covered"].mean(),
        "wald_coverage": classes["wald"].mean(),
        "width_over_wald": classes["width"].sum() / (2 * Z * classes["se"].sum()),
        "points_needed": classes["value"].var() / (len(units) ** 2 * share * (1 - share) / ground.size),
    }
    show(pd.DataFrame(summary).sort_values("share").reset_index())
    communes = ground.areas(FEWER).query("level == 'commune' and se.notna()")
    coverage = communes.groupby(KEYS)["covered"].mean()
    present = communes.groupby(KEYS)["truth"].first() > 0
    show(
        [
            {
                "lowest coverage": summary["coverage"].min(),
                "Wald's lowest": summary["wald_coverage"].min(),
                "points needed": summary["points_needed"].median(),
                "by commune": coverage.mean(),
                "where the class is present": coverage[present].mean(),
            }
        ]
    )


def redraw_plots() -> None:
    """Puglia's groves. Their area is taken two ways: all their ground, and that within 3 m of an annotated crown."""
    workspace, _ = workspaces.run("puglia-olive")
    frame = product_named("orchards").sampled().frame(workspace, None)
    crowns = gpd.read_file(real_data() / "data/trees/puglia-olive-20cm/crowns.geojson").envelope
    shapes = frame.shapes(frame.plots)
    (strata, membership) = frame.design()
    plots = pd.DataFrame({"stratum": strata["stratum"].to_numpy()[membership]})
    plots[TREES] = counts_in(shapes, shapely.get_coordinates(crowns.centroid.to_numpy()))
    near = shapely.intersection(shapes, crowns.buffer(3).union_all())
    cells = OrchardCells(OrchardMap(frame.plan, frame.trees_key))
    levels = list(frame.plan.territory.levels)
    places = shapely.get_coordinates(shapely.point_on_surface(shapes)).T
    print(f"Puglia: {len(plots)} plots, {strata['drawn'].sum()} drawn, {FEWER} redraws")
    for name, planted, size in (("all", shapes, None), ("all", shapes, 40), ("near crowns", near, 40)):
        every = cells.sample(plots.assign(**{AREA: shapely.area(planted) / 100}), shapes, strata)
        drawn = frame.design(size)
        table = pd.concat([_plot_figures(cells, levels, every, *drawn, seed) for seed in range(FEWER)])
        truth = {}
        for level in levels:
            sums = every.plots.groupby(frame.plan.territory.zone_numbers(level, *places))[[TREES, AREA]].sum()
            values = {"trees": sums[TREES], "area": sums[AREA] / 100, "density": 100 * sums[TREES] / sums[AREA]}
            truth |= {(level, indicator): own for indicator, own in values.items()}
        keys = pd.MultiIndex.from_frame(table[["level", "indicator", "territory"]])
        table = beside(table, pd.concat(truth).reindex(keys).to_numpy())
        table["good"] = table["quality"] == "good"
        table["width"] = (table["ci_high"] - table["ci_low"]) / table["truth"]
        table["error"] = (table["value"] / table["truth"] - 1).abs()
        print(f"Orchard area: {name}; {drawn[0]['drawn'].sum()} plots")
        show(table.groupby(["level", "indicator"])[["covered", "good", "width", "error"]].mean().reset_index())


def _plot_figures(
    cells: OrchardCells, levels: list[str], every: PlotSample, strata: pd.DataFrame, membership: np.ndarray, seed: int
) -> pd.DataFrame:
    ranks = draw_ranks(strata["n_units"].to_numpy(), strata["drawn"].to_numpy(), seed)
    chosen = pd.Index(np.concatenate([np.flatnonzero(membership == h)[rank] for h, rank in enumerate(ranks)]))
    plots = every.plots.iloc[chosen].assign(stratum=strata["stratum"].to_numpy()[membership[chosen]])
    parts = every.parts.assign(plot=chosen.get_indexer(every.parts["plot"])).query("plot >= 0").reset_index(drop=True)
    sample = replace(every, plots=plots.reset_index(drop=True), parts=parts, strata=strata)
    table = OrchardTable(cells.cells, levels, sample, "map_count")
    return finish([rows.assign(level=level) for level in levels for rows in table.totals(level)])


def main() -> None:
    for damage in (1.5, 1.1, 0.75):
        redraw_areas("CORINE in the Lot, with a simulated map", corine(damage))
    redraw_areas("FLAIR, with a U-Net's map", flair())
    redraw_plots()
    scenarios.land_use(corine(1.1), FEWER)
    scenarios.orchards(FEWER)
