"""How long a user waits for each command, start-up included."""

import shutil
import sys
from pathlib import Path

from benchmarks.common import ROOT, WORK, show, timed
from eo_stats.demo.workspace import create
from eo_stats.demo.world import DEMO, Size
from tests.helpers import edit


def enlarge(demo: Path, large: Path) -> None:
    """Simulate a territory over ten times the demo's, and give it the demo's models."""
    create(large, Size(23_040, 16_000, DEMO.strip, DEMO.valley))
    shutil.copytree(demo / "mlflow", large / "mlflow")
    edit(large, "tile_size = 512\n", "")


def main() -> None:
    home, plots = WORK / "demo", ROOT / "tests/estimation/reference"
    shutil.rmtree(home, ignore_errors=True)
    files = {
        name: ("--sample", plots / name / "sample.csv", "--strata", plots / name / "strata.csv")
        for name in ("panel_change", "ratio_trees")
    }
    commands = {
        "--help": (["--help"], ROOT, 5),
        "estimate areas": (["estimate", "areas", *files["panel_change"]], ROOT, 5),
        "estimate trees": (["estimate", "trees", *files["ratio_trees"]], ROOT, 5),
        "demo": (["demo", home], ROOT, 1),
        "run, a new month": (["run", "land-use", "--period", "2024-07"], home, 1),
        "run, the same month again": (["run", "land-use", "--period", "2024-07"], home, 1),
        "sample draw": (["sample", "draw"], home, 1),
        "explain": (["explain", "land-use"], home, 3),
    }
    rows = []
    for name, (arguments, folder, repeats) in commands.items():
        seconds, memory, _ = sorted(timed("-m", "eo_stats", *arguments, cwd=folder) for _ in range(repeats))[
            repeats // 2
        ]
        rows.append({"command": name, "seconds": seconds, "GB": memory})
    large = WORK / "large"
    shutil.rmtree(large, ignore_errors=True)
    timed("-m", "benchmarks.commands", home, large)
    for name, period in (("first month, with its sample", "2023-06"), ("a new month", "2024-07")):
        seconds, memory, _ = timed("-m", "eo_stats", "run", "land-use", "--period", period, cwd=large)
        rows.append({"command": f"run, large territory, {name}", "seconds": seconds, "GB": memory})
    show(rows)


if __name__ == "__main__":
    enlarge(*map(Path, sys.argv[1:]))
