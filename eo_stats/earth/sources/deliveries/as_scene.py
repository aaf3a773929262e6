"""From a delivered image to a scene that can be composited."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import crs_of, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.sidecars import require_readable_sidecars
from eo_stats.earth.sources.deliveries.calibration import as_reflectance
from eo_stats.earth.sources.deliveries.delivery import Contents, Delivery, Stated
from eo_stats.earth.sources.scenes import Scene, pick_bands

# An offset this far from 0 is in digital numbers, like ESA's -1000, and not in reflectance.
_MAX_OFFSET = 10


def scene_of_delivery(
    delivery: Delivery, reader: Reader, stated: Stated, bands: Sequence[str], day: date | None, *, aerial: bool
) -> Scene:
    """Describe a user's image as a scene, whose files have no version yet.

    Args:
        delivery: The image.
        reader: Opens its files.
        stated: The band names, scale, offset, nodata value and CRS that the user gave.
        bands: The bands to keep.
        day: When it was taken, if that is known.
        aerial: Whether its values are to become 0-255, rather than reflectance.

    Raises:
        InputError: If it lacks one of the bands, its scale is unknown, or its offset is not a reflectance.
    """
    owner = delivery.location
    contents = delivery.contents(reader, stated)
    if not contents.bands:
        raise InputError(f"{owner} holds a cloud mask and no band. Name the bands' files with it.")
    if not delivery.is_product:  # a product takes nothing from sidecar files
        for href in dict.fromkeys(band.href for band in contents.bands.values()):
            require_readable_sidecars(href, reader)
    box = reader.box(next(iter(contents.bands.values())).href, stated.crs)
    if all(name.startswith("band") for name in contents.bands) and not set(bands) <= contents.bands.keys():
        raise InputError(
            f"{owner} does not name its {len(contents.bands)} bands. List them in {stated.option('bands')}."
        )
    pick_bands(contents.by_any_name, list(bands), owner, stated.source)
    contents = as_reflectance(contents, reader, stated, owner)
    assets = {band: contents.by_any_name[band] for band in bands}
    if not stated.scale and any(asset.scale == 1 for asset in assets.values()):
        _require_plain_values(contents, owner, stated, aerial)
    if not aerial:
        _require_offsets_in_reflectance([asset.offset for asset in assets.values()], owner, stated)
    (mask_kind, mask), *other_masks = contents.masks.items() or [("", None)]
    unmasked = "no cloud mask" if delivery.is_product and mask is None else ""
    return Scene(
        id=delivery.name,
        source=stated.source,
        sensor="aerial" if aerial else contents.sensor,
        acquired=str(day or ""),
        outline=outline_in(outline_of(box), crs_of(box), LONLAT).wkt,
        assets=assets,
        overpass=contents.overpass or f"{stated.source}_{day or delivery.location}",
        rank=contents.rank,
        mask=mask,
        mask_kind=mask_kind,
        crs=stated.crs,
        note="; ".join(filter(None, (contents.note, unmasked))),
        other_masks={kind: other for kind, other in other_masks if other},
    )


def with_own_versions(scenes: Sequence[Scene], reader: Reader) -> list[Scene]:
    """Return the scenes with the current version of each file, by which a later change is detected."""
    versions = reader.access.versions([file.href for scene in scenes for file in scene.files])
    return [scene.with_files(lambda file: replace(file, version=versions[file.href])) for scene in scenes]


def _require_offsets_in_reflectance(offsets: Sequence[float], owner: str, stated: Stated) -> None:
    for offset in offsets:
        if not abs(offset) < _MAX_OFFSET:
            raise InputError(
                f"{owner} would have an offset of {offset:g}, which is added after the scale and so is a reflectance. "
                f"Set {stated.option('scale')} and {stated.option('offset')}: ESA's -1000 is written -0.1."
            )


def _require_plain_values(contents: Contents, owner: str, stated: Stated, aerial: bool) -> None:
    """Refuse values without a scale, unless they are floats of reflectance or an 8-bit aerial image."""
    if contents.dtype.startswith("uint8" if aerial else "float"):
        return
    target = "0-255" if aerial else "reflectance (0.0001 for reflectance x 10000)"
    hint = ' For aerial images, set kind = "orthophotos".' if contents.is_8_bit and stated.source else ""
    raise InputError(
        f"{owner} holds {contents.dtype} values. Set {stated.option('scale')} to turn them into {target}.{hint}"
    )
