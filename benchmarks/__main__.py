"""Runs the benchmarks named on the command line, or all of them."""

import importlib
import platform
import sys

from eo_stats.core.parallel import cores

BENCHMARKS = ("composite", "workspaces", "intervals", "scale", "commands")

print(f"{platform.platform()}, {cores()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
