"""A simulated département of 6,000 km², and a tenth of it, on the services of docker/compose.yaml as processes."""

import json
import os
import shutil
import threading
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import geopandas as gpd
import numpy as np
import psutil
import shapely

from benchmarks.common import WORK, emptied, show, timed
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.demo.satellite import write_scenes
from eo_stats.demo.world import CRS, DEMO, SOUTH, WEST, World
from eo_stats.earth.geo.cogs import Band, RasterProfile, write_cog
from eo_stats.earth.geo.grid import Grid
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.pipeline.product import product_named
from eo_stats.publication.vintages import Vintages
from tests.conftest import free_ports
from tests.helpers import train
from tests.stack.services import Stack, until

INPUTS = WORK / "departement-inputs"
JUNE = Month(2024, 6)
SIDE = 82_000
#: Each run's territory, and its number of one-core workers.
RUNS = {"tenth_1": ("tenth", 1), "whole_1": ("whole", 1), "whole_2": ("whole", 2)}
SETTINGS = """
name = "Simulated {size}"
simulated = true
territory = "{inputs}/{size}.gpkg"
zones.commune = "{inputs}/{size}.gpkg"
sources.sentinel_2 = {{ kind = "stac", url = "{inputs}/sentinel-2/catalog.json" }}
[land_use]
sources = ["sentinel_2"]
bands = ["blue", "green", "red", "nir", "swir16"]
reference = [{{ period = "2024-06", file = "{inputs}/truth.tif" }}]
[land_use.training]
period = "2024-06"
area = "{inputs}/training.gpkg"
labels = "{inputs}/truth.tif"
steps = 30
encoder = "none"
"""


def simulate() -> None:
    """Pave a square with the demo's landscape, and see it on six dates."""
    world = World(DEMO)
    grid = Grid(CRS, 10, 1)
    rng = np.random.default_rng(0)
    world.outline = shapely.box(WEST, SOUTH, WEST + SIDE, SOUTH + SIDE)
    world.box = grid.box(grid.cover(world.outline.bounds))
    more = [(0, wanted - own) for wanted, own in zip(world.box.shape, world.fields.shape, strict=True)]
    world.fields = np.pad(world.fields, more, "symmetric")
    world.truth = {2024: np.pad(world.truth[2024], more, "symmetric")}
    write_cog(INPUTS / "truth.tif", world.truth[2024][None], world.box, RasterProfile([Band("class")], "uint8"))
    whole = world.outline.buffer(-1000 - 21_600).buffer(21_600)
    for name, share in (("whole", 1), ("tenth", 0.1)):
        outline = shapely.affinity.scale(whole, share**0.5, share**0.5)
        count = round(400 * share)
        seats = shapely.multipoints(rng.uniform(outline.bounds[:2], outline.bounds[2:], (count, 2)))
        cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seats, extend_to=outline)), outline)
        communes = gpd.GeoDataFrame({"code": [f"S{number:03d}" for number in range(count)]}, geometry=cells, crs=CRS)
        communes[~communes.is_empty].to_file(INPUTS / f"{name}.gpkg")
    corner = shapely.box(WEST + 200, SOUTH + 200, WEST + 4000, SOUTH + 4000)
    gpd.GeoDataFrame(geometry=[corner], crs=CRS).to_file(INPUTS / "training.gpkg")
    write_scenes(world, INPUTS / "sentinel-2", [JUNE], (2, 7, 12, 17, 22, 27))


def seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def working(log: Path) -> float:
    """Return the time that a task spent in its own function."""
    events = [json.loads(line) for line in log.read_text().splitlines()]
    start = next(event for event in events if event["event"] == "::endgroup::")
    end = next(event for event in events if event["event"] == "::group::Post Execute")
    return seconds(end["timestamp"]) - seconds(start["timestamp"])


def processor_seconds(stack: Stack) -> dict[str, float]:
    """Return what each service has used so far, with its children."""
    used = {"benchmark": time.process_time()}
    for name, process in stack.processes.items():
        with suppress(psutil.Error):
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            used[name] = sum(sum(member.cpu_times()[:4]) for member in family)
    return used


