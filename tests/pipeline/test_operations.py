"""Late scenes, restated series, cleaning, and what keeps a stale or impoverished run from publishing."""

import io
import shutil
import time

import numpy as np
import pandas as pd
import pytest
import shapely

from eo_stats.core.errors import StoreError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.grid import Grid
from eo_stats.earth.tiles.late_scenes import months_to_revise
from eo_stats.earth.tiles.plan import Plan, batch_count
from eo_stats.pipeline.cleaning import unneeded
from eo_stats.pipeline.failures import FailedRuns
from eo_stats.pipeline.product import all_products, product_named
from eo_stats.pipeline.publishing import publish
from eo_stats.pipeline.samples.versions import Samples
from tests.archive import Archive, settings, write_communes
from tests.helpers import edit, invoke, preprocess, produce, rows

pytestmark = pytest.mark.slow


@pytest.fixture
def archive(home, server):
    """The workspace keeps its model, and takes its scenes from a simulated archive."""
    archive = Archive(server, home / "inputs")
    write_communes(home / "inputs", (2023, 2024))
    shutil.rmtree(home / "store")
    (home / "eo-stats.toml").write_text(settings(archive, "valley", "inputs", {"2023-12": 2023}))
    return archive


def test_a_new_month_reads_only_its_own_scenes_and_a_late_one_calls_for_a_revision(home, archive, server):
    archive.add("valley", "2024-05", "2024-05", days=(6, 16))
    archive.add("valley", "2024-06", "2024-06")
    produce(home, "land_use", "2024-05")
    server.requests.clear()
    produce(home, "land_use", "2024-06")
    read = [request.path for request in server.requests if "/files/" in request.path and request.method == "GET"]
    assert {path.split("_")[2][:6] for path in read} == {"202406"}
    workspace, july = Workspace.open(home), Month(2024, 7)
    assert not months_to_revise(workspace, "land_use", july)
    archive.add("valley", "2024-05", "2024-05", days=(26,))
    # June's gaps are filled from May.
    assert list(months_to_revise(workspace, "land_use", july)) == [Month(2024, 5), Month(2024, 6)]
    FailedRuns(workspace.store, "land_use").record(july, "No image.", "")
    assert july not in months_to_revise(workspace, "land_use", Month(2024, 8))
    archive.add("valley", "2024-07", "2024-07", days=(6,))
    assert july in months_to_revise(workspace, "land_use", Month(2024, 8))


def test_a_restated_month_equals_one_that_was_produced_on_the_later_communes(home, archive):
    archive.add("valley", "2023-12", "2023-06")
    published, maps = produce(home, "land_use", "2023-12").table(), set(home.glob("store/maps/*/*/classes.tif"))
    asked = ["series", "land-use", "--level", "commune", "--zones-of", 2024]
    restated = pd.read_csv(io.StringIO(invoke(*asked, home=home).ok()), dtype={"category": str})
    assert set(published["territory"]) - set(restated["territory"]) == {"total", "S02"}
    assert set(home.glob("store/maps/*/*/classes.tif")) == maps
    assert len(list(home.glob("store/published/land_use/*/*.json"))) == 1
    edit(home, "communes-{year}", "communes-2024")
    direct = produce(home, "land_use", "2023-12").table(level="commune")
    assert rows(direct, level="commune")["se"].notna().any()
    np.testing.assert_allclose(restated[["value", "se"]], direct[["value", "se"]], atol=1e-6)
    invoke("series", "land-use", "--level", "comune", home=home).refused("Did you mean 'commune'")


def test_a_run_that_was_overtaken_leaves_the_later_vintage_current(home, archive):
    archive.add("valley", "2024-06", "2024-06", days=(6, 16))
    began, first = time.time(), produce(home, "land_use", "2024-06")
    (stale,) = [f"runs/land_use/2024-06/results/{path.name}" for path in home.glob("store/runs/*/*/results/*/")]
    archive.add("valley", "2024-06", "2024-06", days=(26,))
    assert produce(home, "land_use", "2024-06").number == 2
    plan = Plan.load(Workspace.open(home), first.lineage["plan"])
    assert publish(product_named("land_use"), plan, stale, planned=began).number == 2
    assert publish(product_named("land_use"), plan, stale).number == 3


