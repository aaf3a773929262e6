"""How long a user waits for each command and each call from Python, start-up included, on two simulated territories."""

import shutil
import sys
from pathlib import Path

import pandas as pd

from benchmarks.common import ROOT, WORK, show, timed
from eo_stats.demo.create import create
from eo_stats.demo.world import DEMO, WorldSize

#: The demo's 23 km² and 0.6 km² of orthophoto; then 270 km² and 2.6 km².
SIZES = {"small": DEMO, "large": WorldSize(23_040, 16_000, DEMO.strip, 1600)}
PYTHON = "from eo_stats.api import Project; project = Project(); project.{}"


def simulate(size: str, home: Path) -> None:
    create(home, SIZES[size])
    settings = home / "eo-stats.toml"
    settings.write_text(settings.read_text().replace("tile_size = 512\ntiles_per_task = 3\n", ""))


def steps(home: Path) -> dict[str, list]:
    """Return the commands, in an order in which each finds what it needs."""
    items = sorted(home.glob("inputs/sentinel-2/*_202406*/*.json"))
    plots = ROOT / "tests/estimation/reference/ratio_trees"
    bands = "--bands=blue,green,red,nir,swir16"
    (photo,) = home.glob("inputs/bd-ortho/*.jp2")
    months = ["land-use", "--from=2024-05", "--to=2024-06"]
    return {
        "--help": ["--help"],
        "init": ["init", "new", "--territory=inputs/communes.gpkg"],
        "run land-use, the first, with its sample": ["run", "land-use", "--period=2023-06"],
        "run land-use, a new month": ["run", "land-use", "--period=2024-07"],
        "run land-use, the same again": ["run", "land-use", "--period=2024-07"],
        "run orchards": ["run", "orchards", "--period=2024-06"],
        "run cadastre": ["run", "cadastre", "--period=2024-06"],
        "backfill --dry-run": ["backfill", *months, "--dry-run"],
        "backfill, two months": ["backfill", *months],
        "train product, a forest": ["train", "product", "land-use", "--architecture=random-forest"],
        "compare": ["compare", "land-cover", "land-cover/2"],
        "promote": ["promote", "land-cover/2", "--force"],
        "sample draw": ["sample", "draw"],
        "sample export": ["sample", "export", "--out=sample.csv"],
        "sample import": ["sample", "import", "--file=labelled.csv", "--period=2024-07"],
        "explain": ["explain", "land-use"],
        "series": ["series", "land-use", "--level=commune"],
        "doctor": ["doctor"],
        "clean": ["clean", "--older-than=0"],
        "composite": ["composite", *items, bands, "--crs=EPSG:2154", "--resolution=10", "--out=june.tif"],
        "segment": ["segment", "june.tif", "--model=land-cover/1", "--out=maps"],
        "detect": ["detect", photo, "--model=trees", "--out=trees.gpkg"],
        "estimate trees": ["estimate", "trees", f"--sample={plots}/sample.csv", f"--strata={plots}/strata.csv"],
    }


def measure(size: str, demo: Path) -> dict[str, float]:
    inputs = WORK / f"{size}-inputs"
    home = WORK / size
    seconds = {}
    if not (inputs / "eo-stats.toml").exists():
        timed("-m", "benchmarks.commands", size, inputs)
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(inputs, home)
    shutil.copytree(demo / "mlflow", home / "mlflow")
    for name, arguments in steps(home).items():
        if name == "sample import":
            pd.read_csv(home / "sample.csv").assign(ref_class=31).to_csv(home / "labelled.csv", index=False)
        seconds[name] = timed("-m", "eo_stats", *arguments, cwd=home)[0]
        print(f"{size}, {name}: {seconds[name]:.1f} s", flush=True)
    for call in ("indicators('land-use')", "map()", "trees()"):
        seconds[f"Python: {call}"] = timed("-c", PYTHON.format(call), cwd=home)[0]
    return seconds


def main() -> None:
    demo = WORK / "demo"
    shutil.rmtree(demo, ignore_errors=True)
    print(f"demo: {timed('-m', 'eo_stats', 'demo', demo)[0]:.0f} s")
    show(pd.DataFrame({size: measure(size, demo) for size in SIZES}).reset_index(names="seconds"))


if __name__ == "__main__":
    simulate(sys.argv[1], Path(sys.argv[2]))
