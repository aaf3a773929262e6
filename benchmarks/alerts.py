"""Alerts of simulated building sites on real Sentinel-2 series, beside those of JRC's nrt.

The model is trained on the western half of the Flemish site. In the eastern half, from August 2018, squares of
farmland take the values of built-up pixels of that half. No training sees them. Each method has three months.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.common import ROOT, emptied, real_data, show
from benchmarks.seasons import cut_in_halves
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.grid import offset_in, paste
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.land_use.alert_draws import tile_alerts
from eo_stats.earth.land_use.predict import LandMap
from eo_stats.earth.models.image import Image
from eo_stats.earth.tiles.plan import Plan
from tests.helpers import edit, produce

_START = "2018-08-01"
_END = "2018-10-31"
_SIDE = 3
_FARMLAND = (11, 13)
_BUILT = 60
_CLEAR = (2, 4, 5, 6, 7)


def _sites(cover: np.ndarray) -> np.ndarray:
    """Return a lattice of squares on the farmland of the eastern half."""
    rows, cols = np.indices(cover.shape)
    return np.isin(cover, _FARMLAND) & (rows % 12 // _SIDE == 1) & (cols % 12 // _SIDE == 1) & (cols > 34)


def _write_series(source: Path, cover: np.ndarray, folder: Path) -> Path:
    """Write the images with their building sites, and return a file of their NDVI."""
    sites = _sites(cover)
    built = np.argwhere((cover == _BUILT) & (np.indices(cover.shape)[1] > 32))
    donors = built[np.random.default_rng(0).integers(len(built), size=sites.sum())]
    ndvi = {}
    for path in sorted(source.glob("L2A_*.tif")):
        day = path.stem.removeprefix("L2A_")
        if day <= _END:
            with rasterio.open(shutil.copyfile(path, folder / path.name), "r+") as image:
                values = image.read()
                if day >= _START:
                    values[:, sites] = values[:, donors[:, 0], donors[:, 1]]
                    image.write(values)
            red, nir = values[[2, 6]].astype(np.float32)
            ndvi[day] = np.where(np.isin(values[-1], _CLEAR), (nir - red) / (nir + red).clip(1), np.nan)
    np.savez(folder / "ndvi.npz", ndvi=list(ndvi.values()), days=list(ndvi), start=_START)
    return folder / "ndvi.npz"


def _ours(home: Path, cover: Path) -> np.ndarray:
    """Return the alerts' strata in October, on the pixels of the file of classes."""
    lineages = [produce(home, "land_use", month).lineage for month in ("2018-07", "2018-10")]
    before, now = (LandMap(Plan.load(Workspace.open(home), own["plan"]), own["map"]) for own in lineages)
    with Reader() as reader:
        box = Image.open(str(cover), reader).box
    strata = np.zeros(box.shape, np.uint8)
    for name in now.plan.tiles:
        paste(tile_alerts(before, now, name), strata, *offset_in(now.tile(name).box, box))
    return strata


def main() -> None:
    source = real_data() / "data/land-cover/s2-flanders"
    home = shutil.copytree(ROOT / "tests/workspaces/s2-flanders", emptied("alerts"), dirs_exist_ok=True)
    (home / "images").mkdir()
    with rasterio.open(source / "land_cover.tif") as file:
        cover = file.read(1)
    series = _write_series(source, cover, home / "images")
    cut_in_halves(home)
    edit(home, "${EO_STATS_TEST_DATA}/data/land-cover/s2-flanders/L2A_*.tif", "images/L2A_*.tif", "2018-08", "2018-07")
    edit(home, "[territory]", 'crs = "EPSG:32631"\n[territory]')
    supervised = shutil.copytree(home, emptied("alerts-supervised"), dirs_exist_ok=True)
    edit(supervised, "[land_use]\n", "[land_use]\nself_training = false\n")
    flagged = {}
    for name, folder in (("eo-stats", home), ("without self-training", supervised)):
        strata = _ours(folder, source / "land_cover.tif")
        flagged |= {f"{name}, likely": strata == 1, f"{name}, likely or possible": strata > 0}
    peer = [sys.executable, "-m", "uv", "run", "--quiet", "--no-project", "--isolated", "--python", "3.12"]
    script = Path(__file__).with_name("alerts_peer.py")
    subprocess.run([*peer, "--with", "nrt", script, series, home / "nrt.npz"], check=True)
    flagged |= np.load(home / "nrt.npz")
    sites = _sites(cover)
    others = np.isin(cover, _FARMLAND) & ~sites
    others[:, :33] = others[[0, -1]] = others[:, -1] = False
    print(f"Simulated sites: {sites.sum()} pixels. Other farmland: {others.sum()}.")
    show(
        [
            {"method": name, "recall": own[sites].mean(), "other farmland alerted": own[others].mean()}
            for name, own in flagged.items()
        ]
    )
