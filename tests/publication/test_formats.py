import base64
import re

import cv2
import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pysdmx.io import get_datasets

from eo_stats.api import Project
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.vintages import Vintages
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

    forests = rows(table, level="commune").query("category == '31'").set_index("territory")
    forests = forests["value"].where(forests["quote"] == "figure")
    assert forests.notna().any()
    zones = gpd.read_file(folder / "indicators.gpkg", layer="commune").set_index("code")
    assert zones["area_31"].to_dict() == pytest.approx(forests.to_dict(), nan_ok=True)
    assert len(gpd.read_file(folder / "indicators.gpkg", layer="indicator_table")) == len(table)

    book = openpyxl.load_workbook(folder / "indicators.xlsx")
    assert not [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    header, *lines = book.worksheets[0].iter_rows(min_row=4, values_only=True)
    column = header.index("31 Forêts / Forests (ha)")
    assert {line[1]: line[column] for line in lines[1:]} == pytest.approx(forests.astype(object).fillna("ns").to_dict())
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
    assert not re.search(r"(src|href)=\"(?!data:|report-fr.html|quality.html)|url\(|@import", report)
    for heading in (
        "Areas by class",
        "Map",
        "By commune",
        "Change since June 2023",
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
    table = Project(home).indicators("land_use")
    weak = rows(table, level="commune").query("quote == 'interval' and value > 0").iloc[0]
    text = invoke("explain", "land-use", "--zone", weak["territory"], "--category", weak["category"], home=home).ok()
    assert f"{weak['ci_high']:.6g}" in text
    assert f"{weak['value']:.6g}" not in text
    invoke("explain", "land-use", "--zone", "Montsimu", home=home).refused("Did you mean 'Montsimul'")
    invoke("explain", "land-use", "--period", "2020-01", home=home).refused("2023-06")


def test_zones_that_would_reveal_a_holding_are_hidden_in_every_format_and_every_vintage(home):
    trees, communes = (gpd.read_file(home / f"inputs/{name}.gpkg") for name in ("trees", "communes"))
    plots = trees.buffer(3, join_style="mitre")
    alone = trees.centroid.within(communes.geometry[1])
    trees.assign(farm=np.where(alone, "one", trees.index % 9), geometry=plots).to_file(home / "farms.gpkg")
    first = Project(home).indicators("orchards")
    assert rows(first, "trees", "commune")["value"].notna().all()
    edit(home, "[orchards]", '[orchards]\nholdings = { file = "farms.gpkg", column = "farm" }')
    vintage = produce(home, "orchards", "2024-06")
    secrets = rows(vintage.table(confidential=True), "area", "commune")[["value", "map_count", "se"]].dropna(axis=1)
    folders = sorted(home.glob("store/published/orchards/2024-06/v*-*"))
    assert [folder.name[:2] for folder in folders] == ["v1", "v2"]
    for folder in folders:
        table = pd.read_parquet(folder / "indicators.parquet")
        zones = table["level"] == "commune"
        assert set(table["quality"][zones & (table["category"] == "total")]) == {"suppressed"}
        assert (
            table[table["quality"] == "suppressed"]
            .select_dtypes("number")
            .drop(columns="coverage")
            .isna()
            .all(axis=None)
        )
        assert table["value"][:3].notna().all()
        assert (pd.read_csv(folder / "sdmx-data.csv")["CONF_STATUS"] == "C").equals(table["quality"] == "suppressed")
        assert gpd.read_file(folder / "indicators.gpkg", layer="commune")["trees_total"].isna().all()
        cells = openpyxl.load_workbook(folder / "indicators.xlsx").worksheets[0].iter_rows(min_row=6, values_only=True)
        assert {line[3:6] for line in cells} == {("s", "s", "s")}
        texts = "".join(path.read_text() for path in folder.glob("*.csv"))
        texts += (folder / "indicators-fr.csv").read_text().replace(",", ".")
        assert not [secret for secret in secrets.to_numpy().ravel() if repr(float(secret))[:9] in texts]
    assert "fewer than 3 holdings" in (folders[1] / "report.html").read_text()
    whole = Project(home).indicators("orchards", vintage=1, confidential=True)
    assert rows(whole, "trees", "commune")["value"].equals(rows(first, "trees", "commune")["value"])


def test_the_shared_folder_has_no_orchard_path_or_seed(home):
    vintage = Vintages(Workspace.open(home).store, "orchards").get()
    files = [path for path in (home / "store/published").rglob("*") if path.is_file()]
    assert {path.name for path in files if path.suffix == ".gpkg"} == {"indicators.gpkg"}
    for secret in (b"inputs/", b'"seed"', b"samples/", str(home.parent.parent).encode()):
        assert not [path for path in files if secret in path.read_bytes()]
    assert "seed" in vintage.full_lineage()["sample"]["design"]

    def outlined(folder):
        picture = re.search(r'base64,([^"]+)" alt="Map', (home / "store" / folder / "report.html").read_text())[1]
        pixels = cv2.imdecode(np.frombuffer(base64.b64decode(picture), np.uint8), cv2.IMREAD_COLOR)
        return (pixels == [0x3F, 0xD2, 0xFF]).all(axis=2).any()

    assert outlined(vintage.confidential_key)
    assert not outlined(vintage.key)
    assert "Holdings are not identified" in (home / "store" / vintage.key / "report.html").read_text()


def test_a_series_on_other_zones_tells_nothing_that_the_published_ones_do_not(home):
    communes = gpd.read_file(home / "inputs/communes.gpkg")
    orchards = Project(home).features("orchards", "orchards")
    # A year later, the boundary has moved by one orchard.
    moved = orchards.geometry[orchards.within(communes.geometry[1])].iloc[0].buffer(1)
    shapes = communes.geometry.difference(moved)
    shapes[4] = communes.geometry[4].union(moved)
    communes.set_geometry(shapes).to_file(home / "zones-2025.gpkg")
    communes.dissolve().to_file(home / "zones-2026.gpkg")
    edit(home, '[zones.commune]\nfile = "inputs/communes.gpkg"', '[zones.commune]\nfile = "zones-{year}.gpkg"')
    project = Project(home)
    assert rows(project.series("orchards", "commune", 2025), "trees", "commune")["value"].isna().all()
    assert rows(project.series("orchards", "commune", 2025, confidential=True), "trees", "commune")["value"].all()
    assert rows(project.series("orchards", "commune", 2026), "trees", "commune")["value"].item() > 0
