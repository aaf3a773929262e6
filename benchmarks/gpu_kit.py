"""Makes a folder that tests and times the CUDA path on a host with torch and the usual scientific libraries.

    python -m benchmarks.gpu_kit FOLDER      here
    sh FOLDER/run.sh                         there; it needs no network

GPU images lag behind Python's releases, so the sources are rewritten for the oldest Python that those images have.
"""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.common import ROOT

PYTHON = "3.12"
#: What the networks import, and an image made for deep learning lacks.
_WHEELS = "affine annotated-types cachetools et-xmlfile geopandas odc-geo openpyxl pydantic pydantic-core pyproj"
_WHEELS += " rasterio segmentation-models-pytorch shapely tenacity typing-extensions typing-inspection"
_PLATFORMS = [f"--platform=manylinux{glibc}_x86_64" for glibc in ("_2_28", "_2_27", "_2_24", "_2_17", "2014")]
_SOURCES = ("benchmarks/common.py", "benchmarks/gpu.py", "tests/ml/test_gpu.py", "tests/earth/models/networks.py")
_SOURCES += ("tests/earth/models/pictures.py", "tests/helpers.py")
_RUN = """set -e
cd "$(dirname "$0")"
python3 -m pip install --quiet --no-index --no-deps --upgrade --target site wheels/*.whl
export PYTHONPATH=site:. PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1
python3 -m pytest -q -c /dev/null --rootdir . --import-mode=importlib tests/ml/test_gpu.py
python3 -c 'from benchmarks.gpu import main; main()'
"""


def for_older_python(source: str) -> str:
    """Return a module with its annotations deferred by an import, and brackets around its lists of exceptions."""
    module = ast.parse(source)
    after_docstring = int(ast.get_docstring(module) is not None)
    module.body.insert(after_docstring, ast.ImportFrom("__future__", [ast.alias("annotations")], 0))
    return ast.unparse(module) + "\n"


def copy_sources(folder: Path) -> None:
    shutil.copytree(ROOT / "eo_stats", folder / "eo_stats", ignore=shutil.ignore_patterns("__pycache__"))
    for name in _SOURCES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for path in folder.rglob("*.py"):
        path.write_text(for_older_python(path.read_text()))
    (folder / "run.sh").write_text(_RUN)


def download_wheels(folder: Path) -> None:
    pins = (ROOT / "constraints.txt").read_text()
    wanted = [re.search(rf"^{name}==.*", pins, re.MULTILINE)[0] for name in _WHEELS.split()]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={PYTHON}", *_PLATFORMS]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, "--dest", folder, *wanted], check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet.")
    copy_sources(Path(sys.argv[1]))
    download_wheels(Path(sys.argv[1]) / "wheels")
