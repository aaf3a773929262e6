"""The layers that are read from a vintage's tiles: its classes, their confidence, and its imagery."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.cogs import Band
from eo_stats.earth.geo.rasters import Dataset
from eo_stats.earth.maps.layers import Entry, Layer, stored, window_of
from eo_stats.earth.tiles.class_maps import CLASSES, CONFIDENCE
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import Imagery, MergedTiles
from eo_stats.publication.captions import Captions
from eo_stats.publication.vintages import Vintage

NOT_A_STATISTIC = (
    "A count of its pixels is not an estimate: quote the published figures.",
    "Un décompte de ses pixels n'est pas une estimation : citer les chiffres publiés.",
)
_CONFIDENCE_NOTE = (
    "The probability, in percent, that the model gives to the mapped class. It is not the map's measured accuracy.",
    "Probabilité, en pourcentage, que le modèle donne à la classe cartographiée. Ce n'est pas la précision mesurée.",
)
_COMPOSITE_NOTE = (
    "The imagery that the model read. Earlier months or flights may fill its gaps.",
    "L'imagerie lue par le modèle. Des mois ou des vols antérieurs peuvent en combler les manques.",
)
_CONFIDENCE_CLASSES = (
    (0, 49, "#440154"),
    (50, 59, "#414487"),
    (60, 69, "#2a788e"),
    (70, 79, "#22a884"),
    (80, 89, "#7ad151"),
    (90, 100, "#fde725"),
)
_NO_PERCENT = 255
_SHOWN_FIRST = {"red": 0, "green": 1, "blue": 2}


@dataclass(frozen=True)
class VintageTiles:
    """The tiles that a vintage's lineage leads back to."""

    workspace: Workspace
    vintage: Vintage

    @cached_property
    def plan(self) -> Plan:
        """The run that made them."""
        return Plan.load(self.workspace, self.vintage.lineage["plan"])

    @cached_property
    def _merged(self) -> MergedTiles:
        return self.plan.store.output(self.vintage.lineage["map"], MergedTiles).metadata

    @property
    def maps(self) -> Mapping[str, str]:
        """The folder of each tile's class map. A product that finds features keeps none."""
        return self._merged.get("tiles", {})

    @cached_property
    def images(self) -> Mapping[str, str]:
        """The file of each tile's image."""
        return self.plan.store.record(self._merged["imagery"], Imagery)["tiles"]

    def classes(self, tile: str, box: GeoBox, values: Mapping[int, int], nodata: int) -> np.ndarray:
        """Return a window of a tile's classes, with each stored value replaced by the one given for it."""
        replaced = np.full(2**16, nodata, np.min_scalar_type(max(nodata, *values.values())))
        replaced[list(values)] = list(values.values())

        def read(dataset: Dataset) -> np.ndarray:
            # A model that lacks the class of value 0 marks its gaps with 0.
            replaced[int(dataset.nodata)] = nodata
            return replaced[dataset.read(window=window_of(self.plan, tile, box))]

        return stored(self.plan, f"{self.maps[tile]}/{CLASSES}", read)

    def pixels(self, key: str, tile: str, box: GeoBox, bands: list[int] | None = None) -> np.ndarray:
        """Return a window of one of a tile's files, as it is stored."""
        return stored(self.plan, key, lambda dataset: dataset.read(bands, window=window_of(self.plan, tile, box)))


def class_layer(tiles: VintageTiles, say: Captions) -> Layer:
    """Return the class of each pixel, in the values of the vintage's nomenclature."""
    legend = [
        Entry(own["value"], say.label(own), own["colour"], own["code"]) for own in tiles.vintage.lineage["classes"]
    ]
    values = {entry.value: entry.value for entry in legend}
    dtype = "uint8" if max(values) < 255 else "uint16"
    nodata = int(np.iinfo(dtype).max) if 0 in values else 0
    return Layer(
        tiles.plan,
        [Band(say(("class", "classe")))],
        dtype,
        nodata,
        lambda tile, box: tiles.classes(tile, box, values, nodata).astype(dtype, copy=False),
        say(("mapped classes", "classes cartographiées")),
        say(NOT_A_STATISTIC),
        legend,
    )


def confidence_layer(tiles: VintageTiles, say: Captions) -> Layer:
    """Return the probability of each pixel's class, in percent."""
    return Layer(
        tiles.plan,
        [Band(say(("confidence (%)", "confiance (%)")))],
        "uint8",
        _NO_PERCENT,
        lambda tile, box: tiles.pixels(f"{tiles.maps[tile]}/{CONFIDENCE}", tile, box),
        say(("the model's confidence", "confiance du modèle")),
        say(_CONFIDENCE_NOTE),
        [Entry(low, f"{low}\u2013{high} %", colour, last=high) for low, high, colour in _CONFIDENCE_CLASSES],
    )


def composite_layer(tiles: VintageTiles, say: Captions) -> Layer:
    """Return the month's composite, or the mosaic of orthophotos."""

    def encoding(dataset: Dataset) -> tuple[list[Band], str]:
        bands = zip(dataset.descriptions, dataset.scales, dataset.offsets, strict=True)
        return [Band(*band) for band in bands], dataset.dtypes[0]

    bands, dtype = stored(tiles.plan, next(iter(tiles.images.values())), encoding)
    # QGIS shows a file's first three bands as red, green and blue.
    numbers = sorted(range(1, len(bands) + 1), key=lambda number: _SHOWN_FIRST.get(bands[number - 1].name, 3))
    days = sorted(scene["acquired"] for scene in tiles.vintage.lineage["imagery"]["scenes"])
    return Layer(
        tiles.plan,
        [bands[number - 1] for number in numbers],
        dtype,
        0,
        lambda tile, box: tiles.pixels(tiles.images[tile], tile, box, numbers),
        say(("imagery", "imagerie")),
        say(_COMPOSITE_NOTE),
        details={"latest_scene": days[-1]},
    )
