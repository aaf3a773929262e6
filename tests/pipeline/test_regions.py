"""Adding up workspaces."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from eo_stats.core.periods import Month, Year
from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.earth.views.geopackages import published_zones
from eo_stats.estimation.table import KEYS
from eo_stats.pipeline.annual import publish_year
from eo_stats.pipeline.product import product_named
from eo_stats.publication.draft import Draft
from eo_stats.publication.publisher import Publisher, Submission
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintages
from tests.helpers import edit, invoke, produce, rows
from tests.orchestration.test_dags import in_airflow
from tests.pipeline.test_years_and_revisions import correct_a_label, recipe, text_of, vintages_of
from tests.test_manual import ROOT, blocks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]
JUNE = Month(2024, 6)


@pytest.fixture(scope="module")
def neighbours(produced, made_once):
    """The two halves of the simulated territory, each with its own sample, and a park across their border."""

    def fill(folder):
        communes = gpd.read_file(produced / "inputs/communes.gpkg")
        middle = communes.union_all().centroid
        park = gpd.GeoDataFrame({"code": ["P"], "name": ["=Parc"]}, geometry=[middle.buffer(450)], crs=communes.crs)
        west = communes.centroid.x < middle.x
        for name, own in (("drome", west), ("ardeche", ~west)):
            home = shutil.copytree(produced, folder / name, ignore=shutil.ignore_patterns("store"))
            communes[own].to_file(home / "inputs/communes.gpkg", mode="w")
            park.to_file(home / "park.gpkg")
            edit(home, "Simulated valley", name.title(), "size = 600", "size = 300")
            edit(home, "[zones.commune]", '[zones.park]\nfile = "park.gpkg"\n[zones.commune]')
            edit(home, "[land_use]\n", "[land_use]\nfill_months = 0\nmin_coverage = 0\n")
            for month in ("2023-06", "2024-06"):
                produce(home, "land_use", month)

    return made_once("neighbours", fill)


@pytest.fixture
def folder(neighbours, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(neighbours, tmp_path / "workspaces"))
    return tmp_path / "workspaces"


def combine(*more, period="2024-06", out="region"):
    return invoke("combine", "drome", "ardeche", "--period", period, "--out", out, *more)


def sums_in(folder, product="land_use"):
    return Vintages(Store(str(folder)), product)


def test_a_region_adds_up_its_territories_in_every_format_and_follows_their_revisions(folder):
    said = invoke(*recipe("combine"), "--level", "park")
    assert "Drôme et Ardèche, 2024-06 (simulated)" in said.ok()
    vintage = sums_in(folder / "region").get(JUNE)
    parts = [vintages_of(folder / name).get(JUNE) for name in ("drome", "ardeche")]
    assert vintage.record["files"].keys() == parts[0].record["files"].keys()
    table = vintage.table()
    assert not table.duplicated(KEYS).any()
    assert table["level"].unique().tolist() == ["territory", "departement", "commune", "park"]
    for indicator, level in (("area", "territory"), ("flow", "territory"), ("area", "park")):
        whole, one, other = (
            rows(own.table(), indicator, level).query("territory in ('total', 'P')") for own in (vintage, *parts)
        )
        np.testing.assert_allclose(whole["value"], one["value"].to_numpy() + other["value"].to_numpy())
        met = (one["n_category"].to_numpy() > 0) & (other["n_category"].to_numpy() > 0)
        np.testing.assert_allclose(whole["se"][met], np.hypot(one["se"].to_numpy(), other["se"].to_numpy())[met])
    assert set(rows(table, level="park")["territory"]) == {"P", "drome/rest", "ardeche/rest"}
    areas = rows(table).set_index("category")["value"]
    roles = pd.Series({own["code"]: own["role"] for own in vintage.lineage["classes"]})
    share = areas[roles == "forest"].sum() / areas[roles != "water"].sum()
    assert rows(table, "forest_share")["value"].item() == pytest.approx(share)
    zones = published_zones(vintage).set_index("code")
    assert zones["area_ha"]["total"] == pytest.approx(areas.sum())
    assert zones.area["P"] == pytest.approx(shapely.Point(0, 0).buffer(450).area, rel=0.01)
    for page in ("report.html", "report-fr.html", "quality.html", "quality-fr.html"):
        assert "Ardeche" in text_of(vintage, page)
    assert "not estimates" not in text_of(vintage, "report.html")

    invoke(*recipe("--region")).ok()
    assert (folder / "region.png").read_bytes().startswith(b"\x89PNG")

    assert "Nothing has changed" in invoke(*recipe("combine"), "--level", "park").err
    correct_a_label(folder / "drome", JUNE, "60")
    produce(folder / "drome", "land_use", "2024-06")
    invoke(*recipe("combine"), "--level", "park", "--reason", "One point").ok()
    revised = sums_in(folder / "region").get(JUNE)
    revisions = pd.read_csv(revised.store.href(f"{revised.key}/revisions.csv"))
    moved = rows(revisions).dropna(subset="revision")
    assert (revised.number, revised.record["reason"]) == (2, "One point")
    assert moved["revision"].abs().max() > 0.1
    np.testing.assert_allclose(moved["from_labels"], moved["revision"], atol=1e-4)


def test_nowcasts_and_years_add_up_and_a_missing_month_is_named(folder):
    produce(folder / "drome", "land_use", "2024-07")
    combine(period="2024-07").refused("2024-07 is not published for land-use in ardeche")
    assert not (folder / "region").exists()
    produce(folder / "ardeche", "land_use", "2024-07")
    for name in ("drome", "ardeche"):
        publish_year(Workspace.open(folder / name), product_named("land_use"), Year(2024), {})
    for period in ("2024-06", "2024-07", "2024"):
        combine(period=period).ok()
    june, july, year = (sums_in(folder / "region").get(own) for own in (JUNE, Month(2024, 7), Year(2024)))
    assert "nowcast" in set(rows(july.table())["quality"]) <= {"nowcast", "unreliable"}
    assert (rows(july.table())["se"].to_numpy() > rows(june.table())["se"].to_numpy()).all()
    assert year.table()["value"].equals(june.table()["value"])
    assert set(year.table()["reference_month"]) == {"2024-06"}


def republished(source, home, east=0, **lineage):
    """Publish a vintage's public figures in another workspace, further east, and return that workspace."""
    home.mkdir(exist_ok=True)
    shutil.copy(source.store.href("../eo-stats.toml"), home)
    presentation = product_named(source.product).presentation
    zones = published_zones(source)
    zones = zones.set_geometry(zones.translate(east))
    table = source.table(confidential=True)
    draft = Draft(presentation.subject, source.period, table, zones, source.full_lineage() | lineage)
    return Publisher(Workspace.open(home).store, presentation).publish(draft, Submission(repr(lineage), 0))


