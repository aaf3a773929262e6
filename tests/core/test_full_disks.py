"""A disk that fills up is named, and no part of a file is kept."""

import shutil
import subprocess
import tempfile

import numpy as np
import pytest
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import StoreError
from eo_stats.core.local_files import replacing
from eo_stats.core.store import Store
from eo_stats.earth.geo import cogs
from eo_stats.earth.geo.cogs import Band, RasterProfile, write_cog

VALUES = np.random.default_rng(0).integers(1, 255, (1, 600, 1100), np.uint8)
VALUES[:, :, 600:] = 7
BOX = GeoBox(VALUES.shape[1:], Affine(10, 0, 7e5, 0, -10, 66e5), "EPSG:2154")


@pytest.fixture
def small(tmp_path):
    """A folder on a disk of 4 MB."""
    folder = tmp_path / "small"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", folder], check=False).returncode:
        pytest.skip("only root can make a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def leave(folder, free):
    (folder / "filler").unlink(missing_ok=True)
    (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free - free))


def image(folder):
    write_cog(folder / "image.tif", VALUES, BOX, RasterProfile([Band("red")], "uint8"))
    return {}


@pytest.mark.parametrize("free", [0, 100_000], ids=["no room", "room for a part"])
@pytest.mark.parametrize("nested", [False, True], ids=["a step", "a step within another"])
def test_a_full_store_is_named_and_not_the_temporary_folder(small, free, nested):
    store = Store(str(small / "store"))

    def outer(_):
        return store.step("inner", {}, image, revision=1).metadata

    leave(small, free)
    with pytest.raises(StoreError, match=f"The store {store.url} is full"):
        store.step("images", {}, outer if nested else image, revision=1)
    assert not [path for path in small.glob("store/**/*") if path.is_file()]


@pytest.mark.parametrize("in_memory", [200_000_000, 0], ids=["drafted in memory", "drafted on the disk"])
def test_a_raster_is_whole_or_refused_however_little_room_the_temporary_folder_has(
    small, tmp_path, monkeypatch, in_memory
):
    monkeypatch.setattr(tempfile, "tempdir", str(small))
    monkeypatch.setattr(cogs, "_IN_MEMORY_BYTES", in_memory)
    store, outcomes = Store(str(tmp_path / "store")), set()
    for free in range(0, 2_500_000 if in_memory == 0 else 800_000, 4096 * (11 if in_memory == 0 else 3)):
        leave(small, free)
        try:
            key = store.step("images", {"free": free}, image, revision=1).file("image.tif")
        except StoreError as error:
            outcomes.add(str(error))
        else:
            outcomes.add("whole")
            with rasterio.open(store.href(key)) as dataset:
                assert (dataset.read() == VALUES).all(), free
                assert dataset.read(out_shape=(1, 150, 275)).all(), free
    assert outcomes == {"whole", f"The disk of {small} is full. Free some space, or name another in TMPDIR."}


def test_another_full_disk_is_named_itself(small, tmp_path):
    def build(_):
        with replacing(small / "out.csv") as draft:
            draft.write_bytes(bytes(100_000))

    leave(small, 8192)
    with pytest.raises(StoreError, match=f"The disk of {small} is full. Free some space, and run again"):
        Store(str(tmp_path / "store")).step("things", {}, build, revision=1)
    assert [path.name for path in small.iterdir()] == ["filler"]
