"""The files that GDAL reads along with the one that is named."""

from collections import defaultdict
from collections.abc import Iterable

# What takes the place of a file's suffix, by that suffix.
_VECTORS = {
    ".shp": ".dbf .shx .prj .cpg",
    ".tab": ".dat .dbf .map .id .ind",
    ".mif": ".mid",
    ".csv": ".csvt .prj",
    ".gml": ".xsd",
    ".gpkg": ".gpkg-wal",
    ".sqlite": ".sqlite-wal",
}
_RASTERS = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png")
# An EDIGEO sheet's other files have names of their own.
_SHEET = ".thf"
_SHEET_PARTS = (".vec", ".gen", ".geo", ".dic", ".scd", ".qal")


def shared_start(name: str) -> str:
    """Return how the names of a file and of all its companions start."""
    return "" if name.lower().endswith(_SHEET) else name.rpartition(".")[0]


def world_file_endings(suffix: str) -> list[str]:
    """Return the endings that the world file of a picture may have: `.tfw`, `.tifw` and `.wld` for `.tif`."""
    return [f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"]


def _endings(suffix: str) -> list[str]:
    if suffix not in _RASTERS:
        return _VECTORS.get(suffix, "").split()
    appended = [suffix + ending for ending in (".aux.xml", ".aux", ".msk", ".ovr")]
    return [*world_file_endings(suffix), ".tab", ".prj", ".aux", *appended]


class Siblings:
    """The names in one folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names):
            self._spellings[name.lower()].append(name)

    def parts_of(self, name: str) -> list[str]:
        """Return a file's name, then those of its companions, whose endings may be in either letter case."""
        stem = shared_start(name)
        suffix = name.removeprefix(stem).lower()
        if name.lower().endswith(_SHEET):
            wanted = [other for other in self._spellings if other.endswith(_SHEET_PARTS)]
        else:
            wanted = [stem.lower() + ending for ending in _endings(suffix)]
        return [name, *(found for key in wanted for found in self._spellings.get(key, []) if found.startswith(stem))]
