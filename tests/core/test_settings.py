import os
import subprocess
import sys
from pathlib import Path

import pytest

from eo_stats.core.errors import ConfigError
from eo_stats.core.workspace import Workspace

ROOT = Path(__file__).parents[2]
BASE = """name = "Drôme"
[territory]
code = 26
[sources.own]
kind = "folder"
path = "images"
[land_use]
sources = ["own"]
"""


def opened(tmp_path, text):
    (tmp_path / "eo-stats.toml").write_bytes(text.encode())
    return Workspace.open(tmp_path)


def test_defaults_live_in_the_workspace_even_if_windows_saved_the_file(tmp_path):
    settings = opened(tmp_path, "\ufeff" + BASE.replace("\n", "\r\n")).settings
    assert (settings.store.url, settings.sources["own"].path) == (str(tmp_path / "store"), str(tmp_path / "images"))
    assert settings.territory.code == "26"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BASE + "resoluton = 10\n", "land_use.*'resoluton'.*Did you mean 'resolution'"),
        (BASE.replace("[land_use]", "[land-use]"), "Did you mean 'land_use'"),
        (BASE.replace("path", "pth"), "sources.own.*Did you mean 'path'"),
        (BASE.replace('["own"]', '["owns"]'), "Did you mean 'own'"),
        (BASE.replace('"folder"', '"file"'), "set 'kind'"),
        (BASE + "resolution = -1\n", "land_use.resolution is -1"),
        (BASE + '[[land_use.reference]]\nfile = "a.tif"\nperiod = "2024-13"\n', "'2024-13' is not a month"),
        (BASE.replace("images", "${NOT_SET_ANYWHERE}/x"), "NOT_SET_ANYWHERE"),
        (BASE.replace("images", "C:\\Users\\x"), "write paths with /"),
        ("format = 2\n" + BASE, "later eo-stats"),
    ],
)
def test_mistakes_are_named_with_the_way_out(tmp_path, text, words):
    with pytest.raises(ConfigError, match=f"eo-stats.toml.*{words}"):
        opened(tmp_path, text)


def test_the_environment_overrides_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("EO_STATS_STORE__URL", "s3://figures/drome")
    monkeypatch.setenv("EO_STATS_LAND_USE__BANDS", "red,nir")
    settings = opened(tmp_path, BASE).settings
    assert (settings.store.url, settings.land_use.bands) == ("s3://figures/drome", ["red", "nir"])
    monkeypatch.setenv("EO_STATS_STORE__ULR", "x")
    with pytest.raises(ConfigError, match=r"EO_STATS_STORE__ULR.*Did you mean 'url'"):
        Workspace.open(tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*/eo-stats.toml")), ids=lambda path: path.parent.name)
def test_the_examples_are_valid(path):
    assert Workspace.open(path.parent).settings.territory.code


def test_help_imports_nothing_heavy():
    code = "import sys, eo_stats.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, env=os.environ
    ).stdout.split()
    assert not {"numpy", "pandas", "pydantic", "rasterio", "airflow", "torch", "mlflow"} & set(loaded)
