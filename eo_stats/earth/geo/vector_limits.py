"""Refusing a vector file or an archive that is too large, before it is read or unpacked."""

import gzip
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from eo_stats.core import limits

#: The formats whose header says how many features they hold.
COUNTED = (".gpkg", ".shp", ".fgb")
_TEXTS = (".geojson", ".json", ".geojsonl", ".geojsons", ".gml", ".kml", ".csv")
_CUT = "Save the part that covers the territory as a GeoPackage."
_UNPACK = "Unpack it, and name the file in it."


def require_features(owner: str, count: int) -> None:
    """Raise an InputError if the layer `owner` has more features than the limit."""
    limits.require_count(owner, count, limits.FEATURES, "features", _CUT)


def check_size(path: Path, owner: str, *, filtered: bool) -> None:
    """Raise an InputError if a vector file is too large for GDAL to read.

    Args:
        path: The file.
        owner: Its name, for messages.
        filtered: Whether only a part will be read, in which case a GeoPackage or a shapefile may be of any size.
    """
    suffix = path.suffix.lower()
    if suffix == ".gz":
        _check_gzip(path)
    elif suffix in _TEXTS:
        limits.require_bytes(owner, path.stat().st_size, limits.VECTOR_TEXT_BYTES, _CUT)
    elif suffix != ".zip" and not filtered:
        parts = [path, path.with_suffix(".dbf")] if suffix == ".shp" else [path]
        limits.require_bytes(
            owner, sum(part.stat().st_size for part in parts if part.exists()), limits.VECTOR_BYTES, _CUT
        )


def _check_gzip(path: Path) -> None:
    def check(size: int) -> None:
        limits.require_usual_inflation(path, size, _UNPACK)
        limits.require_bytes(f"{path}, once unpacked,", size, limits.VECTOR_TEXT_BYTES, _CUT)

    # Its last four bytes give the size at once, but only that of its last member, and only up to 4 GB.
    with path.open("rb") as packed:
        packed.seek(max(path.stat().st_size - 4, 0))
        stated = int.from_bytes(packed.read(), "little")
    with gzip.open(path) as file:
        while file.read(2**20):
            check(file.tell())
            # In a file that is cut short those bytes are noise, so a small file is first read to its end.
            if file.tell() > 20 * limits.MB:
                check(stated)


def check_parquet(path: Path, owner: str) -> None:
    """Raise an InputError if a GeoParquet file's footer shows too many features or bytes."""
    footer = pq.read_metadata(path)
    require_features(owner, footer.num_rows)
    size = sum(footer.row_group(number).total_byte_size for number in range(footer.num_row_groups))
    limits.require_bytes(f"{owner}, once unpacked,", size, limits.VECTOR_BYTES, _CUT)


def check_members(archive: zipfile.ZipFile, names: Sequence[str], path: Path) -> None:
    """Raise an InputError if the members `names` of a zip archive are too large once unpacked."""
    sizes = {name.lower(): archive.getinfo(name).file_size for name in names}
    limits.require_bytes(f"{path}, once unpacked,", sum(sizes.values()), limits.VECTOR_BYTES, _UNPACK)
    text = sum(size for name, size in sizes.items() if name.endswith(_TEXTS))
    limits.require_bytes(f"{path}, once unpacked,", text, limits.VECTOR_TEXT_BYTES, _CUT)
    # A real .dbf is mostly spaces, and may shrink any number of times.
    limits.require_usual_inflation(
        path, sum(size for name, size in sizes.items() if not name.endswith(".dbf")), _UNPACK
    )


def sheet_members(archive: tarfile.TarFile, owner: str) -> Iterator[tarfile.TarInfo]:
    """Yield the members of an EDIGEO sheet's archive, checking each one's size before it is unpacked."""
    remedy = "Give one archive a sheet."
    for number, member in enumerate(archive, 1):
        limits.require_count(owner, number, limits.ARCHIVE_FILES, "files", remedy)
        limits.require_bytes(f"{owner}, once unpacked,", member.offset_data + member.size, limits.EDIGEO_BYTES, remedy)
        yield member