@pytest.mark.parametrize("lost", ["v1/2023-06/v1.json", "v1/2023-06/v2.json", "v1.json"])
def test_lost_labels_stop_a_revision(home, lost):
    sample, june = Samples(Workspace.open(home).store, "land_use").latest(), Month(2023, 6)
    for unit in ("1", "2"):
        sample.add_labels(june, pd.DataFrame({"ref_class": ["70"]}, [unit]), "a file")
    assert produce(home, "land_use", "2023-06").number == 2
    path = home / "store/samples/land_use" / lost
    path.unlink()
    if lost == "v1.json":  # or the run would draw the very same sample again
        edit(home, '[[land_use.reference]]\nperiod = "2023-06"', '[[land_use.reference]]\nperiod = "2022-06"')
    with pytest.raises(StoreError, match=f"lacks {path}. Restore"):
        produce(home, "land_use", "2023-06")
    path.write_text("{}")
    assert produce(home, "land_use", "2023-06").number == 3


def test_cleaning_removes_what_nothing_needs_and_reruns_then_compute_nothing(home):
    def files():
        return {str(path.relative_to(home / "store")) for path in (home / "store").rglob("*") if path.is_file()}

    before = files()
    edit(home, "tiles_per_task = 3\n\n# The model", "tiles_per_task = 3\ncloud_margin = 0\n\n# The model")
    preprocess(home, "land_use", "2023-06")
    abandoned = {key for key in files() - before if key.endswith("image.tif")}
    edit(home, "cloud_margin = 0\n", "")
    preprocess(home, "land_use", "2023-06")
    (home / "store/imagery/notes.txt").write_text("someone else's")
    assert unneeded(Workspace.open(home).store, all_products(), 1) == {}
    everything = files()
    assert "Would remove" in invoke("clean", "--older-than", 0, "--dry-run", home=home).ok()
    assert files() == everything
    invoke("clean", "--older-than", 0, home=home).ok()
    removed = everything - files()
    assert abandoned
    assert abandoned <= removed
    assert {key.partition("/")[0] for key in removed} == {"imagery", "runs"}
    assert "imagery/notes.txt" in files()
    assert [produce(home, *run).number for run in (("land_use", "2023-06"), ("orchards", "2024-06"))] == [1, 1]
    assert {key.partition("/")[0] for key in files() & removed} == {"runs"}
    invoke("sample", "design", home=home).ok()


def test_france_needs_few_mapped_tasks_and_each_tile_is_in_one():
    hexagon = shapely.Point(700_000, 6_600_000).buffer(420_000)
    assert batch_count(Grid("EPSG:2154", 10, 2048).tiles(hexagon), 16) < 100
    tiles = Grid("EPSG:2154", 0.2, 4096).tiles(hexagon.centroid.buffer(56_000))
    record = {"tiles": [vars(tile) for tile in tiles[::97]], "batch_size": 16, "period": "2024-06"}
    plan = Plan(None, "", record)
    assert batch_count(tiles, 16) == 512
    assert sorted(tile.name for batch in plan.batches() for tile in plan.batch(batch, "")) == sorted(plan.tiles)


def test_a_backfill_refuses_impossible_months(home):
    invoke("backfill", "land-use", "--from", "2024-07", "--to", "2024-06", home=home).refused("2024-07 to 2024-06")
    edit(home, '"inputs/cadastre-parcels.gpkg"', '{ ign = "parcels" }')
    invoke("backfill", "cadastre", "--from", "2020-01", "--to", "2020-02", home=home).refused("only today's", "{year}")
