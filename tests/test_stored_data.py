"""A workspace that a released version made, carried on by this one."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from eo_stats.api import Project
from tests.helpers import invoke, produce, rows

#: The last commit of each release's formats.
RELEASES = {"0.1.0": "bd77dd4", "0.2.0": "c28c6a3"}
MAKE = """
import sys
from pathlib import Path
from eo_stats.demo.workspace import create
from eo_stats.demo.world import TINY
from tests.helpers import edit, produce
home = Path(sys.argv[1])
create(home, TINY, offline=True)
edit(home, "steps = 250", "steps = 20", "steps = 120", "steps = 40")
edit(home, "size = 2000", "size = 600", "size = 120", "size = 40")
produce(home, "land_use", "2023-06")
produce(home, "orchards", "2024-06")
"""


@pytest.mark.slow
@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_models_samples_and_vintages_of_a_release_still_serve(commit, tmp_path):
    archive = subprocess.run(
        ["git", "archive", commit], cwd=Path(__file__).parents[1], capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip("the repository's history is not here")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "code", filter="data")
    home = tmp_path / "home"
    subprocess.run([sys.executable, "-c", MAKE, home], cwd=tmp_path / "code", env=os.environ, check=True)
    assert (
        f'"format":{1 if commit == RELEASES["0.1.0"] else 2}' in next(home.glob("store/models/*/card.json")).read_text()
    )
    invoke("clean", "--older-than", 0, home=home).ok()
    assert "sentinel-2" in invoke("series", "land-use", home=home).ok()
    assert "land-cover/1" in invoke("explain", "land-use", home=home).ok()
    invoke("sample", "design", "orchards", home=home).ok()
    published = Project(home).indicators("land-use")["value"]
    pd.testing.assert_series_equal(produce(home, "land_use", "2023-06").table()["value"], published)
    later, trees = produce(home, "land_use", "2024-06"), produce(home, "orchards", "2024-06")
    assert (later.lineage["model"]["label"], len(rows(later.table(), "flow")) > 0) == ("land-cover/1", True)
    before = type(trees)(trees.store, trees.store.entry("published/orchards/2024-06", 1)).table().iloc[0]
    assert trees.lineage["sample"]["number"] == 1
    assert trees.table()["ci_low"][0] <= before["value"] <= trees.table()["ci_high"][0]
    (photo,) = home.glob("inputs/bd-ortho/*.jp2")
    said = invoke("detect", photo, "--model", "trees/1", "--out", home / "trees.gpkg", home=home).ok()
    assert int(said.split()[1].replace(",", "")) > before["map_count"]
