"""Comparing and promoting models, labelling by several people, and the notebook interface."""

import getpass
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
import rasterio

from eo_stats import api
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.ml.registry import Registry
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.promotion import promotions
from eo_stats.pipeline.samples.labelling import Labelling
from eo_stats.pipeline.samples.versions import sample_of
from eo_stats.publication.comparison_records import field_units, score
from tests.helpers import compare, edit, invoke, produce, rows, train

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]


def champion(home):
    return Registry.of(Workspace.open(home)).resolve("land-cover").label


def test_models_and_an_outside_map_are_scored_on_one_sample_and_land_in_mlflow(home):
    train(home, "land_use", steps=2)
    # The truth itself, in another legend that leaves water out.
    with rasterio.open(home / "inputs/truth-2023.tif") as truth:
        values, profile = truth.read(), truth.profile
    with rasterio.open(home / "other.tif", "w", **profile) as other:
        other.write(values + 100)
    (home / "table.csv").write_text("code,class\n" + "".join(f"{v + 100},{v}\n" for v in np.unique(values) if v != 70))
    edit(home, "[land_use]", '[land_use]\nmaps.other = { file = "other.tif", crosswalk = "table.csv" }')
    published, before = produce(home, "land_use", "2023-06").table(), sorted(home.glob("store/published/**/*"))
    record = compare(home, "land_use", "2023-06", "land-cover", "land-cover/2", "other")
    areas = rows(published).set_index("category")["value"]
    assert record["verdict"]["en"].startswith("other is better than land-cover/1")
    assert score(record, "land-cover/1")["value"] == pytest.approx(rows(published, "overall_accuracy")["value"].item())
    assert score(record, "other")["value"] == pytest.approx(1 - areas["70"] / areas.sum(), abs=0.003)
    assert score(record, "land-cover/2", less="land-cover/1")["ci_high"] < 0
    assert (
        field_units(record, "other") < field_units(record, "land-cover/1") == 600 < field_units(record, "land-cover/2")
    )
    first, _, outside = record["models"]
    assert (first["revised"]["rows"], first["seconds_per_km2"] > 0, outside["seconds_per_km2"]) == ([], True, None)
    assert outside["revised"]["rows"]
    children = mlflow.search_runs(
        search_all_experiments=True, filter_string=f"tags.mlflow.parentRunId = '{record['run_id']}'"
    )
    logged = [f"metrics.sample_{name}" for name in ("accuracy", "variance_saved", "accuracy_difference")]
    assert children[logged].notna().sum().tolist() == [3] * 3
    names = mlflow.search_runs(search_all_experiments=True)["tags.mlflow.runName"]
    assert names.is_unique
    assert {"land-cover/1 (unet)", "land-cover/2 (unet)"} <= set(names)
    assert names.str.startswith("land-cover/1 vs land-cover/2 vs other, sample 1 of 2023-06").sum() == 1
    report = (home / "store" / record["folder"] / "report.html").read_text()
    assert report.index("is better than") < report.index("<table")
    assert report.count("<img") == 2
    french = (home / "store" / record["folder"] / "report-fr.html").read_text()
    assert all(said in french for said in ("est meilleur que", "Forêts", "juin 2023", 'href="report.html"'))
    assert sorted(home.glob("store/published/**/*")) == before
    with pytest.raises(InputError, match="Name each once"):
        compare(home, "land_use", "2023-06", "land-cover", "land-cover/1")


def test_a_promotion_needs_force_against_the_evidence_marks_the_series_and_can_be_undone(home):
    train(home, "land_use", name="poor", steps=2)
    first = produce(home, "land_use", "2023-06")
    files = {path: path.read_bytes() for path in (home / "store" / first.key).iterdir()}
    compare(home, "land_use", "2023-06", "land-cover", "poor")
    invoke("promote", "poor", home=home).refused("significantly worse", "comparison 1", "--force")
    invoke("promote", "trees/1", "--product", "land-use", home=home).refused("a model of trees")
    assert champion(home) == "land-cover/1"
    assert "land-cover/2 is the champion" in invoke("promote", "poor", "--force", home=home).ok()
    (record,) = promotions(first.store, "land_use")
    assert (record["author"], record["forced"], record["evidence"]["comparison"]) == (getpass.getuser(), True, 1)
    assert produce(home, "land_use", "2024-06").lineage["model"]["label"] == champion(home) == "land-cover/2"
    assert api.Project(home).series("land-use").groupby("period")["break"].all().tolist() == [False, True]
    assert {path: path.read_bytes() for path in files} == files
    invoke("promote", "--undo", home=home).ok()
    assert champion(home) == "land-cover/1"
    invoke("promote", "--undo", home=home).refused("no champion before")


