"""What the stages of the products of imagery pass to one another. Their keys are part of the stored format."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from eo_stats.pipeline.records import Merged, PlanRecord
from eo_stats.publication.records import ImageryLineage, SceneRecord

#: What a model reads of each tile, by the tile's name: the key of its image, or those of its twelve months.
TileKeys = Mapping[str, str | list[str]]


class MonthScenes(TypedDict):
    """The scenes of one month, or of the latest flights.

    Attributes:
        scenes: Each as `Scene.to_record` gives it.
        by_tile: For each tile, the numbers of those that it is made from.
        left_out: Those that cannot be used, each as `omission` gives it.
        period: In a training, the later month that stands in for one without scenes.
    """

    scenes: list[dict[str, Any]]
    by_tile: dict[str, list[int]]
    left_out: NotRequired[list[dict[str, str]]]
    period: NotRequired[str]


class TilePlanRecord(PlanRecord):
    """The plan of a run on tiles.

    Attributes:
        territory: The key of its zones.
        grid: The fields of its `Grid`.
        tiles: Those of each `Tile`.
        batch_size: The most tiles in a batch.
        months: The scenes of the period, then of each month before it that is needed.
        area: A training's area, as hexadecimal WKB, which is covered in place of the territory.
        labelled: Likewise, the part of that area whose labels are used, if the rest is only for self-training.
    """

    territory: str
    grid: dict[str, Any]
    tiles: list[dict[str, Any]]
    batch_size: int
    months: list[MonthScenes]
    area: NotRequired[str]
    labelled: NotRequired[str]


class PixelCounts(TypedDict):
    """A tile's quality record.

    Attributes:
        wanted: Its pixels in the territory.
        seen: Those that are valid.
        mean_clear_observations: Over the pixels in the territory, for satellite images.
    """

    wanted: int
    seen: int
    mean_clear_observations: NotRequired[float]


class TileImage(PixelCounts):
    """A tile's image.

    Attributes:
        key: Its file.
        scenes: Those that it is made from.
        fresh: Its pixels that are valid in the month itself.
        series: The files of its twelve months, January first, if the model takes a series.
        months: The file of each month that shows some of it, if maps are averaged over months.
    """

    key: str
    scenes: list[SceneRecord]
    fresh: int
    series: NotRequired[list[str]]
    months: NotRequired[dict[str, str]]


class Imagery(ImageryLineage):
    """All the images of a run.

    Attributes:
        tiles: The key of each tile's image, with its gaps filled.
        series: For each tile, the keys of its twelve months, if the model takes a series.
        months: For each month, the key of each tile that it shows, if maps are averaged.
    """

    tiles: dict[str, str]
    series: NotRequired[dict[str, list[str]]]
    months: NotRequired[dict[str, dict[str, str]]]


class MergedTiles(Merged):
    """A model's results over the territory.

    Attributes:
        imagery: The key of the `Imagery` that it read.
        tiles: The folder of each tile's class map, if the product keeps them.
        trees: How many it detected, if it detects trees.
        buildings: Likewise for buildings.
    """

    imagery: str
    tiles: NotRequired[dict[str, str]]
    trees: NotRequired[int]
    buildings: NotRequired[int]
