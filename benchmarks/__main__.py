"""Runs the benchmarks named on the command line, or all of them."""

import platform
import subprocess
import sys

from eo_stats.core.parallel import cores

BENCHMARKS = ("composite", "land_cover", "series", "segmentation", "cadastre", "trees", "detection", "gpu")
BENCHMARKS += ("workspaces", "seasons", "months", "change", "alerts", "intervals", "disclosure", "scale", "commands")
BENCHMARKS += ("workbench", "departement", "exports", "regions")

print(f"{platform.platform()}, {cores()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}", flush=True)
    # Each in a new process, since a child would start with the peak memory of those before it.
    subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=True)
