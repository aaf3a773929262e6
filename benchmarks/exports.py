"""Exporting the maps of the simulated département, and of a tenth of it."""

import os
import shutil

from benchmarks.common import WORK, emptied, show, timed
from benchmarks.departement import INPUTS, JUNE, SETTINGS

PRODUCE = "import sys; from tests.helpers import produce; produce(sys.argv[1], 'land_use', sys.argv[2])"
AS_MAY = """
import sys
from eo_stats.core.store import Store

store = Store(f"{sys.argv[1]}/store")
store.enter("published/land_use/2024-05", 1, store.read("published/land_use/2024-06/v1.json") | {"period": "2024-05"})
"""
#: Prints what a run spends on its vintage's map.
KEEP = """
import shutil, time
from eo_stats.core.workspace import Workspace
from eo_stats.earth.maps.addresses import keep_map
from eo_stats.pipeline.product import product_named
from eo_stats.publication.vintages import Vintages

workspace = Workspace.open()
shutil.rmtree(workspace.store.href("maps/land_use"), ignore_errors=True)
start = time.perf_counter()
keep_map(workspace, product_named("land_use"), Vintages(workspace.store, "land_use").get())
print(time.perf_counter() - start)
"""


def main() -> None:
    if not (INPUTS / "sentinel-2/catalog.json").exists():
        shutil.rmtree(INPUTS, ignore_errors=True)
        timed("-m", "benchmarks.departement")
    out = emptied("exported") / "map.tif"
    rows = []
    for size in ("tenth", "whole"):
        home = WORK / "exports" / size
        home.mkdir(parents=True, exist_ok=True)
        (home / "eo-stats.toml").write_text(SETTINGS.format(size=size, inputs=INPUTS))
        if not (home / f"store/published/land_use/{JUNE}/v1.json").exists():
            timed("-c", PRODUCE, home, JUNE)
        # Change reads two months' tiles, and costs the same if they are one month's.
        timed("-c", AS_MAY, home)
        os.environ["EO_STATS_HOME"] = str(home)
        rows.append({"territory": size, "layer": "kept by a run", "seconds": float(timed("-c", KEEP)[2])})
        for layer in ("classes", "confidence", "change", "composite"):
            seconds, memory, _ = timed("-m", "eo_stats", "export", "map", "land-use", "--layer", layer, "--out", out)
            megabytes = out.stat().st_size / 1e6
            rows.append({"territory": size, "layer": layer, "seconds": seconds, "peak GB": memory, "MB": megabytes})
    show(rows)
