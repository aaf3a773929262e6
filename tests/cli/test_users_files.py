"""Files as people save them: each reads as a clean one does, or is refused with its cause."""

import json
import re
import unicodedata
import zipfile
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely

from eo_stats.core.errors import ConfigError, InputError
from eo_stats.core.periods import Month
from eo_stats.core.tables import read_table
from eo_stats.core.text import code_key
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.vectors import read_vector
from eo_stats.earth.models.trees.annotations import read_annotations
from eo_stats.earth.orchards.reconciliation import _declared
from eo_stats.earth.settings import LabelLayer
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.surveys.from_files import areas_from_files
from eo_stats.pipeline.samples.versions import Samples
from tests.helpers import invoke, write_raster

NAMES = ["Léguevin", "L\u2019Œuf"]
ZONES = gpd.GeoDataFrame(
    {"nom": NAMES}, geometry=[shapely.box(x, 6_400_000, x + 500, 6_401_000) for x in (850_000, 850_500)], crs=2154
)
SETTINGS = """name = "x"
[territory]
file = "zones.gpkg"
[sources.own]
kind = "folder"
path = "images"
[land_use]
sources = ["own"]
"""


@pytest.fixture
def office(tmp_path):
    ZONES.to_file(tmp_path / "zones.gpkg")
    (tmp_path / "eo-stats.toml").write_text(SETTINGS)
    return tmp_path


def shapefile(folder, encoding="utf-8", without=(".cpg",), features=ZONES):
    path = folder / "limite é.shp"
    features.to_file(path, encoding=encoding)
    for suffix in without:
        path.with_suffix(suffix).unlink()
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_shapefile_without_its_cpg_keeps_its_accents(tmp_path, encoding):
    path = shapefile(tmp_path, encoding, features=ZONES.rename(columns={"nom": "libellé"}))
    assert read_vector(path)["libellé"].tolist() == NAMES
    assert read_vector(path, where="\"libellé\" <> 'Léguevin'")["libellé"].tolist() == NAMES[1:]


def test_a_zipped_folder_is_read_as_its_shapefile(tmp_path):
    shapefile(tmp_path, "cp1252")
    with zipfile.ZipFile(tmp_path / "livraison.zip", "w") as archive:
        for file in tmp_path.glob("limite*"):
            archive.write(file, f"1 DONNÉES/{file.name}")
            archive.writestr(f"__MACOSX/1 DONNÉES/._{file.name}", "")
    assert read_vector(tmp_path / "livraison.zip")["nom"].tolist() == NAMES
    with pytest.raises(InputError, match="Did you mean 'limite é'"):
        read_vector(tmp_path / "livraison.zip", layer="limites")


def test_a_damaged_shapefile_is_refused_and_not_read_in_part(tmp_path):
    def refused(path, *words):
        invoke("init", tmp_path / "home", "--territory", path).refused(path.name, *words)

    refused(shapefile(tmp_path, without=[".shx"]), "lacks limite é.shx")
    refused(shapefile(tmp_path, without=[".prj"]), "--crs")
    for crs in (4326, 27572):
        wrong = ZONES.to_crs(crs).set_crs(2154, allow_override=True)
        refused(shapefile(tmp_path, features=wrong), "Lambert-93", "another system")
    path = shapefile(tmp_path)
    path.write_bytes(path.read_bytes()[:-60])
    refused(path, "cut short")


def test_a_shapefile_drawn_over_an_ign_picture_is_in_lambert_93(tmp_path):
    path = shapefile(tmp_path)
    path.with_suffix(".prj").write_text(
        re.sub(r'PROJCS\[".*?"', 'PROJCS["EPSG_2154"', path.with_suffix(".prj").read_text()).replace(
            "RGF_1993", "unnamed"
        )
    )
    assert read_vector(path).crs.srs == "EPSG:2154"


def test_the_files_of_a_layer_may_spell_its_column_differently_but_not_lack_it(office):
    layers, layer = Layers(Workspace.open(office), 2024), LabelLayer(file=str(office / "part*.gpkg"), column="nom")
    ZONES[:1].to_file(office / "part1.gpkg")
    ZONES[1:].rename(columns={"nom": "NOM"}).to_file(office / "part2.gpkg")
    assert layers.read(layer)["nom"].tolist() == NAMES
    ZONES[["geometry"]].to_file(office / "part3.gpkg")
    with pytest.raises(InputError, match=r"part3\.gpkg has no column 'nom'"):
        layers.read(layer)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (r'"data\tiles"', r"sources\.own\.path, a backslash"),
        (r"'C:\Users\ana'", "a place on Windows"),
        ("\u201cimages\u201d", "The line is: path = .*word processor"),
    ],
)
def test_a_path_from_windows_that_cannot_work_is_named(office, value, words):
    (office / "eo-stats.toml").write_text(SETTINGS.replace('"images"', value), encoding="utf-8")
    with pytest.raises(ConfigError, match=words):
        Workspace.open(office)


