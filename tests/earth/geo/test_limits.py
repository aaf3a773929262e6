"""Files at and past the limits, and small files that stand for huge ones."""

import bz2
import gzip
import json
import re
import tarfile
import tracemalloc
import zipfile

import geopandas as gpd
import numpy as np
import openpyxl
import pytest
import shapely

from eo_stats.core import limits
from eo_stats.core.crosswalks import load_crosswalk
from eo_stats.core.errors import InputError
from eo_stats.core.nomenclatures import MAX_CLASSES, load_nomenclature
from eo_stats.core.tables import read_table
from eo_stats.earth.geo.vectors import read_vector
from eo_stats.earth.models.trees.annotations import read_annotations
from tests.helpers import invoke

SHEET = "xl/worksheets/sheet1.xml"
BOLD = openpyxl.styles.Font(bold=True)


def workbook(path, change=lambda sheet: None, part=SHEET, rewrite=lambda text: text):
    book = openpyxl.Workbook()
    for row in (["code", "area"], ["a", 1.5], ["b", 2]):
        book.active.append(row)
    change(book.active)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (parts | {part: rewrite(parts[part])}).items():
            archive.writestr(name, content)
    return path


def peak_bytes(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options",
    [
        {"change": lambda sheet: setattr(sheet["XFD1048576"], "font", BOLD)},
        {"change": lambda sheet: sheet.cell(9000, 16384, "a note")},
        {"change": lambda sheet: [setattr(sheet.cell(row, 16384), "font", BOLD) for row in range(1, 500)]},
        {"change": lambda sheet: setattr(sheet.row_dimensions[50_000], "font", BOLD)},
        {"change": lambda sheet: setattr(sheet.column_dimensions["XFD"], "font", BOLD)},
        {"rewrite": lambda text: text.replace(b'ref="A1:B3"', b'ref="A1:XFD1048576"')},
        {"rewrite": lambda text: text.replace(b'ref="A1:B3"', b'ref="A1"')},
    ],
    ids=["last cell", "far note", "last column's cells", "far row", "far column", "too large", "too small"],
)
def test_what_lies_far_from_a_workbooks_table_changes_nothing(tmp_path, options):
    path = workbook(tmp_path / "book.xlsx", **options)
    table, peak = peak_bytes(lambda: read_table(path, ["code", "area"]))
    assert table.cells.to_dict() == {"code": {2: "a", 3: "b"}, "area": {2: "1.5", 3: "2"}}
    assert peak < 20 * limits.MB


@pytest.mark.parametrize(
    ("part", "rewrite", "words"),
    [
        (SHEET, lambda text: text.replace(b"<sheetData>", b"<sheetData>" + b"<row/>" * 4_000_000), "200 times"),
        ("xl/styles.xml", lambda text: text + b" " * 11_000_000, "styles.xml .* 10 MB"),
        (SHEET, lambda text: text.replace(b'<row r="3"', b'<row r="99999999999"'), "not an Excel workbook"),
        (SHEET, lambda text: text[: text.index(b'<row r="3"') + 5], "not an Excel workbook"),
    ],
)
def test_a_workbook_that_inflates_or_never_ends_is_refused(tmp_path, part, rewrite, words):
    with pytest.raises(InputError, match=words):
        read_table(workbook(tmp_path / "book.xlsx", part=part, rewrite=rewrite), ["code"])


@pytest.mark.parametrize(
    ("columns", "rows", "words"),
    [(1, limits.TABLE_ROWS + 1, "5,000,000 rows"), (2001, 1, "2,000 columns"), (1000, 60_001, "60,000,000 cells")],
)
def test_a_table_past_a_limit_is_refused_before_its_rows_are_held(tmp_path, columns, rows, words):
    header = ",".join(["ref_class", *(f"c{number}" for number in range(columns - 1))])
    (tmp_path / "sample.csv").write_text(f"{header}\n" + "1\n" * rows)
    result, peak = peak_bytes(lambda: invoke("estimate", "areas", "--sample", tmp_path / "sample.csv"))
    result.refused("sample.csv", words)
    assert peak < 100 * limits.MB


def test_a_long_table_is_held_in_little_more_than_its_text_and_keeps_its_row_numbers(tmp_path):
    lines = [f"{number},{number / 7:.6f}\n" for number in range(120_000)]
    path = tmp_path / "long.csv"
    path.write_bytes(("id,value\n" + '"two\nlines",1\n\n' + "".join(lines) + "forêt,x\n").encode("cp1252"))
    table = read_table(path, ["id"])
    assert table.cells.memory_usage(deep=True).sum() < 3 * path.stat().st_size
    assert table.texts("id").iloc[-1] == "forêt"
    with pytest.raises(InputError, match="row 120005: value 'x'"):
        table.numbers("value")


