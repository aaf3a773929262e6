import re

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pysdmx.io import get_datasets

from eo_stats.core.workspace import Workspace
from eo_stats.products.samples import Samples
from tests.helpers import edit, invoke, produce, rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]
NAMES = ["=1+1", "<b>", "$x^$", "L'Haÿ & co", "@sum", 'a "b", c']


def test_every_format_has_the_same_figures_and_keeps_names_as_text(home):
    communes = gpd.read_file(home / "inputs/communes.gpkg")
    communes.assign(name=NAMES, code=["01", "2A", "=2+2", "a b", "05", "06"]).to_file(home / "named.gpkg")
    edit(
        home,
        '[zones.commune]\nfile = "inputs/communes.gpkg"',
        '[zones.commune]\nfile = "named.gpkg"',
        "Simulated valley",
        "<i>Vallée",
    )
    vintage = produce(home, "land_use", "2024-06")
    folder, table = home / "store" / vintage.key, vintage.table()
    assert set(table["territory_name"]) == {"<i>Vallée", *NAMES}

    csv = pd.read_csv(folder / "indicators.csv", dtype={"territory": str, "category": str})
    assert csv["value"].to_numpy() == pytest.approx(table["value"].to_numpy(), nan_ok=True)
    assert {"01", "2A", "'=2+2"} <= set(csv["territory"])
    assert not csv["territory_name"].str.match("[=@]").any()

    forests = rows(table, level="commune").query("category == '31'").set_index("territory")["value"]
    zones = gpd.read_file(folder / "indicators.gpkg", layer="commune").set_index("code")
    assert zones["area_31"].to_dict() == forests.to_dict()
    assert len(gpd.read_file(folder / "indicators.gpkg", layer="indicator_table")) == len(table)

    book = openpyxl.load_workbook(folder / "indicators.xlsx")
    assert not [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    header, *lines = book.worksheets[0].iter_rows(min_row=4, values_only=True)
    column = header.index("31 Forêts / Forests (ha)")
    assert {line[1]: line[column] for line in lines[1:]} == pytest.approx(forests.to_dict())
    assert "Simulated" in book.worksheets[0]["A2"].value

    (dataset,) = get_datasets(folder / "sdmx-data.csv", folder / "sdmx-structure.xml")
    assert dataset.data["OBS_VALUE"].astype(float).to_numpy() == pytest.approx(table["value"].to_numpy(), nan_ok=True)
    assert not dataset.data.duplicated(["REF_AREA", "INDICATOR", "CATEGORY"]).any()
    areas = dataset.structure.components["REF_AREA"].enumeration
    assert {code.name for code in areas} == set(table["territory_name"])
    assert {code.id for code in areas} == set(dataset.data["REF_AREA"])

    report = (folder / "report.html").read_text()
    assert "&lt;b&gt;" in report
    assert "<i>" not in report
    assert not re.search(r"(src|href)=\"(?!data:)|url\(|@import", report)
    for heading in (
        "Areas by class",
        "Map",
        "By commune",
        "Change since 2023-06",
        "Over time",
        "How good is the map?",
        "Method",
    ):
        assert f"<h2>{heading}</h2>" in report

    units = Samples(Workspace.open(home).store, "land_use").latest().units
    published = report + (folder / "indicators.csv").read_text() + (folder.parent / "v1.json").read_text()
    assert not [y for y in units["y"] if re.search(rf"(?<![\w.+/]){y:.0f}\b", published)]


def test_explain_leads_from_a_figure_to_all_that_made_it(home):
    figure = rows(produce(home, "land_use", "2023-06").table(), level="commune").query(
        "territory == 'S02' and category == '31'"
    )
    text = invoke("explain", "land-use", "--zone", "montsimul", "--category", "forets", home=home).ok()
    for part in (
        f"{figure['value'].item():.6g} ha",
        "land-cover/1",
        "MLflow run",
        "Sample 1",
        "S2A_T31TFK_20230616",
        "cloud_margin",
        "eo-stats 0.",
    ):
        assert part in text
    invoke("explain", "land-use", "--zone", "Montsimu", home=home).refused("Did you mean 'Montsimul'")
    invoke("explain", "land-use", "--period", "2020-01", home=home).refused("2023-06")


def test_zones_that_would_reveal_a_holding_are_hidden_in_every_format(home):
    trees, communes = (gpd.read_file(home / f"inputs/{name}.gpkg") for name in ("trees", "communes"))
    alone = trees.centroid.within(communes.geometry[1])
    trees.assign(farm=np.where(alone, "one", trees.index % 9)).to_file(home / "farms.gpkg")
    edit(home, "[orchards]", '[orchards]\nholdings = { file = "farms.gpkg", column = "farm" }')
    vintage = produce(home, "orchards", "2024-06")
    table, folder = vintage.table(), home / "store" / vintage.key
    zones, revisions = table["level"] == "commune", pd.read_csv(folder / "revisions.csv")
    assert table["quality"][zones].tolist() == ["suppressed"] * 6
    assert table.loc[zones, ["value", "map_count"]].isna().all(axis=None)
    assert table["value"][:3].notna().all()
    assert revisions[["value", "value_before", "revision"]].isna().all(axis=None)
    assert set(pd.read_csv(folder / "sdmx-data.csv")["CONF_STATUS"][zones]) == {"C"}
    assert "orchards.gpkg" not in vintage.record["files"]
    for _, categories in table[table["category"] != "total"].groupby("indicator"):
        assert (categories["quality"] == "suppressed").sum() != 1
