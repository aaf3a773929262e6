"""Workspaces that release 0.3.0 makes with its own code, taken from the repository's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

#: The last commit of 0.3.0.
RELEASE = "0945525"
#: Both workspaces have land use and orchards with the default settings, from the same two models.
#: In `relabelled`, corrected labels then revise land use.
#: In `disclosing`, there is a cadastre check too, and vintage 2 of the orchards knows that one holding farms a commune.
_MAKE = """
import shutil, sys
from pathlib import Path
import geopandas as gpd
import numpy as np
import pandas as pd
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.demo.create import create
from eo_stats.demo.world import TINY
from eo_stats.pipeline.samples.versions import Samples
from tests.helpers import edit, produce

home = Path(sys.argv[1]) / "relabelled"
create(home, TINY, offline=True)
edit(home, "steps = 250", "steps = 20", "steps = 120", "steps = 40", "steps = 80", "steps = 2")
edit(home, "size = 2000", "size = 600", "size = 120", "size = 40")
produce(home, "land_use", "2023-06")
orchards = produce(home, "orchards", "2024-06").key
other = shutil.copytree(home, home.with_name("disclosing"))

sample = Samples(Workspace.open(home).store, "land_use").latest()
labels = pd.DataFrame({"ref_class": "70"}, sample.units.index[:12])
sample.add_labels(Month(2023, 6), labels, "corrections.csv")
produce(home, "land_use", "2023-06")

home = other
produce(home, "cadastre", "2024-06")
folder = home / "store" / orchards
shutil.copytree(folder, folder.with_name("v3-abcdef"))  # a publication that was cut short
farms, communes = (gpd.read_file(home / f"inputs/{name}.gpkg") for name in ("cadastre-parcels", "communes"))
farms.assign(holding=np.where(farms.intersects(communes.geometry[1]), "one", farms["id"])).to_file(home / "farms.gpkg")
edit(home, "[orchards]", '[orchards]\\nholdings = "farms.gpkg"')
produce(home, "orchards", "2024-06")
"""


def make_workspaces(folder):
    """Make `relabelled` and `disclosing` in a folder."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parent.parent, capture_output=True)
    if archive.returncode:
        pytest.skip("the repository's history is not here")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "code", filter="data")
    subprocess.run([sys.executable, "-c", _MAKE, folder], cwd=folder / "code", check=True)
    assert '"format": 1' in (folder / "relabelled/store/samples/land_use/v1.json").read_text()