def test_ground_that_any_model_trained_on_is_left_out(home):
    shutil.copy(home / "inputs/communes.gpkg", home / "some.gpkg")
    edit(home, '"inputs/land-training.gpkg"', '{ file = "some.gpkg", where = "code = \'S01\'" }')
    train(home, "land_use", architecture="random-forest")
    record = compare(home, "land_use", "2023-06", "land-cover", "land-cover/2")
    strata = sample_of(Workspace.open(home), "land_use").units["stratum"]
    assert record["units"]["scored"] == pytest.approx((~strata.str.startswith("S01")).sum(), abs=8)


def test_a_detector_and_its_light_fine_tuning_show_no_detectable_difference(home):
    train(home, "orchards", base="trees", steps=1)
    record = compare(home, "orchards", "2024-06", "trees", "trees/2")
    assert record["verdict"]["en"].startswith("No detectable difference")
    assert record["verdict"]["fr"].startswith("Pas de différence")
    assert score(record, "trees/1", "variance_saved")["value"] > 0.7
    assert "report.html" in record["files"]
    assert [path.name for path in home.glob(f"mlflow/**/{record['run_id']}/artifacts/*")] == ["scores.csv"]


def test_two_people_share_the_units_label_some_twice_and_undo_their_own(home):
    edit(home, "[land_use]", "[land_use]\nlabel_twice = 1")
    workspace = Workspace.open(home)
    sample, month = sample_of(workspace, "land_use"), Month(2024, 7)
    ana, ben = (
        Labelling(workspace, product_named("land_use").sampling, sample, month, name) for name in ("ana", "ben")
    )
    assert (ana.upcoming(2), ben.upcoming(2)) == (["1", "2"], ["3", "4"])
    ana.save("1", {"ref_class": "31"})
    ana.save("2", {})
    assert ben.upcoming(2) == ["1", "2"]
    ben.save("1", {"ref_class": "70"})
    ben.save("2", {"ref_class": "21"})
    assert sample.labels(month)["ref_class"].to_dict() == {"1": "31", "2": "21"}
    assert {key: ana.progress()[key] for key in ("labelled", "twice", "agreement")} == {
        "labelled": 2,
        "twice": 1,
        "agreement": 0,
    }
    assert (ana.undo(), ana.undo(), ana.undo()) == ("2", "1", None)
    assert sample.labels(month)["ref_class"].to_dict() == {"1": "70", "2": "21"}
    assert (ben.undo(), ben.undo(), sample.periods()) == ("2", "1", [])
    with pytest.raises(InputError, match="'99' is not a class"):
        ana.save("1", {"ref_class": "99"})
    for name in sample.units.index:
        ana.save(name, {"ref_class": "31" if int(name) % 2 else "21"})
    assert ana.progress()["cv"]["31"] == pytest.approx(1 / np.sqrt(600), rel=0.4)
    assert ana.upcoming(1) == []


def test_a_notebook_gets_tables_maps_and_trees_that_agree(home):
    project = api.Project(home)
    areas, land = rows(project.indicators("land-use")).set_index("category"), project.map()
    assert (land.crs, land.legend[31]) == ("EPSG:2154", "Forests")
    assert (land.values == 31).sum() / 100 == pytest.approx(areas["map_count"]["31"], rel=0.02)
    assert land.values.count() / 100 == pytest.approx(project.zones("land-use")["area_ha"][0], rel=0.01)
    assert project.features("orchards", "orchards")["detected"].sum() <= len(project.trees("2024-06"))
    sample = pd.DataFrame({"stratum": ["01"] * 4, "ref_class": [1, 1, 1, 2]})
    found = api.estimate_areas(sample, pd.DataFrame({"stratum": ["01"], "n_units": [1000], "area_ha": [100.125]}))
    assert found["value"].tolist() == pytest.approx([75.09375, 25.03125])
