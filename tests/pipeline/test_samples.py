"""`eo-stats sample`, from the design to the estimate."""

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import rasterio
import shapely

from eo_stats.core.errors import DesignError
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.workspace import Workspace
from eo_stats.demo.create import beside_truth
from eo_stats.estimation.design import Design
from eo_stats.pipeline.samples.versions import Samples
from tests.helpers import edit, invoke, produce, rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]


@pytest.fixture
def office(home):
    """A workspace whose labels of 2024 are yet to come from the field."""
    edit(home, '[[land_use.reference]]\nperiod = "2024-06"\nfile = "inputs/truth-2024.tif"', "")
    return home


def latest(home, product="land_use"):
    return Samples(Workspace.open(home).store, product).latest()


def truth_at(home, points, year=2024):
    with rasterio.open(home / f"inputs/truth-{year}.tif") as truth:
        return [str(value[0]) for value in truth.sample(zip(points["x"], points["y"], strict=True))]


def exported(home, *options):
    invoke("sample", "export", "--out", home / "field.csv", *options, home=home).ok()
    points = pd.read_csv(home / "field.csv")
    (home / "field.csv").unlink()
    return points.assign(ref_class=truth_at(home, points))


def imported(home, table, *options, period="2024-06", **saving):
    table.to_csv(home / "labels.csv", index=False, **saving)
    return invoke("sample", "import", "--file", home / "labels.csv", "--period", period, *options, home=home)


def test_from_the_design_to_the_estimate(office):
    assert set(produce(office, "land_use", "2024-06").table()["method"]) == {"nowcast"}
    assert "Precision to expect" in invoke("sample", "design", "--cv", 20, home=office).ok()
    assert latest(office).number == 1
    invoke("sample", "draw", "--size", 900, home=office).ok()
    points = exported(office)
    assert len(points) == 900
    assert not {"stratum", "map_class"} & set(points)
    french = {category.code: category.label_fr.upper() for category in load_nomenclature("teruti13").classes}
    points["ref_class"] = points["ref_class"].map(french).mask(points.index < 5, "?")
    assert "895 of its 900" in imported(office, points, sep=";", decimal=",", encoding="cp1252").ok()
    vintage = produce(office, "land_use", "2024-06")
    areas = beside_truth(office, vintage.table())
    assert (vintage.number, vintage.lineage["sample"]["number"], set(areas["method"])) == (2, 2, {"stratified"})
    # One draw says little of coverage, which the scenarios measure over many.
    assert ((areas["value"] - areas["truth"]).abs() < 3.5 * areas["se"]).all()
    drawn = Design.of(latest(office).units, latest(office).strata, "area_ha", keep_lonely=True)
    assert areas["response_rate"].tolist() == pytest.approx([drawn.weight[5:].sum() / drawn.weight.sum()] * 13)


def test_a_draw_is_seeded_and_its_design_never_changes(office):
    for _ in range(2):
        invoke("sample", "draw", "--size", 300, home=office).ok()
    first = latest(office)
    edit(office, "size = 600", "size = 600\nseed = 5")
    invoke("sample", "draw", "--size", 300, home=office).ok()
    assert (first.number, latest(office).number) == (2, 3)
    assert (
        exported(office, "--sample", 2)["x"].tolist() == first.units["x"].tolist() != latest(office).units["x"].tolist()
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda t: t.assign(ref_class=t["ref_class"].mask(t.index == 3, "Foret")),
            ["row 5", "'Foret'", "Did you mean 'Forêts'"],
        ),
        (lambda t: t.assign(point_id=t["point_id"].mask(t.index == 3, 9999)), ["row 5", "9999"]),
        (lambda t: pd.concat([t, t[:1]]), ["already on row 2"]),
        (lambda t: t.assign(point_id=t["point_id"].to_numpy()[::-1]), ["row 2", "x and y"]),
        (lambda t: t.assign(ref_class=""), ["no label"]),
        (lambda t: t.assign(sample=7), ["no sample 7"]),
    ],
)
def test_a_bad_import_names_the_row_and_records_nothing(office, change, words):
    imported(office, change(exported(office))).refused(*words)
    assert latest(office).periods() == []