def measure(stack: Stack, territory: str, workers: list[str]) -> dict:
    peaks = []
    ended = threading.Event()

    def watch() -> None:
        roots = [psutil.Process(stack.processes[name].pid) for name in workers]
        while not ended.wait(1):
            with suppress(psutil.Error):
                peaks.append((time.time(), max(own.memory_info().rss for root in roots for own in root.children(True))))

    threading.Thread(target=watch).start()
    before = processor_seconds(stack)
    run = stack.trigger(f"{territory}.land_use", period=str(JUNE))
    while (record := stack.airflow.ask("GET", f"dags/{run[0]}/dagRuns/{run[1].replace('+', '%2B')}"))[
        "end_date"
    ] is None:
        time.sleep(5)
    ended.set()
    show([{name: used - before[name] for name, used in processor_seconds(stack).items()}])
    assert stack.outcome(run) is None, stack.outcome(run)
    workspace = Workspace.open(stack.folder / "cli/workspaces" / territory)
    vintage = Vintages(workspace.store, "land_use").get()
    tasks = {}
    for _ in range(2):  # the first time holds imports, which the workers have already made
        start = time.perf_counter()
        assert ImageModel(workspace.store, vintage.lineage["model"]["key"]).runner
        loading = time.perf_counter() - start
    for task in stack.tasks(run):
        if task["state"] == "success":
            name = task["task_id"]
            span = (seconds(task["start_date"]), seconds(task["end_date"]))
            batch = f"map_index={task['map_index']}/" * (task["map_index"] >= 0)
            (log,) = stack.folder.glob(f"*/logs/dag_id={run[0]}/*/task_id={name}/{batch}attempt=1.log")
            own = tasks.setdefault(name, {"task": name, "count": 0, "seconds": 0.0, "work": 0.0, "GB": 0.0})
            own["count"], own["seconds"] = own["count"] + 1, own["seconds"] + span[1] - span[0]
            own["work"] += 0 if name.endswith("resolve_model") else working(log) - loading * name.endswith("segment")
            own["GB"] = max([own["GB"], *(size / 2**30 for when, size in peaks if span[0] <= when <= span[1])])
    show(list(tasks.values()))
    wall = seconds(record["end_date"]) - seconds(record["start_date"])
    files = workspace.store.files("")
    return {
        "run": territory,
        "km2": vintage.table().query("level == 'territory' and indicator == 'area'")["value"].sum() / 100,
        "seconds": wall,
        "orchestration": 1 - sum(own["work"] for own in tasks.values()) / wall if len(workers) == 1 else np.nan,
        "peak GB": max(size for _, size in peaks) / 2**30,
        "stored GB": sum(size for key, (size, _) in files.items() if not key.startswith("models/")) / 1e9,
        "figures": vintage.record["substance"],
    }


def main() -> None:
    if not (INPUTS / "sentinel-2/catalog.json").exists():
        shutil.rmtree(INPUTS, ignore_errors=True)
        timed("-m", "benchmarks.departement")
    with closing(Stack(emptied("departement"), free_ports(8), {"EO_STATS_GPUS": "0"})) as stack:
        for name, (size, _) in RUNS.items():
            home = stack.write_workspace(name, SETTINGS.format(size=size, inputs=INPUTS))
        stack.start_storage()
        stack.start_airflow(("api-server", "scheduler", "dag-processor"))
        os.environ |= {key: value for key, value in stack.environment("cli").items() if key.startswith(("AWS_", "EO_"))}
        train(home, "land_use")
        print(*product_named("land_use").estimate_costs(Workspace.open(home), [JUNE], None))
        rows = []
        workers = []
        for name, (_, count) in RUNS.items():
            until(lambda name=name: stack.airflow.ask("GET", f"dags/{name}.land_use"))
            for core, worker in list(enumerate(("worker", "gpu-worker")))[len(workers) : count]:
                stack.start(worker, prefix=("taskset", "--cpu-list", str(core)))
                stack.serve(worker, "default")
                workers.append(worker)
            rows.append(measure(stack, name, workers))
    show(rows)


if __name__ == "__main__":
    simulate()
