"""Where benchmarks keep their inputs, and how they time a process."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
WORK = ROOT / "benchmarks" / "work"
MODELS = WORK / "models"


def real_data() -> Path:
    if not os.environ.get("EO_STATS_TEST_DATA"):
        sys.exit("This benchmark needs real data. Name its folder in EO_STATS_TEST_DATA.")
    return Path(os.environ["EO_STATS_TEST_DATA"])


def timed(*arguments: object, cwd: Path = ROOT) -> tuple[float, float, str]:
    """Run Python, and return its seconds, its peak memory in GB, and what it printed."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], cwd=cwd, stdout=subprocess.PIPE, text=True
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, printed


def show(rows: list[dict] | pd.DataFrame) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format=lambda value: f"{value:,.3f}"), end="\n\n", flush=True)


def eo_stats(*arguments: object) -> tuple[float, float, str]:
    """Run the command in the folder that holds the benchmarks' models. See `timed`."""
    MODELS.mkdir(parents=True, exist_ok=True)
    return timed("-m", "eo_stats", *arguments, cwd=MODELS)


def emptied(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name
