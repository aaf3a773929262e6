"""A container's CPU quota bounds our threads and those of the libraries."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a quota cannot be below one core")
#: Runs a command with the cgroup's files replaced, then prints each library's threads.
UNDER_QUOTA = """
import builtins, contextlib, io, json, os, sys
files = {f"/sys/fs/cgroup/{name}": text for name, text in json.loads(sys.argv[1]).items()}
real_open, real_exists = builtins.open, os.path.exists
builtins.open = lambda path, *more, **named: (
    io.StringIO(files[path]) if path in files else real_open(path, *more, **named)
)
os.path.exists = lambda path: path in files if str(path).startswith("/sys/fs/cgroup") else real_exists(path)

from eo_stats.cli import main
from eo_stats.core.parallel import cores
sys.argv = ["eo-stats", "clean"]
with contextlib.suppress(SystemExit):
    main()
import pyarrow, rasterio.env, threadpoolctl, torch
pools = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
gdal = rasterio.env.get_gdal_config("GDAL_NUM_THREADS")
print(json.dumps([cores(), torch.get_num_threads(), pools, pyarrow.cpu_count(), gdal]))
"""


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({"cpu.max": "50000 100000"}, {}, [1, 1, 1, 1, 1]),
        (
            {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
            {"GDAL_NUM_THREADS": "2"},
            [1, 1, 1, 1, 2],
        ),
    ],
    ids=["cgroup v2", "cgroup v1, and a user's setting"],
)
def test_a_command_keeps_within_the_quota(tmp_path, files, variables, expected):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", UNDER_QUOTA, json.dumps(files)]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment | variables)) == expected
