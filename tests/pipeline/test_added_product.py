"""A product that is defined outside the package, and has no territory, as its user meets it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.publication.vintages import Vintages
from tests.helpers import command, invoke, produce, train

SETTINGS = """
name = "Simulated letters"
simulated = true

[complaints]
inbox = "inbox"
training = { period = "2024-01", labels = "labels.csv" }
"""
LETTERS = 300
JUNE = Month(2024, 6)


@pytest.fixture
def office(tmp_path, monkeypatch):
    """A workspace of simulated letters, whose words only hint at which are complaints."""
    monkeypatch.setenv("EO_STATS_PRODUCTS", "tests.toy.product:Complaints")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    rng = np.random.default_rng(0)
    words = ["late", "broken", "refund", "parcel", "order", "thanks", "pleased", "again"]
    shares = np.array([6, 5, 4, 3, 3, 2, 1, 1]) / 25
    truth = {}
    for month in ("2024-01", "2024-06", "2024-07"):
        folder = tmp_path / "inbox" / month
        folder.mkdir(parents=True)
        for number in range(LETTERS):
            complaint = rng.random() < 0.3
            truth[f"L{month}-{number}"] = int(complaint)
            text = " ".join(rng.choice(words, 8, p=shares if complaint else shares[::-1]))
            (folder / f"L{month}-{number}.txt").write_text(text)
    pd.Series(truth, name="complaint").rename_axis("letter").to_csv(tmp_path / "labels.csv")
    (tmp_path / "eo-stats.toml").write_text(SETTINGS)
    return tmp_path


@pytest.mark.slow
def test_it_is_trained_registered_run_through_its_dag_sampled_and_published(office):
    import mlflow

    truth = pd.read_csv(office / "labels.csv", index_col="letter")["complaint"]
    said = command("run", "complaints", "--period", JUNE, home=office)
    assert "Complaints (letters)" in said.ok()
    assert "Model: letters/1 (bag-of-words)" in said.err
    vintages = Vintages(Workspace.open(office).store, "complaints")
    (counted,) = vintages.get(JUNE).table().itertuples()
    assert counted.quality == "map_count"
    assert np.isnan(counted.se)

    sheet = office / "sample.csv"
    invoke("sample", "draw", "complaints", "--size", 80, home=office).ok()
    invoke("sample", "export", "complaints", "--out", sheet, home=office).ok()
    units = pd.read_csv(sheet)
    units.assign(complaint=units["letter"].map(truth)).to_csv(sheet, index=False)
    assert (
        "80 of its 80" in invoke("sample", "import", "complaints", "--file", sheet, "--period", JUNE, home=office).ok()
    )
    vintage = produce(office, "complaints", "2024-06")
    (estimated,) = vintage.table().itertuples()
    assert vintage.number == 2
    assert estimated.ci_low < truth[truth.index.str.startswith("L2024-06")].sum() < estimated.ci_high
    # The sample alone would give about this, so the model has learnt something.
    assert 0 < estimated.se < 0.7 * LETTERS * np.sqrt(0.3 * 0.7 / 80 * (1 - 80 / LETTERS))
    folder = Path(vintage.store.href(vintage.key))
    assert {"indicators.csv", "indicators.xlsx", "report.html"} <= {path.name for path in folder.iterdir()}
    assert "Complaints: Simulated letters" in (folder / "report.html").read_text()
    assert "letters/1" in invoke("explain", "complaints", home=office).ok()

    assert produce(office, "complaints", "2024-06").number == 2
    assert produce(office, "complaints", "2024-07").table()["quality"].tolist() == ["map_count"]
    assert invoke("series", "complaints", home=office).ok().count("Complaints") == 2
    invoke("clean", "--older-than", 0, home=office).ok()
    assert produce(office, "complaints", "2024-06").number == 2
    assert train(office, "complaints", steps=100).label == "letters/2"
    mlflow.set_tracking_uri(f"sqlite:///{office}/mlflow.db")
    angry, glad = mlflow.pyfunc.load_model("models:/letters/1").predict(["late broken refund", "thanks again"])
    assert angry > 0.5 > glad


def test_its_workspace_opens_without_any_geographic_library(office):
    code = (
        "import json, sys; from eo_stats.core.workspace import Workspace; from eo_stats.pipeline import flows;"
        "print(json.dumps([list(Workspace.open().settings.products), sorted(sys.modules)]))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=office, capture_output=True, check=True)
    products, modules = json.loads(done.stdout)
    assert products == ["complaints"]
    assert not {"rasterio", "geopandas", "shapely", "pyproj", "torch"} & set(modules)


def test_a_product_that_is_not_installed_is_named(office, monkeypatch):
    monkeypatch.setenv("EO_STATS_PRODUCTS", "tests.toy.product:Praise")
    invoke("explain", "complaints", home=office).refused("tests.toy.product:Praise", "EO_STATS_PRODUCTS")
    monkeypatch.delenv("EO_STATS_PRODUCTS")
    invoke("explain", "complaints", home=office).refused("There is no product 'complaints'")
