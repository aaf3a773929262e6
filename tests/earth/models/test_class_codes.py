"""A model's classes stay what they were, whatever becomes of the nomenclature's file."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from eo_stats.api import Project
from eo_stats.core.errors import InputError, ModelError
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.settings import TrackingSettings
from eo_stats.core.workspace import Workspace
from eo_stats.earth.land_use.presentation import class_colours
from eo_stats.earth.models.segmentation.legends import output_classes, with_codes_of, with_legend
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.views.previews import pixels_for
from eo_stats.ml.registry import Registry
from tests.earth.models.pictures import QUICK, fields
from tests.earth.models.test_inference import card
from tests.helpers import edit, invoke, produce, rows, train, write_raster

CROPS = {"wheat": "Wheat", "wood": "Woods", "lake": "Lakes"}


def listed(folder, classes, name="own"):
    (folder / f"{name}.csv").write_text("code,label\n" + "".join(f"{code},{text}\n" for code, text in classes.items()))
    return load_nomenclature(str(folder / f"{name}.csv"))


def model(values, nomenclature=None, name="own"):
    legend = list(nomenclature.classes) if nomenclature else []
    return card("land_cover", "unet", classes=values, nomenclature=name, legend=legend)


def test_codes_saved_with_decimals_are_still_numbers(tmp_path):
    own = listed(tmp_path, {"31.0": "Woods", "11.0": "Towns"})
    assert own.code_of_value == {31: "31", 11: "11"}
    assert own.respelt(pd.Series(["11.0", "99"])).tolist() == ["11", "99"]
    assert listed(tmp_path, {"1.0": "Towns", "1.1": "Roads"}).code_of_value == {1: "1.0", 2: "1.1"}


@pytest.mark.parametrize(
    ("now", "name", "words"),
    [
        ({"1": "Wheat", "3": "Lakes"}, "own", "the classes 2, which own lacks"),
        ({"1": "Woods", "2": "Wheat"}, "own", "'Wheat' under the code 1"),
        ({"1": "Roofs", "2": "Roads"}, "other", "in other it is 'Roofs'"),
    ],
)
def test_a_class_that_is_gone_or_means_something_else_is_refused(tmp_path, now, name, words):
    trained = model(["1", "2"], listed(tmp_path, {"1": "Wheat", "2": "Woods", "3": "Lakes"}))
    corrected = listed(tmp_path, {"02": "Woods", "01": "Soft wheat"}, "renamed")
    assert [category.code for category in output_classes(trained, "m/1", corrected)] == ["01", "02"]
    with pytest.raises(ModelError, match=words):
        output_classes(trained, "m/1", listed(tmp_path, now, name))


def test_a_card_without_codes_is_taken_at_its_values_only_if_they_cannot_be_ranks(tmp_path):
    numbers = listed(tmp_path, {"31": "Woods", "11": "Towns"})
    assert with_legend(model(["11", "31"]), "m/1", numbers).codes == ["11", "31"]
    for classes in (CROPS, {"31.0": "Woods", "11.0": "Towns"}, {"2.0": "Woods", "1.0": "Towns"}):
        own = listed(tmp_path, classes)
        with pytest.raises(ModelError, match="add-codes m/1"):
            with_legend(model(["1", "2"]), "m/1", own)
        assert with_codes_of(model(["1", "2"]), "m/1", own).categories == list(own.classes[:2])


@pytest.mark.slow
def test_fine_tuning_and_segment_follow_the_codes_when_rows_move(tmp_path):
    def tune(name, labels, *options):
        files = ("--image", tmp_path / "a.tif", "--labels", tmp_path / labels)
        return invoke("train", "land-cover", *files, "--name", name, *options, home=tmp_path)

    image, truth = fields(0)
    ranks = np.searchsorted([11, 31, 311], truth) + 1
    write_raster(tmp_path / "a.tif", image)
    write_raster(tmp_path / "ranks.tif", ranks.astype(np.uint8))
    y, x = np.indices((10, 10)).reshape(2, -1) * 160
    squares = shapely.box(600_000 + x, 4_999_840 - y, 600_160 + x, 5_000_000 - y)
    codes = np.array(["", *CROPS])[ranks]
    gpd.GeoDataFrame({"class": codes[::16, ::16].ravel()}, geometry=squares, crs=32631).to_file(tmp_path / "l.gpkg")
    listed(tmp_path, CROPS)
    own = ("--nomenclature", tmp_path / "own.csv")
    tune("first", "ranks.tif", *own, *QUICK, 40).ok()
    moved = listed(tmp_path, {"lake": "Lakes", "sand": "Sand", "wheat": "Wheat", "wood": "Woods"})
    tune("tuned", "ranks.tif", *own, "--from", "first").refused("ranks.tif", "raster_value")
    tune("tuned", "l.gpkg", *own, "--from", "first", "--steps", 1).ok()
    tune("kept", "ranks.tif", "--from", "first", "--steps", 1).ok()
    registry = Registry(tmp_path, TrackingSettings())
    tuned, kept = (registry.card(registry.resolve(name)) for name in ("tuned", "kept"))
    assert (tuned.codes, kept.codes) == (["lake", "wheat", "wood"], list(CROPS))
    said = invoke("segment", tmp_path / "a.tif", "--model", "tuned", "--out", tmp_path / "maps", home=tmp_path)
    assert "1 is lake, 3 is wheat, 4 is wood" in said.err
    with rasterio.open(tmp_path / "maps/a.tif") as found:
        assert (np.array(["", *moved.codes])[found.read(1)] == codes).mean() > 0.9
        assert bytes(found.colormap(1)[3][:3]).hex() == moved.classes[2].colour[1:]


def renumber(path, new_values):
    table = np.zeros(256, np.uint8)
    table[list(new_values)] = list(new_values.values())
    with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
        raster.write(table[raster.read()])


@pytest.fixture(scope="module")
def published(simulated, tmp_path_factory):
    """A workspace whose classes have text codes, with one month published."""
    home = shutil.copytree(simulated, tmp_path_factory.mktemp("codes") / "home")
    teruti = load_nomenclature("teruti13").classes
    table = pd.DataFrame([(f"c{c.code}", c.label_en, c.colour) for c in teruti], columns=["code", "label", "colour"])
    table.to_csv(home / "own.csv", index=False)
    renumber(home / "inputs/truth-2023.tif", {c.value: rank for rank, c in enumerate(teruti, 1)})
    edit(home, "[land_use]\n", '[land_use]\nnomenclature = "own.csv"\n')
    edit(home, "[land_use.training]\n", '[land_use.training]\narchitecture = "random-forest"\n')
    produce(home, "land_use", "2023-06")
    return home


def shown(home):
    """Return the figures by code, each pixel's label in the notebook's map, and the colours of the report's."""
    vintage = produce(home, "land_use", "2023-06")
    raster = Project(home).map()
    plan = Plan.load(Workspace.open(home), vintage.lineage["plan"])
    figures = rows(vintage.table()).set_index("category")[["map_count", "value"]]
    return (
        figures[figures["map_count"] > 0].sort_index(),
        [raster.legend[value] for value in raster.values.compressed()],
        class_colours(plan, vintage.lineage, pixels_for(plan, plan.outline.bounds)),
    )