def test_a_file_without_line_ends_is_not_held_whole(tmp_path):
    (tmp_path / "t.csv").write_text("a," * limits.LINE_CHARACTERS)
    with pytest.raises(InputError, match="characters on a line"):
        read_table(tmp_path / "t.csv", ["a"])


def test_lists_of_classes_and_crosswalks_are_read_up_to_their_limits(tmp_path):
    def classes(count):
        (tmp_path / "own.csv").write_text("code,label\n" + "".join(f"{n},class {n}\n\n" for n in range(1, count + 1)))
        return load_nomenclature(str(tmp_path / "own.csv"))

    own = classes(MAX_CLASSES)
    assert len(own.classes) == MAX_CLASSES
    with pytest.raises(InputError, match=r"own\.csv has more than the limit of 500 classes"):
        classes(MAX_CLASSES + 1)
    (tmp_path / "walk.csv").write_text("code,class\n" + "".join(f"{n},1\n" for n in range(100_001)))
    with pytest.raises(InputError, match="100,000 codes"):
        load_crosswalk(str(tmp_path / "walk.csv"), own)


@pytest.mark.parametrize(
    ("name", "size"),
    [("trees.json", 200 * limits.MB), ("trees.xml", 50 * limits.MB), ("trees.geojson", 1000 * limits.MB)],
)
def test_annotations_past_their_size_are_refused_unread(tmp_path, name, size):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size + 1)
    with pytest.raises(InputError, match=re.escape(f"{name} is larger than the limit of {size // limits.MB:,} MB")):
        read_annotations(tmp_path / name)


def test_annotations_that_expand_or_nest_without_end_are_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(10))
    files = {
        "voc/a.xml": f'<!DOCTYPE a [<!ENTITY e0 "tree">{entities}]><annotation>&e10;</annotation>',
        "coco/a.json": "[" * 200_000,
        "yolo/a.txt": "0 0.5 0.5 0.1 0.1\n",
        "yolo/data.yaml": f"a0: &a0 tree\n{aliases}names: *a10\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for folder in ("voc", "coco", "yolo"):
        with pytest.raises(InputError, match="could not be read as annotations"):
            read_annotations(tmp_path / folder)


def test_trees_whose_labels_are_their_numbers_are_refused_before_training(tmp_path):
    (tmp_path / "trees.csv").write_text("x,y,label\n" + "".join(f"{n},9,{n}\n" for n in range(101)))
    files = ("--images", tmp_path, "--annotations", tmp_path / "trees.csv")
    invoke("train", "trees", *files, "--name", "many", home=tmp_path).refused("trees.csv", "100 classes")


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".parquet"])
def test_a_layer_is_read_up_to_the_limit_of_features_and_never_cut_short(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"points{suffix}"
    points = gpd.GeoDataFrame({"n": range(5)}, geometry=shapely.points(np.arange(5), 45), crs="EPSG:4326")
    (points.to_parquet if suffix == ".parquet" else points.to_file)(path)
    monkeypatch.setattr(limits, "FEATURES", 5)
    assert len(read_vector(path)) == 5
    monkeypatch.setattr(limits, "FEATURES", 3)
    with pytest.raises(InputError, match="limit of 3 features"):
        read_vector(path)
    if suffix != ".parquet":
        assert len(read_vector(path, where="n < 3")) == 3
        with pytest.raises(InputError, match="limit of 3 features"):
            read_vector(path, where="n < 4")


def test_an_archive_that_inflates_is_refused_before_it_is_unpacked(tmp_path):
    text = json.dumps({"type": "FeatureCollection", "features": []}).encode() + b" " * 25_000_000
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text))
    for name in ("a.geojson", "a.gpkg"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, text)
    member = tarfile.TarInfo("sheet.THF")
    member.size = limits.EDIGEO_BYTES
    (tmp_path / "a.tar.bz2").write_bytes(bz2.compress(member.tobuf()))
    for name in ("a.geojson.gz", "a.geojson.zip", "a.gpkg.zip", "a.tar.bz2"):
        with pytest.raises(InputError, match=rf"{name}.* than the limit"):
            read_vector(tmp_path / name)