def test_an_alias_stands_in_only_for_a_column_that_is_lacking(tmp_path):
    path, aliases = tmp_path / "t.csv", {"commune": "code", "codgeo": "code"}
    path.write_text("Commune;Code\nDie;26113\0\nCommune;Code\n")
    assert read_table(path, ["code"], aliases).cells["code"].tolist() == ["26113"]
    path.write_text("Commune;CODGEO\nDie;26113\n")
    with pytest.raises(InputError, match="either 'Commune' or 'CODGEO' could be 'code'"):
        read_table(path, ["code"], aliases)


def test_a_workbooks_errors_and_further_sheets_are_not_passed_over(tmp_path):
    path = workbook(tmp_path / "t.xlsx", plots=[["counted"], [3], ["#DIV/0!"]], spare=[["counted"]])
    with pytest.raises(InputError, match="row 3: counted '#DIV/0!'"):
        read_table(path, ["counted"]).numbers("counted", optional=True)
    with pytest.raises(InputError, match="sheets 'Ana' and 'Ben'"):
        read_table(workbook(path, Ana=[["counted"], [3]], Ben=[["June"], ["Counted"], [4]]), ["counted"])


def test_a_code_is_the_same_after_a_french_spreadsheet():
    assert code_key("1,1") == code_key("1.1") != code_key("1.10")


def test_a_question_mark_is_no_class(tmp_path):
    (tmp_path / "s.csv").write_text("weight,ref_class\n1,a\n1,b\n1,?\n")
    assert areas_from_files(tmp_path / "s.csv", None)["category"].tolist() == ["a", "b"]


def test_a_surveys_total_is_no_zone(tmp_path):
    (tmp_path / "s.csv").write_text("code,trees\n01,4\n02,5\nTotal,9\n")
    assert _declared(read_table(tmp_path / "s.csv", ["code"]), pd.Series(["01", "02"]))["survey"].tolist() == [4, 5]


def test_a_surveys_next_round_joins_its_sample_however_it_was_saved(office):
    def imported(points, strata, period):
        (office / "points.csv").write_text("\n".join(["id;x;y;stratum;ref_class", *points]))
        (office / "strata.csv").write_text(strata)
        files = ("--file", office / "points.csv", "--strata", office / "strata.csv")
        return invoke("sample", "import", *files, "--period", period, home=office)

    points = [f"0{n};85010{n};6400500;0{n % 2};31" for n in range(1, 5)]
    imported(points, "stratum,n_units\n00,50\n01,70\n", "2023-06").ok()
    resaved = [f"{n};85010{n},0;6400500;{n % 2};21" for n in range(4, 0, -1)]
    imported(resaved, "Teruti 2024\nn_units;stratum\n70;1\n50;0\n", "2024-06").ok()
    sample = Samples(Workspace.open(office).store, "land_use").latest()
    assert (sample.number, len(sample.periods())) == (1, 2)
    assert sorted(sample.labels(Month(2024, 6)).index) == ["01", "02", "03", "04"]
    # Other ground, whose points happen to have the same numbers.
    (office / "other.csv").write_text("id,lon,lat,ref_class\n1,4.5,44.2,31\n")
    other = ("sample", "import", "--file", office / "other.csv", "--period", "2024-06")
    invoke(*other, home=office).refused("row 2", "lon and lat", "--survey")
    (office / "other.csv").write_text("plot_id,counted\n1,4\n")
    invoke(*other, home=office).refused("sample import orchards")
    assert "new sample" in imported(points, "stratum,n_units\n00,60\n01,60\n", "2025-06").err


def test_annotations_keep_their_trees_classes_and_images(tmp_path):
    trees = [{"image_id": 1, "category_id": n, "bbox": [1, 1, 5, 5], "iscrowd": "0"} for n in (1, 1, 2)]
    classes = [{"id": 1, "name": "Pêcher"}, {"id": 2, "name": "pecher "}]
    record = {"images": [{"id": 1, "file_name": "été.tif"}], "categories": classes, "annotations": trees}
    (tmp_path / "coco.json").write_text(json.dumps(record))
    found, from_a_mac = read_annotations(tmp_path / "coco.json"), unicodedata.normalize("NFD", "été.tif")
    assert (found.labels, found.files([from_a_mac])) == (["Pêcher"], {"été.tif": from_a_mac})
    assert len(found.on("été.tif", SimpleNamespace(width=9, height=9))) == 3
    (tmp_path / "a.csv").write_text("xmin,ymin,xmax,ymax\n0.1,0.1,0.2,0.3\n")
    with pytest.raises(InputError, match="Give pixels"):
        read_annotations(tmp_path / "a.csv")


def test_a_folder_stands_for_its_images_and_parcels_elsewhere_are_noted(office):
    write_raster(office / "images/a.tif", np.ones((3, 8, 8), "uint8"))
    (office / "images/._a.tif").touch()
    options = ("--model", "absent", "--out", office / "maps", "--parcels", office / "zones.gpkg")
    invoke("segment", office / "images", *options, home=office).refused("No parcel of", "no model 'absent'")
    invoke("segment", office, *options, home=office).refused("holds no image")
    invoke("composite", office, "--bands", "red", "--out", office / "a.tif").refused("holds no image")
