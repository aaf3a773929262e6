"""What is edited while a run is under way does not reach that run."""

import json
import shutil

import numpy as np
import pytest
import rasterio

from eo_stats.core.errors import ConfigError, InputError
from eo_stats.core.nomenclatures import CODE_LISTS
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.land_use.classes import nomenclature_of
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.compositing import check_imagery, composite_batch
from eo_stats.earth.tiles.plan import Plan, make_plan
from tests.helpers import edit, frame_of, preprocess

pytestmark = pytest.mark.slow
JUNE = Month(2023, 6)


def planned(home):
    return make_plan(Workspace.open(home), "land_use", JUNE)


def overwrite(path, value):
    with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
        dataset.write(np.full(dataset.shape, value, dataset.dtypes[0]), 1)


@pytest.mark.parametrize(
    "edited",
    ["[land_use]\ncloud_margin = 0", "[land_use]\ncloud_margin = -1", '[land_use]\ncloud_margin = "', "[land_use"],
    ids=["changed", "invalid", "not TOML", "no table"],
)
def test_every_task_sees_the_settings_of_its_plan(fresh, edited):
    edit(fresh, "[land_use]", '[store]\nurl = "kept"\n\n[land_use]')
    plan = planned(fresh)
    edit(fresh, "[land_use]", edited)
    assert Plan.resume(fresh, plan.key).workspace.settings == plan.opened.settings


def test_an_edit_between_two_batches_mixes_no_tiles(fresh):
    plan = planned(fresh)
    first = composite_batch(plan, 0)
    edit(fresh, "[land_use]", "[land_use]\ncloud_margin = 0")
    later = [composite_batch(Plan.resume(fresh, plan.key), batch) for batch in plan.batches()[1:]]
    assert later
    imagery = check_imagery(Plan.resume(fresh, plan.key), [first, *later])
    assert preprocess(fresh, "land_use", "2023-06")[1] != imagery
    edit(fresh, "cloud_margin = 0\n", "")
    assert preprocess(fresh, "land_use", "2023-06")[1] == imagery


def test_a_fault_in_the_stores_own_settings_is_named(fresh):
    plan = planned(fresh)
    edit(fresh, "[land_use]", '[store]\nurl = "kept\n\n[land_use]')
    with pytest.raises(ConfigError, match="not valid TOML"):
        Plan.resume(fresh, plan.key)


def test_the_tables_that_the_settings_name_are_frozen_too(fresh):
    shutil.copy(CODE_LISTS / "teruti13.csv", fresh / "classes.csv")
    (fresh / "people.csv").write_text("code,year,population\nS01,2023,10\n")
    edit(fresh, "[land_use]", '[land_use]\nnomenclature = "classes.csv"\npopulation = "people.csv"')
    plan = planned(fresh)
    classes = nomenclature_of(plan)
    (fresh / "classes.csv").write_text("code,label\n1,one\n")
    (fresh / "people.csv").unlink()
    resumed = Plan.resume(fresh, plan.key)
    assert nomenclature_of(resumed) == classes
    with open(resumed.workspace.table(resumed.settings.population)) as people:  # noqa: PTH123
        assert people.read().endswith("S01,2023,10\n")
    assert nomenclature_of(planned(fresh)).codes == ["1"]


def test_a_layer_that_changes_stops_the_run_but_another_workers_copy_does_not(fresh, tmp_path):
    plan = planned(fresh)
    copy = shutil.copytree(fresh, tmp_path / "worker", copy_function=shutil.copyfile)
    resumed = Plan.resume(copy, plan.key)
    reference = resumed.settings.reference_for(JUNE)
    assert list(Layers(resumed.workspace, 2023).files(reference)) == [str(copy / "inputs/truth-2023.tif")]
    overwrite(reference.file, 11)
    with pytest.raises(InputError, match=r"truth-2023\.tif has changed since this run was planned"):
        Layers(Plan.resume(copy, plan.key).workspace, 2023).identity(reference)


def test_a_workspace_can_be_moved_during_a_run(fresh, tmp_path):
    plan = planned(fresh)
    moved = fresh.rename(tmp_path / "moved")
    assert composite_batch(Plan.resume(moved, plan.key), 0)


@pytest.mark.parametrize("served", [False, True], ids=["on a disk", "over HTTP"])
def test_a_corrected_image_stops_the_run_under_way_and_is_read_by_the_next(fresh, server, served):
    if served:
        edit(fresh, "inputs/sentinel-2/", server.serve_folder("/scenes/", fresh / "inputs/sentinel-2"))
    before = preprocess(fresh, "land_use", "2023-06")[1]
    edit(fresh, "[land_use]", "[land_use]\ncloud_margin = 0")
    plan = planned(fresh)
    for path in fresh.glob("inputs/sentinel-2/*202306*/B04.tif"):
        overwrite(path, 3000)
    with pytest.raises(InputError, match=r"B04\.tif has changed since this run was planned"):
        composite_batch(plan, 0)
    edit(fresh, "cloud_margin = 0\n", "")
    assert preprocess(fresh, "land_use", "2023-06")[1] != before


def test_no_secret_is_kept_in_a_plan_and_its_tasks_still_have_them(fresh, monkeypatch):
    uri, token = "postgresql://ann:hush1@127.0.0.1/mlflow", "http://127.0.0.1:9/token?key=hush2"
    edit(fresh, "[land_use]", f'[tracking]\nuri = "{uri}"\n\n[land_use]')
    monkeypatch.setenv("EO_STATS_SOURCES__SENTINEL_2__TOKEN_URL", token)
    plan = planned(fresh)
    assert not [path for path in fresh.glob("store/**/*.json") if "hush" in path.read_text()]
    edit(fresh, "[land_use]", "[land_use")
    settings = Plan.resume(fresh, plan.key).workspace.settings
    assert settings.tracking.uri == uri
    assert settings.sources["sentinel_2"].token_url == token


def test_a_plan_of_format_1_takes_todays_settings(fresh):
    plan = planned(fresh)
    record = {name: value for name, value in plan.record.items() if name not in ("frozen", "format")}
    key = plan.keep(record)
    (fresh / "store" / key).write_text(json.dumps({"format": 1, **record}))
    edit(fresh, "[land_use]", "[land_use]\ncloud_margin = 7")
    assert Plan.resume(fresh, key).settings.cloud_margin == 7


@pytest.mark.xdist_group("produced")
def test_a_sample_is_designed_with_todays_settings(home):
    edit(home, "size = 600", "size = 300")
    assert frame_of(home, "land_use").design().strata["drawn"].sum() == 300
