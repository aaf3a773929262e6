import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from eo_stats.orchestration.preloaded import MODULES
from tests.helpers import invoke

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for folder in ("eo_stats", "dags", "plugins")
    for path in (ROOT / folder).rglob("*.py")
}
DECLARED = {
    canonicalize_name(requirement.name): requirement.specifier
    for requirement in map(Requirement, [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["celery"]])
}
#: The packages whose name is not that of their module.
PACKAGES = {
    "airflow": "apache-airflow",
    "cv2": "opencv-python-headless",
    "jwt": "pyjwt",
    "odc": "odc-geo",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
#: What shows that a private part of a library is used, and the only files that may use it.
PRIVATE = {
    "apache-airflow": (
        r"\bairflow\.(?!sdk\b|providers\b|listeners\b|plugins_manager\b|__version__)[\w.]+ import|import airflow\.",
        {"eo_stats/orchestration/database.py", "eo_stats/workbench/permissions.py"},
    ),
    "mlflow": (r"from mlflow\.(?!exceptions\b)|import mlflow\.|import sqlite3", {"eo_stats/ml/mlflow_internals.py"}),
    "rasterio": (r"\brasterio(\.\w+)*\._[a-z]", {"eo_stats/earth/geo/gdal.py"}),
    "scikit-learn": (r"\bsklearn(\.\w+)*\._[a-z]", {"eo_stats/earth/models/segmentation/random_forest.py"}),
    "segmentation-models-pytorch": (r"\.decoder\.blocks", {"eo_stats/earth/models/segmentation/networks.py"}),
    "timm": (r"del stage\[", {"eo_stats/earth/models/trees/centernet.py"}),
    "torchvision": (
        r"torchvision\.models\.(detection|segmentation)\.",
        {"eo_stats/earth/models/segmentation/networks.py", "eo_stats/earth/models/trees/anchor_based.py"},
    ),
}


def imported_packages():
    """Yield the package of each import in the shipped code, within functions too."""
    for source in SOURCES.values():
        for node in ast.walk(ast.parse(source)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                top, *inner = name.split(".")
                if top == "airflow" and inner[:1] == ["providers"]:
                    yield f"apache-airflow-providers-{inner[1]}"
                elif top not in {*sys.stdlib_module_names, "eo_stats"}:
                    yield canonicalize_name(PACKAGES.get(top, top))


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    # Airflow loads these two by the names in its configuration.
    configured = {"apache-airflow-providers-celery", "apache-airflow-providers-postgres"}
    assert set(imported_packages()) == DECLARED.keys() - configured


def test_constraints_pin_each_dependency_within_its_bounds_by_name_and_version_alone():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    assert [name for name, bounds in DECLARED.items() if name not in pins or pins[name] not in bounds] == []


@pytest.mark.parametrize("package", PRIVATE)
def test_a_private_interface_stays_in_its_files_and_its_library_is_capped_at_the_minor_release(package):
    pattern, files = PRIVATE[package]
    assert {path for path, source in SOURCES.items() if re.search(pattern, source)} == files
    installed = Version(version(package))
    assert installed in DECLARED[package]
    assert f"{installed.major}.{installed.minor + 1}" not in DECLARED[package]


def test_the_private_modules_that_a_worker_preloads_exist():
    files = {str(file) for package in ("apache-airflow-task-sdk", "mlflow") for file in distribution(package).files}
    private = [name for name in MODULES if name.startswith(("airflow.sdk.", "mlflow."))]
    assert private
    assert [name for name in private if f"{name.replace('.', '/')}.py" not in files] == []


@pytest.mark.slow
def test_the_wheel_holds_the_dags_the_plugin_and_the_data_files(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = "from eo_stats.orchestration.local import shipped\n"
    code += "print(*sorted(shipped('dags').glob('*.py')), *shipped('plugins').glob('*.py'))"
    found = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path / "site", capture_output=True, text=True, check=True
    ).stdout.split()
    dags = ("added_products", "cadastre", "compare_models", "land_use", "orchards", "regions", "train_model")
    assert [str(Path(path).relative_to(tmp_path / "site/eo_stats")) for path in found] == [
        *(f"dags/{name}.py" for name in dags),
        "plugins/eo_stats_plugin.py",
    ]
    data = [path for path in (ROOT / "eo_stats").rglob("*.*") if path.suffix != ".pyc"]
    assert [path for path in data if not (tmp_path / "site" / path.relative_to(ROOT)).exists()] == []


def test_the_package_the_image_and_the_readme_name_the_same_python():
    python = (ROOT / ".python-version").read_text().strip()
    assert PROJECT["requires-python"] == f">={python}"
    assert f"-python{python} " in (ROOT / "docker/Dockerfile").read_text()
    assert f"Python {python}," in (ROOT / "README.md").read_text()


def test_the_demo_never_writes_into_someone_elses_folder(tmp_path):
    (tmp_path / "eo-stats.toml").write_text("mine")
    invoke("demo", tmp_path).refused(tmp_path, "not an empty folder")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
