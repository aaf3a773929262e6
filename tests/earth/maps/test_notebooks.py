import json

import matplotlib
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from matplotlib import pyplot

from eo_stats.api import Project
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.pipeline.samples.versions import Samples, sample_of
from tests.helpers import rows
from tests.test_manual import ROOT, blocks, without_airflow

matplotlib.use("agg")


@pytest.fixture
def execute(home, monkeypatch):
    monkeypatch.setenv("EO_STATS_HOME", str(home))
    monkeypatch.setattr("eo_stats.orchestration.running.run_dags", without_airflow)

    def run(cells):
        names = {}
        for cell in cells:
            exec(cell, names)
        for number in pyplot.get_fignums():
            pyplot.figure(number).draw_without_rendering()
        return names

    yield run
    pyplot.close("all")


def test_the_example_notebook_runs_and_holds_no_output(execute, capsys):
    cells = json.loads((ROOT / "examples/land-use.ipynb").read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in code)
    names = execute("".join(cell["source"]) for cell in code)
    assert "vintage 1 of 2024-06 stands" in capsys.readouterr().out
    assert names["series"]["period"].tolist() == ["2023-06", "2024-06"]
    with rasterio.open("forest-ndvi.tif") as saved:
        assert saved.crs == "EPSG:2154"
        assert 0.5 < np.nanmedian(saved.read(1)) < 1


def test_the_recipe_of_the_manual_runs_and_its_map_is_saved_in_place(execute):
    names = execute(blocks(ROOT / "docs/workbench.md", "python"))
    land = names["project"].map("2024-06")
    with rasterio.open("classes.tif") as saved:
        assert (saved.crs, saved.transform) == (land.crs, land.transform)
        assert saved.read(1, masked=True).tolist() == land.values.tolist()
    assert json.loads(names["classes"].legend)["31"] == "Forests"
    names["classes"].to_netcdf("classes.nc")
    assert xr.load_dataset("classes.nc", decode_coords="all")["classes"].equals(names["classes"])


def test_bounds_give_that_part_of_the_map(home):
    project = Project(home)
    whole = project.raster("land-use")
    part = whole[30:90, 100:]
    west, south, east, north = part.rio.bounds()
    found = project.raster("land-use", bounds=(west, south, east + 5000, north))
    np.testing.assert_array_equal(found[:, : part.sizes["x"]], part)
    assert found[:, part.sizes["x"] :].isnull().all()
    with pytest.raises(InputError, match="EPSG:2154"):
        project.raster("land-use", bounds=(4.9, 44.8, 5.0, 44.9))
    with pytest.raises(InputError, match="confidential=True"):
        project.raster("orchards")


def test_the_sample_is_confidential_and_has_the_labels_behind_the_figures(home):
    project = Project(home)
    with pytest.raises(InputError, match="confidential=True"):
        project.sample("land-use")
    points = project.sample("land-use", confidential=True)
    areas = rows(project.indicators("land-use")).set_index("category")
    assert points["ref_class"].value_counts().to_dict() == areas["n_category"][lambda count: count > 0].to_dict()
    places = {axis: xr.DataArray(getattr(points.geometry, axis)) for axis in "xy"}
    mapped = pd.to_numeric(points["map_class"], errors="coerce")
    np.testing.assert_array_equal(project.raster("land-use").sel(places, method="nearest"), mapped)
    plots = project.sample("orchards", confidential=True)
    assert (plots.crs, set(plots.geom_type), plots["counted"].notna().all()) == ("EPSG:2154", {"Polygon"}, True)
    with pytest.raises(InputError, match="2023-06, 2024-06"):
        project.sample("land-use", "2024-09", confidential=True)
    # A month that is labelled in part, and not run yet.
    labels = pd.DataFrame({"ref_class": ["70"]}, ["5"])
    sample_of(project.workspace, "land_use").add_labels(Month(2024, 9), labels, "a file")
    later = project.sample("land-use", confidential=True)
    assert (len(later), later["ref_class"].dropna().to_dict()) == (len(points), {"5": "70"})


def test_reading_an_earlier_sample_never_draws_another(home):
    project = Project(home)
    samples = Samples(project.workspace.store, "land_use")
    first = samples.latest()
    origin = {key: first.record[key] for key in ("origin", "crs", "territory")}
    samples.add(first.units[:50], first.strata, origin | {"design": {"size": 50}})
    with pytest.raises(InputError, match=r"Sample 1 has no labels for 2024-06.*run 2024-06"):
        project.sample("land-use", confidential=True)
    assert samples.latest().number == 2
    drawn = project.sample("land-use", version=2, confidential=True)
    assert (len(drawn), drawn["ref_class"].count()) == (50, 0)
