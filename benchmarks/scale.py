"""Estimates for every commune of a country, from simulated points, and direct ones beside R's survey package."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.common import ROOT, WORK, show, timed
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.earth.land_use.estimators import MapTotals, Survey, estimate_areas
from eo_stats.earth.land_use.names import with_class_names
from eo_stats.estimation.areas import domain_totals, one_hot
from eo_stats.estimation.design import Design
from eo_stats.estimation.table import finish
from eo_stats.pipeline.product import product_named
from eo_stats.publication.draft import Draft
from eo_stats.publication.vintage_files import write_files

TERUTI = load_nomenclature("teruti13")


def country(communes: int, points: int) -> tuple[MapTotals, Survey]:
    rng = np.random.default_rng(0)
    codes = np.array(TERUTI.codes, object)
    commune, mapped = np.divmod(np.arange(communes * 13), 13)
    area = (1500 * rng.dirichlet([1, 2, 2, 15, 1, 0.5, 3, 8, 16, 1, 2, 0.5, 1], communes)).ravel() + 0.01
    zones = {
        "territory": "total",
        "departement": (commune // 350).astype(str),
        "epci": (commune // 25).astype(str),
        "commune": commune.astype(str),
    }
    cells = pd.DataFrame({**zones, "map_class": codes[mapped], "area_ha": area})
    cells[[f"p_{code}" for code in codes]] = np.eye(13)[mapped] * area[:, None]
    cells["stratum"] = cells["departement"] + ":" + (mapped // 4).astype(str)
    sample = cells.sample(points, replace=True, weights="area_ha", random_state=0, ignore_index=True)
    sample["ref_class"] = sample["map_class"].where(rng.random(points) < 0.8, rng.choice(codes, points))
    strata = (
        cells.groupby("stratum", as_index=False)["area_ha"]
        .sum()
        .assign(n_units=lambda table: (100 * table["area_ha"]).round())
    )
    return MapTotals(cells, list(zones), TERUTI), Survey(
        sample, strata, ["territory", "departement"], stratified_by_map=True
    )


def direct(survey: Survey) -> pd.DataFrame:
    domain, names = pd.factorize(survey.points["commune"])
    totals, _ = domain_totals(
        Design.of(survey.points, survey.strata), one_hot(survey.points["ref_class"], TERUTI.codes), domain, len(names)
    )
    return pd.DataFrame(np.hstack([totals.value, totals.se]), names)


def publish(table: pd.DataFrame) -> None:
    """Write every format, for zones that are mere squares."""
    zones = table[["level", "territory"]].drop_duplicates().rename(columns={"territory": "code"})
    squares = shapely.buffer(shapely.points(np.arange(len(zones)), 0), 0.5, cap_style="square")
    zones = gpd.GeoDataFrame(zones.assign(name=zones["code"], area_ha=1.0), geometry=squares, crs=2154)
    imagery = {"coverage": 1, "month_coverage": 1, "scenes": [{"id": "", "sensor": "", "acquired": "2024-06-17"}]}
    lineage = {"name": "Simulated", "simulated": True, "credits": [], "eo_stats": "", "sample": None, "classes": []}
    lineage |= {"imagery": imagery, "model": dict.fromkeys(["label", "architecture", "run_id"], "")}
    named = with_class_names(table, TERUTI).assign(territory_name=table["territory"], period="2024-06")
    with tempfile.TemporaryDirectory() as folder:
        presentation = product_named("land_use").presentation
        write_files(Draft(presentation.subject, Month(2024, 6), named, zones, lineage, b""), presentation, Path(folder))


def main() -> None:
    rows = []
    for communes, points in ((35_000, 100_000), (350_000, 1_000_000)):
        _, memory, printed = timed("-m", "benchmarks.scale", communes, points)
        whole, alone = map(float, printed.split())
        rows.append(
            {
                "communes": communes,
                "points": points,
                "seconds, all levels": whole,
                "seconds, direct": alone,
                "GB": memory,
            }
        )
    show(rows)
    table = finish(estimate_areas(*country(35_000, 100_000)))
    start = time.perf_counter()
    publish(table)
    print(f"Writing its {len(table):,} figures in every format: {time.perf_counter() - start:.0f} s\n")
    if not shutil.which("Rscript"):
        print("R is not installed (Debian: r-cran-survey), so it is not measured.")
        return
    _, survey = country(700, 10_000)
    WORK.mkdir(exist_ok=True)
    survey.points.merge(survey.strata[["stratum", "n_units"]]).to_csv(WORK / "points.csv")
    start = time.perf_counter()
    ours = direct(survey)
    seconds = time.perf_counter() - start
    script = ["Rscript", ROOT / "benchmarks/domains.R", WORK / "points.csv", WORK / "domains.csv", *TERUTI.codes]
    theirs = float(subprocess.run(script, capture_output=True, text=True, check=True).stdout)
    expected = pd.read_csv(WORK / "domains.csv", dtype={"commune": str}).set_index("commune").loc[ours.index]
    equal = np.allclose(ours, expected, rtol=1e-8)
    show(
        [
            {
                "communes": 700,
                "points": 10_000,
                "eo-stats": seconds,
                "R survey": theirs,
                "ratio": theirs / seconds,
                "equal": equal,
            }
        ]
    )


if __name__ == "__main__":
    frame, survey = country(*map(int, sys.argv[1:]))
    for work in (lambda: finish(estimate_areas(frame, survey)), lambda: direct(survey)):
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start)
