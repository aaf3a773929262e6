"""How fast the workbench answers in Chromium: the next point to label, and a map of 35,000 simulated communes."""

import time

import geopandas as gpd
import numpy as np
import shapely

from benchmarks.common import emptied, show
from eo_stats.demo.create import create
from tests.conftest import free_ports
from tests.helpers import edit, produce
from tests.workbench.browsing import chromium, signed_in, up

COMMUNES = 35_000
# From the key to the frame that shows the next point. The label is saved in between.
PRESS = """() => new Promise((resolve) => {
  const start = performance.now();
  const shown = () => requestAnimationFrame(() => resolve(performance.now() - start));
  new MutationObserver(shown).observe(document.querySelector("#unit"), { childList: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "d", bubbles: true }));
})"""


def communes(outline: shapely.Geometry, crs: str) -> gpd.GeoDataFrame:
    """Return cells with winding borders, of about a hundred points each."""
    seats = gpd.GeoSeries([outline]).sample_points(COMMUNES, rng=0).iloc[0]
    cells = shapely.segmentize(
        gpd.GeoSeries(shapely.get_parts(shapely.voronoi_polygons(seats))).clip(outline).to_numpy(), 1
    )
    winding = shapely.make_valid(
        shapely.transform(cells, lambda xy: xy + 0.6 * np.sin(xy[:, ::-1] / 1.5)), method="structure"
    )
    names = [f"{number:05d}" for number in range(len(cells))]
    return gpd.GeoDataFrame({"code": names, "name": [f"Commune {name}" for name in names]}, geometry=winding, crs=crs)


def main() -> None:
    home = emptied("workbench")
    ports = free_ports(2)
    rows = []
    create(home, offline=True)
    territory = gpd.read_file(home / "inputs/communes.gpkg")
    communes(territory.union_all(), territory.crs).to_file(home / "many.gpkg")
    edit(
        home,
        "[zones.commune]",
        '[zones.many]\nfile = "many.gpkg"\n\n[zones.commune]',
        "steps = 250",
        'architecture = "random-forest"',
    )
    for month in ("2024-05", "2024-06"):
        produce(home, "land_use", month)
    with up(home, *ports), chromium() as browser:
        page = signed_in(browser, home, f"http://127.0.0.1:{ports[0]}", "admin")
        page.goto("labelling")
        page.wait_for_selector("#progress progress")
        for name, pause in (("a key every half second", 0.5), ("keys without a pause", 0)):
            waits = [page.wait_for_timeout(1000 * pause) or page.evaluate(PRESS) for _ in range(40)]
            rows.append({"next point, ms": name, "median": np.median(waits), "worst": max(waits)})
        show(rows)
        for visit in ("first", "again"):
            start = time.perf_counter()
            page.goto("?level=many", wait_until="commit")
            zones = page.wait_for_selector("#map[data-zones]").get_attribute("data-zones")
            drawn = time.perf_counter()
            page.locator("#map canvas").click()
            page.wait_for_selector("#whole")
            show(
                [
                    {
                        "visit": visit,
                        "zones": zones,
                        "drawn, s": drawn - start,
                        "a click's panel, s": time.perf_counter() - drawn,
                    }
                ]
            )
