"""Sums of territories: how often their intervals cover, and the time to add up 101 simulated départements."""

from dataclasses import asdict, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.common import emptied, show, timed
from benchmarks.intervals import REDRAWS, corine
from eo_stats.core.local_files import scratch
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.vectors import GEOPACKAGE
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import estimate_accuracy_and_uses, estimate_areas
from eo_stats.earth.land_use.names import with_class_names
from eo_stats.estimation.table import finish
from eo_stats.publication.vintages import TABLE, ZONES, now
from tests.earth.land_use.region_scenarios import region_summary, sampled, summed
from tests.earth.land_use.scenarios import Population

_SIDE = 75_000
# About as many points as ADMIN EXPRESS gives a département's outline, and a commune's.
_OUTLINE_POINTS = (20_000, 400)
_SETTINGS = """name = "{}"
simulated = true
territory = "none.gpkg"
sources.images = {{ kind = "folder", path = "none" }}
land_use.sources = ["images"]
"""


def table_of(ground: Population) -> pd.DataFrame:
    """Return a labelled month's table, with its communes and its flows."""
    survey = ground.survey(0, lambda points, _: points.assign(earlier_class=points["ref_class"]))
    areas = estimate_areas(ground.frame, survey)
    changes = [part.assign(since="2023-06") for part in estimate_change(ground.frame, survey, 1, {})]
    parts = [*areas, *estimate_accuracy_and_uses(ground.frame, survey, pd.concat(areas)), *changes]
    return with_class_names(finish(parts, period="2024-06", data="simulated"), ground.nomenclature)


def write_departement(home: Path, number: int, table: pd.DataFrame, ground: Population) -> None:
    """Write the files of a vintage that `combine` reads. The others would take ten times as long to make."""
    home.mkdir()
    (home / "eo-stats.toml").write_text(_SETTINGS.format(home.name))
    table = table.assign(territory=home.name + table["territory"].replace("total", ""))
    codes = table.groupby("level", sort=False)["territory"].unique()
    west, south = _SIDE * (number % 11 + 2), 6_200_000 + _SIDE * (number // 11)
    with scratch() as local:
        table.assign(territory_name=table["territory"]).to_parquet(local / TABLE, index=False)
        for (level, own), points in zip(codes.items(), _OUTLINE_POINTS, strict=True):
            edges = np.linspace(west, west + _SIDE, len(own) + 1)
            shapes = shapely.box(edges[:-1], south, edges[1:], south + _SIDE)
            shapes = shapely.segmentize(shapes, shapes[0].length / points)
            zones = {"code": own, "name": own, "area_ha": len(ground.units) / len(own)}
            gpd.GeoDataFrame(zones, geometry=shapes, crs=2154).to_file(local / ZONES, layer=level, **GEOPACKAGE)
        store = Workspace.open(home).store
        folder = "published/land_use/2024-06/v1-000000"
        files = store.upload(local, folder)
    lineage = {"name": home.name, "simulated": True, "credits": [], "since": "2023-06", "sample": {"number": 1}}
    lineage |= {"classes": [asdict(own) for own in ground.nomenclature.classes], "model": {"label": "none/1"}}
    record = {"product": "land_use", "period": "2024-06", "folder": folder, "files": files, "published": now()}
    store.enter("published/land_use/2024-06", 1, record | {"lineage": lineage})


def speed(ground: Population) -> None:
    folder = emptied("regions")
    table = table_of(ground)
    names = [f"d{number:03}" for number in range(101)]
    for number, name in enumerate(names):
        write_departement(folder / name, number, table, ground)
    rows = []
    for count, more in ((10, []), (101, []), (10, ["--level", "commune"]), (101, ["--level", "commune"])):
        asked = ["combine", *names[:count], "--period", "2024-06", "--out", f"sum-{len(rows)}", *more]
        seconds, peak, _ = timed("-m", "eo_stats", *asked, cwd=folder)
        figures = len(pd.read_parquet(next(folder.glob(f"sum-{len(rows)}/published/*/*/*/{TABLE}")), columns=["n"]))
        rows.append({"territories": count, "communes": bool(more), "figures": figures, "s": seconds, "GB": peak})
    show(rows)


def main() -> None:
    ground = corine(1.1)
    whole = replace(ground, levels=())
    pool = sampled(whole, 3 * REDRAWS)
    show([{"territories": count} | region_summary(summed(whole, pool, count, REDRAWS)) for count in (2, 13, 101)])
    speed(in_teruti_classes(ground))


def in_teruti_classes(ground: Population) -> Population:
    """Return the ground with the default nomenclature, whose size decides that of the tables."""
    nomenclature = load_nomenclature("teruti13")
    present = sorted(ground.units["ref_class"].unique())
    codes = {code: nomenclature.codes[number % len(nomenclature.codes)] for number, code in enumerate(present)}
    odds = ground.units.filter(regex="^p_").T.groupby(lambda name: f"p_{codes[name[2:]]}").sum().T
    units = ground.units[["ref_class", "map_class"]].replace(codes).join([odds, ground.units["commune"]])
    return Population(units, nomenclature, ("commune",))
