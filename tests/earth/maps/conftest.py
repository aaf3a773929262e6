import shutil

import pytest

from tests.helpers import produce


@pytest.fixture(scope="session")
def two_years(produced, made_once):
    """The produced workspace with land use of 2024-06 too, and so with flows. Copy it before changing it."""

    def fill(folder):
        shutil.copytree(produced, folder)
        produce(folder, "land_use", "2024-06")

    return made_once("two_years", fill)


@pytest.fixture
def home(two_years, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(two_years, tmp_path / "drome")