def as_format_2(home):
    """Rewrite the registry's cards as release 0.3.0 wrote them, and drop their copies in the store."""
    for path in (home / "mlflow").rglob("card.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps({key: value for key, value in record.items() if key != "legend"} | {"format": 2}))
    shutil.rmtree(home / "store/models")


@pytest.mark.slow
@pytest.mark.xdist_group("codes")
@pytest.mark.parametrize("card_format", [3, 2])
def test_a_run_gives_the_same_results_after_rows_are_moved_and_the_file_renamed(published, tmp_path, card_format):
    home = shutil.copytree(published, tmp_path / "home")
    figures, labels, colours = shown(home)
    if card_format == 2:
        as_format_2(home)
    table = pd.read_csv(home / "own.csv")
    table.loc[len(table)] = ["new", "Glaciers", "#ffffff"]
    table[::-1].to_csv(home / "renamed.csv", index=False)
    edit(home, "own.csv", "renamed.csv")
    # The reference is a raster of ranks, which no longer says which class is which.
    with pytest.raises(InputError, match=r"truth-2023\.tif may hold .* raster_value"):
        produce(home, "land_use", "2023-06")
    renumber(home / "inputs/truth-2023.tif", {rank: 50 - rank for rank in range(1, 15)})
    table.assign(raster_value=49 - table.index)[::-1].to_csv(home / "renamed.csv", index=False)
    after = shown(home)
    pd.testing.assert_frame_equal(after[0], figures)
    assert after[1] == labels
    assert (after[2] == colours).all()


@pytest.mark.slow
@pytest.mark.xdist_group("codes")
def test_an_unpublished_model_without_codes_is_promoted_only_once_it_has_them(published, tmp_path):
    home = shutil.copytree(published, tmp_path / "home")
    train(home, "land_use", seed=1)
    registry = Registry(home, TrackingSettings())
    codes = registry.card(registry.resolve("land-cover/2")).codes
    as_format_2(home)
    invoke("promote", "land-cover/2", home=home).refused("add-codes land-cover/2")
    assert "land-cover/3" in invoke("add-codes", "land-cover/2", "--nomenclature", home / "own.csv", home=home).ok()
    assert registry.resolve("land-cover").label == "land-cover/1"
    invoke("promote", "land-cover/3", home=home).ok()
    assert registry.card(registry.resolve("land-cover")).codes == codes
