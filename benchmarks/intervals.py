"""How often the default intervals hold the truth, and what the map saves, over redraws on real populations."""

import os
from dataclasses import dataclass

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.features import rasterize

from benchmarks import workspaces
from benchmarks.common import real_data, show
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.rasters import Reader
from eo_stats.demo.world import smooth_noise
from eo_stats.estimation.allocation import design_points, draw_ranks
from eo_stats.estimation.intervals import Z
from eo_stats.estimation.land_use import Frame, Survey, estimate_areas
from eo_stats.estimation.orchards import OrchardSurvey
from eo_stats.preprocessing.labels import RasterLabels
from eo_stats.products.fieldwork import frame_of
from eo_stats.products.land_cover import CHANCES
from eo_stats.products.orchard_map import OrchardMap
from eo_stats.products.plots import counts_in
from eo_stats.products.points import DEFAULT_SIZE, SURE
from eo_stats.structures.places import Places

REDRAWS = int(os.environ.get("REDRAWS", 1000))
SIZE = int(os.environ.get("POINTS", DEFAULT_SIZE))


@dataclass
class Population:
    """Every unit's `ref_class`, `map_class`, `commune`, `p_<class>`, and the row of `cells` that it is in."""

    units: pd.DataFrame
    cells: pd.DataFrame
    nomenclature: str


def corine(damage: float) -> Population:
    """CORINE in the Lot. Its map is a simulated one: a blurred, displaced copy, with patches of noise."""
    folder, rng = real_data() / "data/land-cover", np.random.default_rng(0)
    with rasterio.open(folder / "corine-lot/CLC2018_Lot.tif") as raster:
        cover = np.nan_to_num(raster.read(1)).astype(int)
        communes = gpd.read_file(folder / "france-admin/communes-46-lot.geojson").to_crs(raster.crs)
        commune = rasterize(
            zip(communes.geometry, communes.index, strict=True),
            cover.shape,
            -1,
            transform=raster.transform,
            dtype="int32",
        )
    inside = (commune >= 0) & (cover > 0)
    codes, counts = np.unique(cover[inside], return_counts=True)
    scores = [
        5 * cv2.GaussianBlur(np.roll(cover == code, int(damage), 0).astype(np.float32), (0, 0), damage)
        + damage * smooth_noise(cover.shape, 8, rng)
        + 0.6 * np.log(count)
        for code, count in zip(codes, counts, strict=True)
    ]
    odds = np.exp(np.array(scores)[:, inside].T)
    chances = odds / odds.sum(1, keepdims=True)
    units = pd.DataFrame(chances, columns=[f"p_{code}" for code in codes])
    units = units.assign(
        ref_class=cover[inside].astype(str),
        map_class=codes[chances.argmax(1)].astype(str),
        commune=communes["code"].to_numpy()[commune[inside]],
    )
    kind = units["map_class"] + np.where(chances.max(1) * 100 >= SURE, "", " doubtful")
    grouped = (
        units.filter(like="p_")
        .drop(columns="map_class")
        .add_prefix("sum_")
        .assign(n_units=1, size=1.0, available=1)
        .groupby(kind.rename("kind"))
    )
    return Population(
        units.assign(cell=grouped.ngroup()),
        grouped.sum().reset_index().assign(zone="total", fixed=False, boost=1.0),
        "corine44",
    )


def flair() -> Population:
    """Every pixel of the FLAIR workspace, with its U-Net's map and the strata that the product makes of it."""
    workspace, _ = workspaces.run("flair-herault")
    frame, parts = frame_of(workspace, "land_use", None), []
    with Reader() as reader:
        labels = RasterLabels(list(reader.access.find(frame.plan.settings.reference[0].file)), reader)
        for name in frame.plan.tiles:
            tile, cell, _ = frame.pixels(name)
            part = pd.DataFrame(tile.read(CHANCES).T / np.float32(100), columns=[f"p_{code}" for code in frame.codes])
            zones = frame.plan.territory.levels["commune"]["code"].to_numpy()[tile.zones("commune")]
            classes = {
                "ref_class": labels.on(tile.box)[tile.inside].astype(str),
                "map_class": np.array(frame.codes)[tile.classes],
            }
            parts.append(part.assign(cell=cell, commune=zones, **classes))
    return Population(pd.concat(parts, ignore_index=True), frame.cells.assign(size=frame.cells["n_units"]), "flair19")


