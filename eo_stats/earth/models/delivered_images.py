"""A user's files, products and archives, opened as images for a model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from eo_stats.core.errors import InputError, ModelError, listing
from eo_stats.earth.geo.pixels import borders
from eo_stats.earth.geo.rasters import Dataset, Reader
from eo_stats.earth.models.image import NOT_INPUTS, Image, physical_values, pixels_of
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.preprocessing.observations import clear_pixels
from eo_stats.earth.sources.deliveries.calibration import as_reflectance
from eo_stats.earth.sources.deliveries.delivery import Contents, Delivery, Stated
from eo_stats.earth.sources.deliveries.finding import find_deliveries
from eo_stats.earth.sources.scenes import Asset

# The same as the default of a workspace's runs.
_CLOUD_MARGIN_METRES = 40


@dataclass(frozen=True, kw_only=True)
class DeliveredImage(Image):
    """An image whose bands may lie in several files, and whose clouds read as missing data.

    Attributes:
        delivery: Its files.
        stated: What the user says of them.
        contents: Its bands and masks. The numbers in `bands` are positions among these bands, from 1.
        boxes: The pixel grid of each band's file. `files` has only the finest.
    """

    delivery: Delivery
    stated: Stated
    contents: Contents
    boxes: Mapping[str, GeoBox] = field(default_factory=dict)

    @classmethod
    def of(cls, delivery: Delivery, reader: Reader, stated: Stated, *, allow_no_crs: bool = False) -> DeliveredImage:
        """Open a delivery as one image, on the grid of its finest band.

        With `allow_no_crs`, it need not be georeferenced, and is then measured in pixels.

        Raises:
            InputError: If the delivery holds a cloud mask and no band.
        """
        contents = delivery.contents(reader, stated)
        if not contents.bands:
            raise InputError(f"{delivery.location} holds a cloud mask and no band. Name the bands' files with it.")
        hrefs = dict.fromkeys(band.href for band in contents.bands.values())
        boxes = {href: pixels_of(href, reader, stated.crs, allow_no_crs=allow_no_crs) for href in hrefs}
        finest = min(boxes, key=lambda href: abs(boxes[href].affine.determinant))
        return cls(
            name=delivery.location,
            reader=reader,
            files={finest: boxes[finest]},
            bands={band: position for position, band in enumerate(contents.bands, 1) if band not in NOT_INPUTS},
            eight_bit=contents.is_8_bit,
            delivery=delivery,
            stated=stated,
            contents=contents,
            boxes=boxes,
        )

    @property
    def title(self) -> str:
        """The image's name in tables and progress messages."""
        return self.delivery.title

    def read(self, box: GeoBox) -> np.ndarray:
        """Return (bands, rows, columns) as float32, with NaN in all of them wherever one is missing or cloudy."""
        assets = self._assets()
        clear = clear_pixels(self.contents.masks, box, self.reader, _CLOUD_MARGIN_METRES, self.stated.crs)
        positions_by_file: dict[str, list[int]] = defaultdict(list)
        for position, asset in enumerate(assets):
            positions_by_file[asset.href].append(position)
        parts = [
            self._read_file([assets[position] for position in positions], box)
            for positions in positions_by_file.values()
            if clear is not None
        ]
        read = [part for part in parts if part is not None]
        if clear is None or len(read) < len(parts):
            return np.full((len(assets), *box.shape), np.nan, np.float32)
        values = read[0]
        if len(read) > 1:
            values = np.concatenate(read)[np.argsort(np.concatenate(list(positions_by_file.values())))]
            offsets = np.array([asset.offset * self.gain for asset in assets], np.float32)
            zero = (values == offsets[:, None, None]).all(axis=0)
            clear &= ~np.isnan(values).any(axis=0) & ~(borders(zero) if self.eight_bit else zero)
        if not clear.all():
            np.copyto(values, np.nan, where=~clear)
        return values

    def with_bands(self, wanted: Sequence[str], owner: str) -> Image:
        """Select bands as `Image.with_bands` does. A band may also go by its alias, and a mask by its kind."""
        names = list(self.contents.bands)
        known = dict(self.bands)
        for alias, name in self.contents.aliases.items():
            if alias in wanted and name in names:
                known.setdefault(alias, names.index(name) + 1)
        for position, kind in enumerate(self.contents.masks, len(names) + 1):
            if kind in wanted:
                known.setdefault(kind, position)
        try:
            return Image.with_bands(replace(self, bands=known), wanted, owner)
        except ModelError:
            raise ModelError(
                f"{self.name} has the bands {listing(self.bands, 15)}, but {owner} needs {listing(wanted, 15)}. "
                "Give an image with those bands, or train a model on these. If its bands have other names, "
                "give them in order to `segment` or `detect`, with --band-names."
            ) from None

    def suited_to(self, card: ImageCard, owner: str) -> Image:
        """Do as `Image.suited_to`, after converting to reflectance if the model was trained on it."""
        return Image.suited_to(self.in_reflectance() if card.takes_reflectance else self, card, owner)

    def in_reflectance(self) -> DeliveredImage:
        """Return the image in reflectance, if it holds the digital numbers of a known provider."""
        return replace(self, contents=as_reflectance(self.contents, self.reader, self.stated, self.name))

    def encoding(self) -> tuple[str, float]:
        """Return the data type of the stored values, and their scale factor."""
        return self.contents.dtype, self._assets()[0].scale

    def _assets(self) -> list[Asset]:
        bands_and_masks = [*self.contents.bands.values(), *self.contents.masks.values()]
        return [bands_and_masks[position - 1] for position in self.bands.values()]

    def _read_file(self, assets: list[Asset], box: GeoBox) -> np.ndarray | None:
        href = assets[0].href
        source = self.boxes.get(href) or self.reader.box(href, self.stated.crs)
        # A coarser band keeps its measured values, as in a composite.
        method = "smooth" if source.shape == self.box.shape else "auto"
        return self.reader.read(href, box, partial(self._decode_bands, assets), source=source, method=method)

    def _decode_bands(self, assets: list[Asset], dataset: Dataset, window: Window) -> np.ndarray:
        has_all_bands = len({asset.href for asset in self._assets()}) == 1
        return physical_values(dataset, window, assets, self.gain, clipped=self.clipped, has_all_bands=has_all_bands)


def open_images(
    paths: Sequence[Path], reader: Reader, stated: Stated, *, allow_no_crs: bool = False
) -> list[DeliveredImage]:
    """Open every image in some files, archives and folders.

    Args:
        paths: What the user named.
        reader: Opens the files.
        stated: The band names, scale, offset, nodata value and CRS that the user gave.
        allow_no_crs: Whether to accept images that are not georeferenced.
    """
    deliveries = find_deliveries(
        [str(path) for path in paths], reader.access, grouped=not stated.bands, unplaced_pictures=allow_no_crs
    )
    confirmed = [image for delivery in deliveries for image in delivery.confirmed(reader)]
    return [DeliveredImage.of(delivery, reader, stated, allow_no_crs=allow_no_crs) for delivery in confirmed]


def open_image(path: Path, reader: Reader) -> DeliveredImage:
    """Open a file, a provider's product or a folder of band files as a single image.

    Raises:
        InputError: If the path holds several images, or the image has no CRS.
    """
    images = open_images([path], reader, Stated())
    if len(images) > 1:
        raise InputError(f"{path} holds {len(images)} images. Name one of them.")
    reader.box(next(iter(images[0].files)))  # refuses one that has only a world file
    return images[0]
