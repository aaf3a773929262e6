"""The annual table, the reason and the causes of a revision, and zones that are drawn afterwards."""

import io
import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from eo_stats.core.periods import Month, Year
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.table import KEYS, finish
from eo_stats.pipeline import annual, flows
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.causes import CAUSES, stored_causes
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintages
from tests.archive import Archive, settings, write_communes
from tests.helpers import edit, in_process, invoke, produce, rows, train
from tests.test_manual import ROOT, commands

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]
LAND_USE = product_named("land_use")


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The parameters of each DAG run, which takes place in this process."""
    asked = []

    def run_dags(home, wanted):
        for product, parameters in wanted:
            asked.append(parameters)
            flows.production(in_process(home, product, **parameters))

    monkeypatch.setattr("eo_stats.orchestration.running.run_dags", run_dags)
    return asked


@pytest.fixture
def archive(home, server):
    """The workspace keeps its model, and takes its scenes from a simulated archive."""
    archive = Archive(server, home / "inputs")
    write_communes(home / "inputs", (2023, 2024))
    shutil.rmtree(home / "store")
    labelled = {"2023-06": 2023, "2024-03": 2023, "2024-06": 2024}
    (home / "eo-stats.toml").write_text(settings(archive, "valley", "inputs", labelled))
    edit(home, "min_month_coverage = 0.2", "min_coverage = 0")
    archive.add("valley", "2023-06", "2023-06", days=(6,))
    archive.add("valley", "2024-06", "2024-06", days=(6,))
    return archive


def recipe(pattern):
    """Return the one command of the guide that matches."""
    (words,) = [own[1:] for own in commands(ROOT / "docs/years-and-regions.md") if re.search(pattern, " ".join(own))]
    return words


def vintages_of(home, product="land_use"):
    return Vintages(Workspace.open(home).store, product)


def text_of(vintage, name):
    return vintage.store.read_bytes(f"{vintage.key}/{name}").decode("utf-8-sig")


def correct_a_label(home, month, code):
    sample = Samples(Workspace.open(home).store, "land_use").latest()
    sample.add_annotation(month, "a reader", {sample.units.index[0]: {"ref_class": code}})


def test_a_year_runs_its_labelled_month_spans_its_labellings_and_follows_its_revisions(home, archive, runs):
    produce(home, "land_use", "2023-06")
    assert "Simulated valley, 2024" in invoke(*recipe("run land-use --period 2024$"), home=home).ok()
    assert [(own["period"], own["annual"]) for own in runs] == [("2024-06", True)]
    month, year = (vintages_of(home).get(period) for period in (Month(2024, 6), Year(2024)))
    table = year.table()
    assert (set(table["period"]), set(table["reference_month"])) == ({"2024"}, {"2024-06"})
    assert rows(table)["value"].tolist() == rows(month.table())["value"].tolist()
    # The month's change is that since March, and the year's that since the June before.
    assert [set(rows(own.table(), "flow")["since"]) for own in (month, year)] == [{"2024-03"}, {"2023-06"}]
    quarter, whole = (rows(own.table(), "artificialisation")["value"].item() for own in (month, year))
    assert quarter == pytest.approx(4 * whole)
    assert "June 2024" in text_of(year, "report.html")
    assert "juin 2024" in text_of(year, "report-fr.html")
    assert vintages_of(home).periods() == [Month(2023, 6), Month(2024, 6)]

    assert "vintage 1 of 2024 stands" in invoke("run", "land-use", "--period", 2024, home=home).err
    invoke("run", "land-use", "--period", 2023, home=home).ok()
    assert len(runs) == 1
    correct_a_label(home, Month(2024, 6), "60")
    invoke(*recipe("run .*--reason"), home=home).ok()
    revised = vintages_of(home).get(Year(2024))
    assert (revised.number, revised.record["reason"]) == (2, recipe("run .*--reason")[-1])
    assert revised.record["reason"] in text_of(revised, "report-fr.html")
    assert "Over time" in text_of(revised, "report.html")
    assert "2024 (simulated)" in invoke("explain", "land-use", "--period", 2024, home=home).ok()
    invoke("export", "chart", "land-use", "--from", 2023, "--category", 31, "--out", home / "years.svg", home=home).ok()
    assert "June 2023 \u2013 June 2024" in (home / "years.svg").read_text()
    assert invoke("export", "map", "land-use", "--period", 2024, home=home).ok().endswith("2024-06/v2/classes.tif\n")
    assert "Removed" in invoke("clean", "--older-than", 0, home=home).ok()
    assert revised.is_whole()

    workspace = Workspace.open(home)
    assert annual.years_due(workspace, LAND_USE, Month(2025, 1), scheduled=False) == []
    for due in (Month(2024, 12), Month(2025, 2)):
        assert annual.years_due(workspace, LAND_USE, due, scheduled=True) == [Year(2024)]
    invoke("run", "land-use", "--period", 2199, home=home).refused("2199 has not ended")
    invoke("run", "land-use", "--period", 2024, "--reason", "a" * 2000, home=home).refused("2,000 characters")


def test_a_year_of_orchards_hides_what_its_month_hides(home):
    invoke("run", "orchards", "--period", 2024, home=home).ok()
    vintages = vintages_of(home, "orchards")
    month, year = (vintages.get(period) for period in (Month(2024, 6), Year(2024)))
    assert "suppressed" in set(year.table()["quality"])
    for confidential in (False, True):
        ours, theirs = (own.table(confidential=confidential)[[*KEYS, "value", "quality"]] for own in (year, month))
        pd.testing.assert_frame_equal(ours, theirs)
    # The audit of a later month looks through these.
    assert year.name in [own.name for own in vintages.all()]
    hidden = Reissues(year.store, product_named("orchards").presentation).hide(year, year.table().index >= 0)
    assert (hidden.covers, set(hidden.table()["quality"])) == (Year(2024), {"suppressed"})
    assert vintages.get(Month(2024, 6)).key == month.key


def test_each_cause_of_a_revision_gets_what_it_would_have_moved_alone(home, archive):
    edit(home, "sample.size = 400", "sample.size = 400\nself_training = false")
    produce(home, "land_use", "2023-06")
    train(home, "land_use", architecture="random-forest")
    apart = shutil.copytree(home, home.with_name("apart"))

    def counts(vintage):
        return vintage.table().set_index(KEYS)["value"]

    steps = [counts(vintages_of(apart).get())]
    for folder in (home, apart):
        correct_a_label(folder, Month(2023, 6), "60")
    steps.append(counts(produce(apart, "land_use", "2023-06")))
    alone = stored_causes(vintages_of(apart).get())
    assert alone[CAUSES].any().tolist() == [True, False, False, False, False, False]
    archive.add("valley", "2023-06", "2023-06", days=(16,))
    steps.append(counts(produce(apart, "land_use", "2023-06")))
    revised = produce(home, "land_use", "2023-06", "land-cover/2")
    steps.append(counts(revised))

    table = pd.read_csv(io.StringIO(text_of(revised, "revisions.csv")), dtype=dict.fromkeys(KEYS, str)).set_index(KEYS)
    table = table.dropna(subset="revision").query("indicator == 'area'")
    for cause, before, after in zip(("labels", "imagery", "model"), steps, steps[1:], strict=False):
        assert table[f"from_{cause}"].abs().max() > 0.01
        np.testing.assert_allclose(table[f"from_{cause}"], (after - before)[table.index], atol=1e-4)
    np.testing.assert_allclose(table[CAUSES].sum(axis=1), table["revision"], atol=1e-4)
    assert not table[["from_settings", "from_code", "from_several"]].any(axis=None)

    edit(home, "sample.size = 400", "sample.size = 400\nsmoothing = 2")
    smoothed = stored_causes(produce(home, "land_use", "2023-06"))
    assert smoothed[CAUSES].any().tolist() == [False, False, False, True, False, False]


def test_a_new_release_is_the_cause_unless_the_labels_have_changed_too(home, archive, monkeypatch):
    def release(number):
        def corrected(*parts, **constants):
            table = finish(*parts, **constants)
            return table.assign(value=table["value"] * number)

        monkeypatch.setattr("eo_stats.pipeline.results.__version__", f"{number}.0")
        monkeypatch.setattr("eo_stats.earth.tiles.tables_by_zone.finish", corrected)
        causes = stored_causes(produce(home, "land_use", "2023-06"))[CAUSES]
        return causes.columns[causes.any()].tolist()

    produce(home, "land_use", "2023-06")
    assert release(2) == ["from_code"]
    correct_a_label(home, Month(2023, 6), "60")
    assert release(3) == ["from_several"]


def test_estimating_a_month_again_draws_no_sample(home, archive):
    produce(home, "land_use", "2023-06")
    edit(home, "sample.size = 400", "sample.size = 300")
    invoke("series", "land-use", "--level", "commune", "--zones-of", 2024, home=home).ok()
    samples = Samples(Workspace.open(home).store, "land_use")
    assert samples.latest().number == 1
    # The run draws for the new design, and its revision is explained with the earlier settings.
    assert stored_causes(produce(home, "land_use", "2023-06"))["from_labels"].any()
    assert samples.latest().number == 2


def test_a_park_drawn_today_gets_estimates_and_nowcasts_for_past_months(home, archive, monkeypatch):
    archive.add("valley", "2023-07", "2023-06", days=(6,))
    for month in ("2023-06", "2023-07"):
        produce(home, "land_use", month)
    communes = gpd.read_file(home / "inputs/communes.gpkg")
    park = shapely.centroid(communes.union_all()).buffer(450)
    drawn = gpd.GeoDataFrame({"nom": ["Parc d'été"]}, geometry=[park], crs=communes.crs)
    drawn.to_crs(4326).to_file(home / "parc.gpkg")
    monkeypatch.chdir(home)
    maps = set(home.glob("store/maps/*/*/classes.tif"))
    invoke(*recipe("--zones parc.gpkg"), home=home).ok()
    series = pd.read_csv(home / "parc.csv", dtype={"category": str})
    areas = series.query("territory == 'parc' and indicator == 'area'").groupby("period")
    assert set(series["territory_name"]) == {"Parc d'été", "Outside the zones"}
    assert areas["value"].sum().tolist() == pytest.approx([park.area / 1e4] * 2, rel=0.01)
    assert areas["se"].count().tolist() == areas.size().tolist()
    assert areas["method"].first()["2023-07"] == "nowcast"
    assert set(home.glob("store/maps/*/*/classes.tif")) == maps
    assert len(vintages_of(home).all()) == 2

    invoke("series", "land-use", "--level", "parc", home=home).refused("Choose among: commune, territory")
    invoke("series", "land-use", "--zones", "parc.gpkg", "--level", "commune", home=home).refused("already a level")
    edit(home, "zones.commune", 'zones.parc = "parc.gpkg"\nzones.commune')
    named = pd.read_csv(io.StringIO(invoke("series", "land-use", "--level", "parc", home=home).ok()))
    np.testing.assert_allclose(named[["value", "se"]], series[["value", "se"]])
    # A new month has it at once, though the labelled month was published without it.
    assert set(rows(produce(home, "land_use", "2023-07").table(), level="parc")["method"]) == {"nowcast"}
