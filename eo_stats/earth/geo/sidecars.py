"""Checking an image's world file and `.aux.xml`, since GDAL does not report the numbers that it misreads there."""

import re
from pathlib import PurePath

from eo_stats.core import archives
from eo_stats.core.companions import world_file_endings
from eo_stats.core.errors import InputError
from eo_stats.earth.geo.rasters import Dataset, Reader, world_file_of

_AUX = ".aux.xml"
# There GDAL stops at a comma: it reads an offset of "-0,1" as 0.
_DECIMAL_COMMA = re.compile(r"<(?P<tag>Scale|Offset|NoDataValue)>(?P<value>[^<,]*,[^<]*)<", re.IGNORECASE)

_LINES = 6
# In a world file GDAL takes either decimal mark, but stops at a thousands separator: it reads "850 000,25" as 850.
_NUMBER = re.compile(r"[ \t]*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?(?![.,'\s]*\d)")
_REMEDY = "Save it as plain text with six numbers, one a line, written like 850000.25."


def require_readable_sidecars(href: str, reader: Reader) -> None:
    """Raise an InputError if an image depends on a sidecar file that GDAL would misread or ignore.

    Images in archives are not checked.
    """
    if archives.split(href)[1]:
        return
    needs_world_file = reader.use(href, _has_no_position_of_its_own)
    has_aux = reader.use(href, lambda dataset: any(file.lower().endswith(_AUX) for file in dataset.files))
    if not (needs_world_file or has_aux):
        return
    endings = tuple(world_file_endings(PurePath(href).suffix.lower()))
    for part in reader.access.parts([href])[href]:
        if needs_world_file and part.lower().endswith(endings):
            _check_world_file(part, reader.access.read_bytes(part).decode("utf-8", "replace"))
        elif has_aux and part.lower().endswith(_AUX):
            _check_aux(part, reader.access.read_bytes(part).decode("utf-8", "replace"))


def _has_no_position_of_its_own(dataset: Dataset) -> bool:
    return dataset.transform.is_identity or world_file_of(dataset) is not None


def _check_aux(name: str, text: str) -> None:
    if found := _DECIMAL_COMMA.search(text):
        raise InputError(f"{name} has {found['value']!r} for {found['tag']}. Write it with a decimal point.")


def _check_world_file(name: str, text: str) -> None:
    if text.startswith(("\ufeff", "\ufffd")):
        raise InputError(f"The world file {name} starts with a byte-order mark (BOM), or is not text. {_REMEDY}")
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    for number, line in lines[:_LINES]:
        if not _NUMBER.match(line):
            raise InputError(f"The world file {name} has {line[:40]!r} on line {number}. {_REMEDY}")
    if len(lines) < _LINES:
        raise InputError(f"The world file {name} has {len(lines)} of its {_LINES} lines. {_REMEDY}")