def redraw_areas(name: str, population: Population) -> None:
    units = population.units.assign(territory="total", area_ha=1.0)
    levels = ["territory", "commune"]
    cells = units.drop(columns=["ref_class", "cell"]).groupby([*levels, "map_class"], as_index=False).sum()
    frame, design = (
        Frame(cells, levels, load_nomenclature(population.nomenclature)),
        design_points(population.cells, SIZE),
    )
    stratum = design.membership[units["cell"]].to_numpy()
    members, strata = [np.flatnonzero(stratum == h) for h in range(len(design.strata))], design.strata
    drawn = []
    for seed in range(REDRAWS):
        ranks = draw_ranks(strata["n_units"].to_numpy(), strata["drawn"].to_numpy(), seed)
        chosen = np.concatenate([rows[rank] for rows, rank in zip(members, ranks, strict=True)])
        points = units.iloc[chosen].assign(stratum=strata["stratum"].to_numpy()[stratum[chosen]])
        table = pd.concat(estimate_areas(frame, Survey(points, strata, stratified_by_map=True))).query(
            "indicator == 'area'"
        )
        drawn.append(table[["value", "se", "ci_low", "ci_high"]].to_numpy())
    value, se, low, high = np.moveaxis(drawn, 2, 0)
    counts = pd.concat([units.groupby([level, "ref_class"]).size() for level in levels])
    truth = counts.reindex(pd.MultiIndex.from_frame(table[["territory", "category"]]), fill_value=0).to_numpy()
    share, given = truth / len(units), ~np.isnan(se)
    result = table[["level", "category", "method"]].assign(
        share=share,
        coverage=((low <= truth) & (truth <= high)).sum(0) / given.sum(0).clip(1),
        wald_coverage=(np.abs(value - truth) <= Z * se).mean(0),
        width_over_wald=np.nansum(high - low, 0) / np.nansum(2 * Z * se, 0).clip(1e-9),
        points_needed=value.var(0) / (len(units) ** 2 * share * (1 - share) / SIZE).clip(1e-9),
    )
    whole = result.query("level == 'territory' and share >= 0.001").drop(columns="level")
    print(
        f"{name}: {len(units):,} units, map accuracy {(units['map_class'] == units['ref_class']).mean():.2f}, "
        f"{SIZE} points, {REDRAWS} redraws"
    )
    show(whole.sort_values("share"))
    print(
        f"Lowest coverage {whole['coverage'].min():.3f}; median share of a random sample's points needed "
        f"{whole['points_needed'].median():.2f}"
    )
    within = truth / table["territory"].map(units["commune"].value_counts()).to_numpy(float)
    # A class that the whole territory lacks would only flatter the coverage.
    present = result["category"].isin(units["ref_class"]).to_numpy()
    communes = result.assign(within=within)[(result["level"] == "commune").to_numpy() & given.any(0) & present]
    bands = pd.cut(
        communes["within"], [-1, 0, 0.01, 0.1, 1], labels=["absent", "under 1 %", "1 to 10 %", "over 10 %"]
    ).rename("class's share of the commune")
    show(communes.groupby(["method", bands], observed=True)["coverage"].agg(["mean", "median", "size"]).reset_index())
    print(f"Mean coverage over communes and classes {communes['coverage'].mean():.3f}\n")


def redraw_trees() -> None:
    workspace, _ = workspaces.run("puglia-olive")
    frame = frame_of(workspace, "orchards", None)
    crowns = gpd.read_file(real_data() / "data/trees/puglia-olive-20cm/crowns.geojson")
    plots = frame.plots.assign(
        counted=counts_in(frame.shapes(frame.plots), shapely.get_coordinates(crowns.envelope.centroid.to_numpy()))
    )
    (strata, membership), truth, rows = frame.design(), plots["counted"].sum(), []
    plots["stratum"] = strata["stratum"].to_numpy()[membership]
    shapes, found = frame.shapes(plots), OrchardMap(frame.plan, frame.trees_key)
    signs = found.signs(shapes, Places(found.places).owners(shapes)).groupby("shape").sum(numeric_only=True)
    plots = plots[["stratum", "counted"]].join(signs).fillna(0).assign(planted=np.nan)
    whole = plots[signs.columns].sum().to_frame().T
    for seed in range(REDRAWS):
        ranks = draw_ranks(strata["n_units"].to_numpy(), strata["drawn"].to_numpy(), seed)
        sample = plots.iloc[np.concatenate([np.flatnonzero(membership == h)[rank] for h, rank in enumerate(ranks)])]
        rows.append(OrchardSurvey(sample, strata, whole.iloc[0]).rows(whole, None, "")["trees"])
    table, size = pd.concat(rows), strata["drawn"].sum()
    random = len(plots) ** 2 * (1 - size / len(plots)) * plots["counted"].var() / size
    summary = {
        "plots": len(plots),
        "sampled": size,
        "truth": truth,
        "detected": plots["crowns"].sum(),
        "mean estimate": table["value"].mean(),
        "coverage": ((table["ci_low"] <= truth) & (truth <= table["ci_high"])).mean(),
        "Wald's coverage": ((table["value"] - truth).abs() <= Z * table["se"]).mean(),
        "width over Wald": (table["ci_high"] - table["ci_low"]).mean() / (2 * Z * table["se"].mean()),
        "plots needed": table["value"].var() / random,
    }
    show([summary])


def main() -> None:
    for damage in (1.5, 1.1, 0.75):
        redraw_areas("CORINE in the Lot, with a simulated map", corine(damage))
    redraw_areas("FLAIR, with a U-Net's map", flair())
    redraw_trees()
