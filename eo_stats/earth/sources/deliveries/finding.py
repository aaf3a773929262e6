"""From the paths that a user names to the images that they hold."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePath

from eo_stats.core.access import Access, is_remote
from eo_stats.core.archives import ARCHIVE_SUFFIXES
from eo_stats.core.companions import Siblings, world_file_endings
from eo_stats.core.errors import InputError
from eo_stats.earth.geo.rasters import PICTURE_SUFFIXES, RASTER_SUFFIXES
from eo_stats.earth.sources.deliveries import band_files, safe, theia, usgs
from eo_stats.earth.sources.deliveries.dates import date_in
from eo_stats.earth.sources.deliveries.delivery import Delivery, SingleFile

FORMATS = (
    "GeoTIFF, JPEG 2000, PNG or JPEG with a world file, one file a band, and the products of Sentinel-2 L2A (.SAFE), "
    "Landsat Collection 2 Level 2 and Theia, unpacked or as .zip or .tar"
)
_FINDERS = (safe.find, usgs.find, theia.find, band_files.find)
_WORLD_FILES = tuple({ending for suffix in PICTURE_SUFFIXES for ending in world_file_endings(suffix)})
_METADATA = (".xml", "_mtl.txt", "_mtl.json")
_SOUGHT = (*PICTURE_SUFFIXES, *ARCHIVE_SUFFIXES, *_WORLD_FILES, *_METADATA)
_PROVIDERS_ARCHIVE = re.compile(r"S2[A-D]_MSIL|L[CETO]0\d_L[12]|SENTINEL2[A-DX]_")


@dataclass(frozen=True)
class _File:
    """A file that a path leads to.

    Attributes:
        path: The path, as the user gave it.
        in_subfolder: Whether it lies in a subfolder whose images do not count.
        in_archive: Whether it lies in an archive that was not named.
    """

    path: str
    in_subfolder: bool
    in_archive: bool = False

    @property
    def incidental(self) -> bool:
        """Whether it lies where users keep other things too."""
        return self.in_subfolder or self.in_archive


def find_deliveries(
    paths: Sequence[str],
    access: Access,
    *,
    grouped: bool = True,
    subfolders: bool = False,
    unplaced_pictures: bool = False,
    is_wanted: Callable[[date], bool] | None = None,
) -> list[Delivery]:
    """Return the images of some paths, in their order. No raster is opened: call `confirmed` on those to be used.

    A provider's product is taken wherever it lies. A subfolder's band files, and the other
    images of an archive that was not named, are taken only if their path holds nothing else.

    Args:
        paths: Files, archives, folders or patterns with `*`; local, or under `s3://`.
        access: Lists and reads them.
        grouped: Whether several files may make one image.
        subfolders: Whether the images of subfolders always count.
        unplaced_pictures: Whether a folder's PNG and JPEG files count even without a world file.
        is_wanted: Tells by its date whether a provider's archive is worth opening.

    Raises:
        InputError: If a path does not exist, or holds no image.
    """
    files: dict[str, _File] = {}
    unopened = set()
    for path in paths:
        for href, in_subfolder in _files_of(path, access, subfolders):
            if not href.lower().endswith(ARCHIVE_SUFFIXES):
                files.setdefault(href, _File(path, in_subfolder))
            elif is_wanted and (day := _archive_day(href)) and not is_wanted(day):
                unopened.add(path)
            else:
                members = filter(_is_sought, access.members(href))
                files |= dict.fromkeys(members, _File(path, in_subfolder, href != _absolute(path)))
    found = _grouped(list(files)) if grouped else []
    taken = {href for delivery in found for href in delivery.files}
    named = {_absolute(path) for path in paths}
    rest = [href for href in files if href not in taken and not files[href].in_subfolder]
    found += map(SingleFile.at, _images(rest, named, unplaced_pictures))

    order = {href: position for position, href in enumerate(files)}
    found.sort(key=lambda delivery: min(order[href] for href in delivery.files))
    certain = [delivery.is_product or not files[delivery.files[0]].incidental for delivery in found]
    judged = list(zip(found, certain, strict=True))
    paths_served = {files[href].path for image, is_certain in judged if is_certain for href in image.files}
    paths_served |= unopened
    found = [image for image, is_certain in judged if is_certain or files[image.files[0]].path not in paths_served]
    paths_with_images = paths_served | {files[href].path for delivery in found for href in delivery.files}
    for path in paths:
        if path in paths_with_images:
            continue
        # A shell's `*` names sidecar files too, and a folder may have been named twice.
        if not (found and (Path(path).is_file() or _absolute(path) in map(_parent, files))):
            raise InputError(f"{path} holds no image. Check the path. These are read: {FORMATS}.")
    return _once_each(found)


def _files_of(path: str, access: Access, subfolders: bool) -> Iterator[tuple[str, bool]]:
    """Yield each file that a path leads to, and whether it lies in a subfolder that does not count."""
    pattern = _whole_product(_absolute(path))
    hrefs = access.walk(pattern, _SOUGHT, matched_folders=True)
    if not hrefs and not Path(path).is_dir():
        raise InputError(f"No file was found at {path}: it does not exist. Check the path.")
    for href in hrefs:
        if href == pattern or not _is_hidden(href.removeprefix(pattern)):
            yield href, not subfolders and Path(pattern).is_dir() and _parent(href) != pattern


def _absolute(path: str) -> str:
    return path if is_remote(path) else str(Path(path).absolute())


def _parent(href: str) -> str:
    return href.rpartition("/")[0]


def _whole_product(path: str) -> str:
    """Let the metadata of a product stand for the product."""
    folder, _, name = path.rpartition("/")
    if "*" in name or not Path(path).is_file():
        return path
    if name in ("manifest.safe", "MTD_MSIL1C.xml", safe.METADATA):
        return folder
    product = re.fullmatch(r"(.+)_(MTL\.\w+|MTD_ALL\.xml)", name)
    return f"{glob.escape(folder)}/**/{glob.escape(product[1])}_*" if product else path


def _is_hidden(path: str) -> bool:
    """Tell whether a file is hidden, like the `._` files that macOS adds."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PurePath(path).parts[-2:])


