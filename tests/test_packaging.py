import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from tests.helpers import invoke

ROOT = Path(__file__).parents[1]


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
    assert [str(Path(path).relative_to(tmp_path / "site/eo_stats")) for path in found] == [
        *(f"dags/{name}.py" for name in ("cadastre", "compare_models", "land_use", "orchards", "train_model")),
        "plugins/eo_stats_plugin.py",
    ]
    data = [path for path in (ROOT / "eo_stats").rglob("*.*") if path.suffix != ".pyc"]
    assert [path for path in data if not (tmp_path / "site" / path.relative_to(ROOT)).exists()] == []


def test_the_package_and_all_that_is_installed_with_it_accept_onyxias_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    accepted = {found.name: found.metadata.get("Requires-Python", "") for found in distributions()}
    accepted["eo-stats"] = project["requires-python"]
    assert [name for name, versions in accepted.items() if "3.13.0" not in SpecifierSet(versions)] == []


def test_the_demo_never_writes_into_someone_elses_folder(tmp_path):
    (tmp_path / "eo-stats.toml").write_text("mine")
    invoke("demo", tmp_path).refused(tmp_path, "not an empty folder")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