def test_an_import_reports_all_its_bad_rows_at_once(office):
    points = exported(office).astype(object)
    points.loc[[1, 40], "ref_class"] = ["Foret", "moon"]
    points.loc[[5, 7], "point_id"] = [9999, ""]
    points.loc[[9, 11], "x"] = ["east", 0]
    result = imported(office, points)
    result.refused("6 bad rows", "row 3: ref_class 'Foret'", "row 42: ref_class 'moon'", "row 7: point_id '9999'")
    result.refused("row 9: 'point_id' is empty", "row 11: x 'east'", "row 13: x and y")
    assert latest(office).periods() == []


def test_the_workbooks_drop_down_list_gives_classes_that_import(office):
    invoke("sample", "export", "--out", office / "field.xlsx", home=office).ok()
    book = openpyxl.load_workbook(office / "field.xlsx")
    (rule,) = book["sample"].data_validations.dataValidation
    sheet, _, cells = rule.formula1.partition("!")
    choices = [cell.value for (cell,) in book[sheet][cells.replace("$", "")]]
    for number, (cell,) in enumerate(book["sample"][str(rule.sqref)]):
        cell.value = choices[number % len(choices)]
    book.save(office / "field.xlsx")
    result = invoke("sample", "import", "--file", office / "field.xlsx", "--period", "2024-06", home=office)
    assert "600 of its 600" in result.ok()
    labels = latest(office).labels(latest(office).periods()[0])
    assert set(labels["ref_class"]) == set(load_nomenclature("teruti13").codes)


def test_a_survey_from_collect_earth_is_published_with_only_its_area(office):
    points, area = exported(office), gpd.read_file(office / "inputs/communes.gpkg").area.sum() / 1e4
    survey = points[["lon", "lat"]].assign(plotid=points.index, sampleid=points.index, Cover=points["ref_class"])
    (office / "strata.csv").write_text(f"stratum,area_ha\nall,{area:.1f}\n")
    imported(office, survey, "--strata", office / "strata.csv").ok()
    survey.loc[:2, "Cover"] = np.where(survey["Cover"][:3] == "60", "31", "60")
    assert "this file changes 3" in imported(office, survey, "--strata", office / "strata.csv").err
    assert rows(produce(office, "land_use", "2024-06").table())["value"].sum() == pytest.approx(area, rel=0.01)


def test_later_imports_complete_and_correct_earlier_ones(office):
    points = exported(office)
    imported(office, points.assign(ref_class=points["ref_class"].mask(points.index >= 300, ""))).ok()
    imported(
        office, points.assign(ref_class=points["ref_class"].mask(points.index < 300, "").mask(points.index == 0, "60"))
    ).ok()
    assert latest(office).labels(latest(office).periods()[0])["ref_class"].tolist() == ["60", *points["ref_class"][1:]]


def test_labels_of_another_territory_are_refused(office):
    imported(office, exported(office)).ok()
    edit(
        office,
        '[territory]\nfile = "inputs/communes.gpkg"',
        '[territory]\nfile = "inputs/communes.gpkg"\nwhere = "code > \'S01\'"',
    )
    with pytest.raises(DesignError, match="another territory"):
        produce(office, "land_use", "2024-06")


