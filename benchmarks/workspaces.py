"""The workspaces on real imagery, run by `eo-stats run`, with their estimates beside the truth."""

import shutil
from pathlib import Path

import geopandas as gpd
import pandas as pd

from benchmarks.common import ROOT, WORK, real_data, show, timed
from eo_stats.api import Project
from eo_stats.core.workspace import Workspace
from eo_stats.publication.vintages import Vintage, Vintages
from tests.helpers import rows
from tests.test_real_workspaces import flair_truth, puglia_truth

RUNS = {
    "flair-herault": ("land_use", "2021-07"),
    "s2-monthly-bouconne": ("land_use", "2018-08"),
    "puglia-olive": ("orchards", "2019-07"),
}


def _add_blocks(home: Path) -> None:
    """Puglia's groves come without zones, so they are grouped into five, from west to east."""
    groves = gpd.read_file(real_data() / "data/trees/puglia-olive-20cm/parcels.geojson")
    groves = groves[groves["parcel"].astype(int) >= 150]
    if not (home / "blocks.gpkg").exists():
        groves.assign(code=pd.qcut(groves.centroid.x, 5, labels=False) + 1).to_file(home / "blocks.gpkg")
    with (home / "eo-stats.toml").open("a") as settings:
        settings.write('\n[zones.block]\nfile = "blocks.gpkg"\n')


def run(name: str) -> tuple[Workspace, Vintage]:
    """Run a workspace, which does no work again if it has run before."""
    real_data()
    home = shutil.copytree(ROOT / "tests/workspaces" / name, WORK / name, dirs_exist_ok=True)
    product, period = RUNS[name]
    if product == "orchards":
        _add_blocks(home)
    seconds, _, _ = timed("-m", "eo_stats", "run", product, "--period", period, cwd=home)
    print(f"{name}: {seconds:.0f} s")
    workspace = Workspace.open(home)
    return workspace, Vintages(workspace.store, product).get()


def main() -> None:
    for name in RUNS:
        workspace, vintage = run(name)
        table = vintage.table()
        table = pd.concat([rows(table, "trees"), rows(table)])
        if name == "flair-herault":
            table["truth"] = table["category"].map(flair_truth(real_data()))
        elif name == "puglia-olive":
            table["truth"] = [puglia_truth(real_data()), Project(workspace.home).zones("orchards")["area_ha"][0]]
        show(table.filter(["label_en", "map_count", "value", "se", "ci_low", "ci_high", "quality", "truth"]))
