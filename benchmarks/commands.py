"""How long a user waits for each command, start-up included."""

import shutil

from benchmarks.common import ROOT, WORK, show, timed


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
    show(rows)