def test_a_rotating_panel_on_a_grid_with_a_stratum_for_change(office):
    produce(office, "land_use", "2024-06")
    edit(office, 'stratify_by = "commune"', 'rotation = true\ngrid = 50\nchange_since = "2023-06"')
    invoke("sample", "draw", home=office).ok()
    units = latest(office).units
    assert (units[["x", "y"]] % 50 == 0).all(axis=None)
    assert "change" in set(units["stratum"])
    waves = [set(exported(office, "--period", f"{year}-06")["point_id"]) for year in (2024, 2025, 2026, 2027)]
    assert waves[0] == waves[3]
    assert sum(map(len, waves[:3])) == len(waves[0] | waves[1] | waves[2]) == 600
    imported(office, exported(office)).refused("another year's wave")
    imported(office, exported(office, "--period", "2024-06")).ok()
    areas = rows(produce(office, "land_use", "2024-06").table())
    assert (set(areas["n"]), set(areas["response_rate"])) == ({len(waves[0])}, {1})


def test_uses_and_population_give_their_indicators(office):
    (office / "uses.csv").write_text("code,label\nA,Agriculture\nZ,Other\n")
    (office / "people.csv").write_text("CODGEO;Année;Population\ntotal;2023;1000\ntotal;2024;1020\n")
    edit(office, "[land_use]", '[land_use]\nuses = "uses.csv"\npopulation = "people.csv"')
    points = exported(office)
    imported(office, points.assign(use=np.where(points["ref_class"] == "21", "agriculture", "Z"))).ok()
    table = (
        produce(office, "land_use", "2024-06")
        .table()
        .query("level == 'territory'")
        .set_index(["indicator", "category"])
    )
    assert table.loc[("cover_by_use", "21|A"), "value"] == pytest.approx(table.loc[("use_area", "A"), "value"])
    assert table.loc[("cover_by_use", "21|A"), "label_en"] == "Annual crops, vegetables, Agriculture"
    rate = table.loc[("land_consumption_rate", "total"), "value"]
    assert table.loc[("land_consumption_to_population", "total"), "value"] == pytest.approx(rate / np.log(1.02))


@pytest.mark.parametrize("design", ["weights", "strata", "clusters"])
def test_an_existing_survey_keeps_its_own_design(office, design):
    outline, rng = gpd.read_file(office / "inputs/communes.gpkg").union_all(), np.random.default_rng(0)
    places = rng.uniform(outline.bounds[:2], outline.bounds[2:], (900, 2))
    points = pd.DataFrame(places[shapely.contains_xy(outline, places)], columns=["x", "y"])
    points["ref_class"] = truth_at(office, points)
    options = ["--survey"]
    if design == "strata":
        (office / "strata.csv").write_text("stratum,n_units\nall,100000\n")
        points, options = points.assign(stratum="all"), ["--strata", office / "strata.csv"]
    else:
        points = points.assign(poids=3.5, **({"cluster": points.index // 5} if design == "clusters" else {}))
    imported(office, points.assign(x=points["x"].mask(points.index == 1, 0)), *options).refused(
        "row 3", "outside the territory"
    )
    imported(office, points, *options).ok()
    table = produce(office, "land_use", "2024-06").table()
    areas = beside_truth(office, table)
    assert (set(areas["method"]), set(rows(table, level="commune")["method"])) == ({"regression"}, {"map-assisted"})
    assert areas["value"].sum() == pytest.approx(areas["truth"].sum())
    assert areas["truth"].between(areas["ci_low"], areas["ci_high"]).sum() >= len(areas) - 1


def test_plots_are_counted_in_a_geopackage(home):
    invoke("sample", "export", "orchards", "--out", home / "plots.gpkg", home=home).ok()
    plots, trees = gpd.read_file(home / "plots.gpkg"), gpd.read_file(home / "inputs/trees.gpkg").centroid
    plots.assign(counted=[2 * trees.within(plot).sum() for plot in plots.geometry]).to_file(
        home / "plots.gpkg", layer="sample"
    )
    invoke("sample", "export", "orchards", "--out", home / "plots.gpkg", home=home).refused("already exists")
    invoke("sample", "import", "orchards", "--file", home / "plots.gpkg", "--period", "2024-08", home=home).ok()
    june, august = (
        produce(home, "orchards", period).table(confidential=True)["value"][0] for period in ("2024-06", "2024-08")
    )
    assert august == pytest.approx(2 * june)
