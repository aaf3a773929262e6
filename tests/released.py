"""Workspaces that release 0.3.0 makes with its own code, taken from the repository's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

#: The last commit of 0.3.0.
RELEASE = "0945525"
#: The libraries that shape what it stored, and that it gets at its own pins. The others are today's.
_LIBRARIES = ("numpy", "pandas", "rasterio", "scikit-learn", "timm")
# The scripts run on that commit's code, so they import by its layout.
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
from eo_stats.demo.workspace import create
from eo_stats.demo.world import TINY
from eo_stats.products.samples import Samples
from tests.helpers import edit, produce

assert pd.__version__.startswith("2.")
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
#: `registered/NAME.npz` has a `pixels` input and what `mlflow.pyfunc` gave for it with a model of `relabelled`.
_PREDICT = """
import mlflow
import rasterio
from eo_stats.models.registry import Registry

folder = Path(sys.argv[1]) / "registered"
folder.mkdir()
home = folder.with_name("relabelled")
registry = Registry.of(Workspace.open(home))
card = registry.card(registry.resolve("land-cover"))
means = card.mean * card.dates
fields = np.random.default_rng(0).normal(means, card.std * card.dates, (8, 8, len(means)))
with rasterio.open(next(home.glob("inputs/bd-ortho/*.jp2"))) as photo:
    inputs = {"land-cover": fields.T.repeat(8, 1).repeat(8, 2), "trees": photo.read()[:3, :768, :768]}
for name, pixels in inputs.items():
    np.savez(folder / name, pixels=pixels, output=mlflow.pyfunc.load_model(f"models:/{name}/1").predict(pixels))
"""
#: `networks/ARCHITECTURE` has an untrained model, and in `example.npz` its logits or its boxes for some `pixels`.
_SAVE_NETWORKS = """
import torch
from eo_stats.models import architectures
from eo_stats.models.card import Card

for task, known in architectures.ARCHITECTURES.items():
    for name, architecture in known.items():
        folder = Path(sys.argv[1]) / "networks" / name
        folder.mkdir(parents=True)
        card = Card(
            task=task, architecture=name, encoder=architecture.encoder, shape=architecture.shape, classes=["1", "2"],
            bands=["red", "green", "blue"], dates=12 if name == "temporal" else 1, eight_bit=True, mean=[120] * 3,
            std=[60] * 3, resolution=0.5, threshold=0.001,
        )
        torch.manual_seed(0)
        network = architectures.build(card).eval()
        pixels = 255 * torch.rand(1, 3 * card.dates, 32, 32)
        network.fit(pixels.numpy().reshape(1, -1, 1024, 1), (pixels[0, 0] > 128).numpy().astype(int), 0)
        architectures.save(network, folder)
        with torch.no_grad():
            output = network.predict(pixels)[0][0] if task == "trees" else network(pixels)
        np.savez(folder / "example", pixels=pixels, output=output)
"""


def make_workspaces(folder):
    """Make `relabelled`, `disclosing`, `registered` and `networks` in a folder."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parent.parent, capture_output=True)
    if archive.returncode:
        pytest.skip("the repository's history is not here")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "code", filter="data")
    # Python looks for a module in the folder that it runs in before anywhere else.
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable, "--no-deps"]
    install += ["--target", ".", "--constraint", "constraints.txt", *_LIBRARIES]
    subprocess.run(install, cwd=folder / "code", check=True)
    subprocess.run([sys.executable, "-c", _MAKE + _PREDICT + _SAVE_NETWORKS, folder], cwd=folder / "code", check=True)
    assert '"format": 1' in (folder / "relabelled/store/samples/land_use/v1.json").read_text()
