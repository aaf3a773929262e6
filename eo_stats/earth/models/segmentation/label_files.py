"""The files of labels that `eo-stats train land-cover` is given, each with its image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from odc.geo.geobox import GeoBox

from eo_stats.core import progress
from eo_stats.core.crosswalks import Crosswalk
from eo_stats.core.errors import InputError, listing
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.earth.geo.raster_files import is_raster
from eo_stats.earth.geo.rasters import Dataset, Reader, box_of
from eo_stats.earth.geo.vectors import read_vector
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.legends import require_same_values
from eo_stats.earth.preprocessing.label_codes import BLACK, codes_under, legend_of_colours
from eo_stats.earth.preprocessing.training_labels import Labels, RasterLabels, VectorLabels
from eo_stats.ml.hyperparameters import BaseNetwork


@dataclass(frozen=True)
class Legend:
    """How to read files of labels. The first fields are those of a layer of training labels in the settings."""

    nomenclature: Nomenclature | None = None
    crosswalk: Crosswalk | None = None
    column: str = "class"
    margin: float = 0
    zero_is_class: bool = False

    def completed(self, pairs: Sequence[tuple[GeoBox, Path]], reader: Reader) -> Legend:
        """Return the legend with what the label rasters imply, if no nomenclature was given.

        Rasters that together hold only 0 and one other value are binary masks, in which 0 is a class. Rasters in
        colours get a class for each colour.

        Args:
            pairs: Each image's pixel grid, and its file of labels.
            reader: Opens the rasters.

        Raises:
            InputError: If rasters in colours are mixed with vector files.
        """
        rasters = [(image, str(path)) for image, path in pairs if is_raster(str(path))]
        if self.nomenclature or not rasters:
            return self
        codes: set[str] = set()
        for image, href in rasters:
            codes |= codes_under(reader, href, _grid_of(href, image, reader), image)
        is_mask = len(rasters) == len(pairs) and len(codes) == 2 and bool(codes & {"0", BLACK})
        if is_mask:
            progress.done(f"The labels hold only {' and '.join(sorted(codes))}, so both are classes, as in a mask.")
        if not any(code.startswith("#") for code in codes):
            return replace(self, zero_is_class=is_mask)
        owner = listing((path for _, path in pairs), 3)
        if len(rasters) < len(pairs):
            raise InputError(f"{owner} mix colours and vectors. Name a nomenclature that gives each class's colour.")
        return replace(self, nomenclature=legend_of_colours(codes if is_mask else codes - {BLACK}, owner))

    def open(self, path: Path, image: GeoBox, reader: Reader, base: BaseNetwork | None = None) -> Labels:
        """Open a raster or a vector file as the labels of the image whose pixel grid is `image`.

        In a fine-tuning, a raster's class values are checked against those of the `base` model.
        """
        href = str(path)
        if not is_raster(href):
            return VectorLabels(read_vector(path, kind="labels"), self.column, href, self.nomenclature, self.crosswalk)
        if base and self.nomenclature and not self.crosswalk:
            require_same_values(self.nomenclature, cast(ImageCard, base.network.card).legend, href, f"for {base.label}")
        pixels = _grid_of(href, image, reader)
        return RasterLabels(
            [href], reader, self.nomenclature, None, self.crosswalk, pixels=pixels, zero_is_class=self.zero_is_class
        )


def _grid_of(href: str, image: GeoBox, reader: Reader) -> GeoBox:
    """Return the grid of a label raster. One that was painted over its image need not be georeferenced."""

    def grid(dataset: Dataset) -> GeoBox:
        if dataset.crs or not (dataset.transform.is_identity or dataset.transform.almost_equals(image.affine)):
            return box_of(dataset, href)
        if dataset.shape != tuple(image.shape):
            raise InputError(
                f"{href} has no CRS, and has {dataset.width} x {dataset.height} pixels where its image has "
                f"{image.width} x {image.height}. Georeference it, or give the labels of that image."
            )
        return image

    return reader.use(href, grid)
