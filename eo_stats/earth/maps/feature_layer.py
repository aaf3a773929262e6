"""The orchards, or the places to check, of a vintage as a raster of their kinds. It is confidential."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.cogs import Band
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.maps.layers import Entry, Layer
from eo_stats.earth.maps.tile_layers import NOT_A_STATISTIC, VintageTiles
from eo_stats.earth.views.map_presentation import MapPresentation
from eo_stats.publication.captions import Captions
from eo_stats.publication.vintages import Vintage

_NODATA = 0
_NOTHING = 1


@runtime_checkable
class FeatureProduct(Protocol):
    """A product whose results are features, as a `ProtectedProduct`'s are."""

    @property
    def presentation(self) -> MapPresentation:
        """Says which features its maps show, and in what colours."""

    def layer_keys(self, vintage: Vintage) -> Mapping[str, str]:
        """Return the keys of a vintage's features, even if its record is too old to name them."""


def feature_layer(tiles: VintageTiles, say: Captions, product: FeatureProduct) -> Layer:
    """Return the kind of the feature on each pixel. Ground that the imagery does not show has no data."""
    presentation = product.presentation
    assert presentation.outlined is not None
    name, column = presentation.outlined
    key = product.layer_keys(tiles.vintage).get(name)
    if key is None:
        raise InputError(f"Vintage {tiles.vintage.number} names no layer of {name}. Run {tiles.vintage.period} again.")
    features = read_features(tiles.plan.store, key)
    kinds = [
        Entry(value, say(names), colour, kind)
        for value, (kind, (colour, names)) in enumerate(presentation.marks.items(), _NOTHING + 1)
    ]
    values = features[column].map({entry.code: entry.value for entry in kinds})

    def read(tile: str, box: GeoBox) -> np.ndarray:
        seen = tiles.pixels(tiles.images[tile], tile, box, [1])[0] > 0
        ground = np.where(seen, np.uint8(_NOTHING), np.uint8(_NODATA))
        near = np.sort(features.sindex.query(outline_of(box)))
        if len(near):
            rasterize(
                zip(features.geometry.iloc[near], values.iloc[near], strict=True), out=ground, transform=box.affine
            )
        return ground[None]

    return Layer(
        tiles.plan,
        [Band(say(("class", "classe")))],
        "uint8",
        _NODATA,
        read,
        say(("what the imagery shows", "ce que montre l'imagerie")),
        say(NOT_A_STATISTIC),
        [Entry(_NOTHING, say(("Nothing found", "Rien de détecté")), "#f4f4f2"), *kinds],
        details={"confidential": "true"},
    )
