"""The workspaces on real imagery, through the real DAGs. They download an ImageNet encoder."""

import shutil
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from eo_stats.api import Project
from tests.helpers import command, rows

pytestmark = pytest.mark.slow
WORKSPACES = Path(__file__).parent / "workspaces"


def run(name, product, period, tmp_path):
    home = shutil.copytree(WORKSPACES / name, tmp_path / name)
    steps = {f"EO_STATS_{product.replace('-', '_').upper()}__TRAINING__STEPS": "60"}
    report = Path(
        command("run", product, "--period", period, home=home, **steps).ok().partition("Report: ")[2].splitlines()[0]
    )
    return pd.read_parquet(report.with_name("indicators.parquet")), report.read_text(), home


def flair_truth(shared):
    """Return the hectares of each class in the territory, from every 20 cm label."""
    counts = Counter()
    for half in gpd.read_file(WORKSPACES / "flair-herault/halves.geojson").query("role == 'territory'").itertuples():
        with rasterio.open(shared / f"data/land-cover/flair-herault/{half.zone}_labels_20cm.tif") as labels:
            values = labels.read(1, window=labels.window(*half.geometry.bounds).round())
        counts.update(dict(enumerate(np.bincount(values.ravel()))))
    return pd.Series({str(code): count * 0.04 / 1e4 for code, count in counts.items()})


def puglia_truth(shared):
    folder = shared / "data/trees/puglia-olive-20cm"
    parcels = gpd.read_file(folder / "parcels.geojson")
    territory = parcels[parcels["parcel"].astype(int) >= 150].union_all()
    return int(shapely.intersects(territory, gpd.read_file(folder / "crowns.geojson").envelope.centroid).sum())


def test_flair_estimates_agree_with_the_complete_labels(shared, tmp_path):
    table, report, home = run("flair-herault", "land-use", "2021-07", tmp_path)
    areas = rows(table).set_index("category")
    truth = flair_truth(shared).reindex(areas.index, fill_value=0)
    assert areas["value"].sum() == pytest.approx(truth.sum(), rel=0.005)
    assert truth.between(areas["ci_low"], areas["ci_high"]).sum() >= len(areas) - 2
    assert (areas["value"] - truth).abs().sum() < (areas["map_count"].fillna(0) - truth).abs().sum() / 2
    communes = rows(table, level="commune")
    assert communes["territory"].str.startswith("34").any()
    assert communes.groupby("category")["value"].sum()[areas.index].to_numpy() == pytest.approx(
        areas["value"], abs=1e-3
    )
    assert "FLAIR #1" in report
    points = pd.read_parquet(next(home.glob("store/samples/land_use/designs/*/units.parquet")))
    training = gpd.read_file(home / "halves.geojson").query("role == 'training'").union_all()
    assert not shapely.intersects_xy(training, points["x"], points["y"]).any()


def test_bouconne_is_published_as_map_counts(shared, tmp_path):
    table, report, _ = run("s2-monthly-bouconne", "land-use", "2018-08", tmp_path)
    assert set(table["quality"]) == {"map_count"}
    assert table[["se", "ci_low", "ci_high"]].isna().all(axis=None)
    assert table["value"].sum() == pytest.approx(223 * 242 / 100, rel=0.001)
    assert table.set_index("category")["value"][["2", "3"]].sum() > 200
    assert "not estimates" in report


def test_puglia_estimate_agrees_with_the_annotated_trees(shared, tmp_path):
    table, _, home = run("puglia-olive", "orchards", "2019-07", tmp_path)
    trees = rows(table, "trees").iloc[0]
    assert trees["method"] == "combined-ratio"
    assert abs(trees["value"] - puglia_truth(shared)) < 3.5 * trees["se"]
    assert trees["variance_saved"] > 0.3
    # Every plot is wholly orchard, whatever the detector outlines.
    groves = Project(home).zones("orchards")
    assert rows(table)["value"].item() == pytest.approx(groves["area_ha"].item(), rel=1e-5)
    assert rows(table)["se"].item() > 0.01