def _is_sought(member: str) -> bool:
    return member.lower().endswith(_SOUGHT) and not member.lower().endswith(ARCHIVE_SUFFIXES) and not _is_hidden(member)


def _archive_day(archive: str) -> date | None:
    """Return the date of a provider's archive. That in another archive's name may be the day of its download."""
    name = PurePath(archive).name
    return date_in(name) if _PROVIDERS_ARCHIVE.match(name) else None


def _grouped(hrefs: list[str]) -> list[Delivery]:
    found: list[Delivery] = []
    for find in _FINDERS:
        found += find(hrefs)
        taken = {href for delivery in found for href in delivery.files}
        hrefs = [href for href in hrefs if href not in taken]
    return found


def _images(hrefs: list[str], named: set[str], unplaced_pictures: bool) -> Iterator[str]:
    """Yield the files that are images of their own, and not metadata, companions or previews."""
    folders: dict[str, list[str]] = defaultdict(list)
    for href in hrefs:
        folders[_parent(href)].append(PurePath(href).name)
    for folder, names in folders.items():
        siblings = Siblings(names)
        companions = {name: siblings.parts_of(name)[1:] for name in names}
        secondary = {companion for sidecars in companions.values() for companion in sidecars}
        rasters = {PurePath(name).stem for name in names if name.lower().endswith(RASTER_SUFFIXES)}
        for name in names:
            href = f"{folder}/{name}"
            lower = name.lower()
            if name in secondary or lower.endswith((*_METADATA, *_WORLD_FILES)):
                continue
            if lower.endswith(PICTURE_SUFFIXES) and not lower.endswith(RASTER_SUFFIXES) and href not in named:
                has_world_file = any(companion.lower().endswith(_WORLD_FILES) for companion in companions[name])
                if not unplaced_pictures and (not has_world_file or PurePath(name).stem in rasters):
                    continue
            yield href


def _once_each(deliveries: list[Delivery]) -> list[Delivery]:
    """Of a product that is there both packed and unpacked, keep the copy with more files, or else the unpacked one."""
    best: dict[str, Delivery] = {}
    for delivery in sorted(deliveries, key=lambda copy: (-len(copy.files), "!/" in copy.files[0])):
        if delivery.is_product:
            best.setdefault(delivery.name, delivery)
    return [delivery for delivery in deliveries if not delivery.is_product or best[delivery.name] is delivery]