def test_what_cannot_be_added_up_is_refused(folder):
    source = vintages_of(folder / "drome").get(JUNE)
    asked = ["combine", "drome", "third", "--period", "2024-06", "--out", "region"]
    republished(source, folder / "third", 300)
    invoke(*asked).refused("drome and third overlap")
    classes = [own | {"label_fr": "Autre"} if n == 2 else own for n, own in enumerate(source.lineage["classes"])]
    republished(source, folder / "third", 50_000, classes=classes)
    invoke(*asked).refused("different nomenclatures", "Autre")
    republished(source, folder / "third", 50_000, simulated=False)
    invoke(*asked).refused("one is simulated")
    invoke("combine", "drome", "drome", *asked[3:]).refused("overlap")
    invoke("combine", "drome", *asked[3:]).refused("at least two")
    combine(out="drome/store").refused("of its own")
    combine("--level", "comune").refused("Did you mean 'commune'")
    combine("--as", "Un département").refused("lower-case word")
    assert not (folder / "region").exists()
    combine().ok()
    republished(source, folder / "third", 50_000, name="Third")
    invoke(*asked).refused("other territories", "ardeche, third")


def test_a_sum_of_orchards_is_hidden_where_a_term_is_or_comes_to_be(produced, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = vintages_of(produced, "orchards").get()
    table = source.table(confidential=True)
    secret = table["indicator"].str.endswith("_by_species")
    parts = []
    for number, name in enumerate(("drome", "ardeche")):
        shown = table.assign(suppression=np.where(secret & bool(number), "primary", ""))
        with monkeypatch.context() as patch:
            patch.setattr("eo_stats.publication.vintages.Vintage.table", lambda *_, shown=shown, **__: shown)
            parts.append(republished(source, tmp_path / name, 50_000 * number))
    combine("--product", "orchards").ok()
    whole = sums_in(tmp_path / "region", "orchards").get().table(level="territory").set_index(["indicator", "category"])
    own = table[table["level"] == "territory"].set_index(["indicator", "category"])
    assert whole.loc["trees", "value"].item() == pytest.approx(2 * own.loc["trees", "value"].item())
    assert whole.loc["density", "value"].item() == pytest.approx(own.loc["density", "value"].item())
    for indicator in ("trees_by_species", "density_by_species"):
        assert set(whole.loc[indicator, "quality"]) == {"suppressed"}
        assert whole.loc[indicator, ["value", "se", "map_count"]].isna().all(axis=None)
    assert [path.name for path in (tmp_path / "region/confidential").rglob("*.*")] in (
        ["lineage.json", "manifest.json"],
        ["manifest.json", "lineage.json"],
    )

    presentation = product_named("orchards").presentation
    Reissues(parts[0].store, presentation).hide(parts[0], table["indicator"] == "trees")
    assert "Withdrew 2 figures from vintage 1" in combine("--product", "orchards").err
    for path in (tmp_path / "region/published").rglob("indicators.parquet"):
        assert rows(pd.read_parquet(path), "trees")["value"].isna().all()


def test_a_deployment_has_a_dag_for_each_region_that_waits_on_its_territories(folder):
    (folder / "regions.toml").write_text(*blocks(ROOT / "docs/years-and-regions.md", "toml"))
    code = """
import json, os
from airflow.dag_processing.dagbag import DagBag
bag = DagBag(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
waited = sorted(asset.name for asset in bag.dags["vallee.land_use"].timetable.asset_condition.objects)
made = [asset.name for task in bag.dags["drome.land_use"].tasks for asset in task.outlets]
print("RESULT", json.dumps([bag.import_errors, waited, made]))
"""
    errors, waited, made = in_airflow(folder / "drome", code, EO_STATS_WORKSPACES=str(folder))
    assert (errors, waited, made) == ({}, ["eo-stats/ardeche.land_use", "eo-stats/drome.land_use"], waited[1:])
