"""What `segment` and `detect` share: the model to run, and the checks of the images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd

from eo_stats.core import progress
from eo_stats.core.errors import InputError, ModelError, listing
from eo_stats.earth.geo.crs import outline_in
from eo_stats.earth.geo.grid import crs_of, is_placed, outline_of
from eo_stats.earth.models.image import Image
from eo_stats.ml.inference import Runner, for_inference
from eo_stats.ml.registry import Registry
from eo_stats.ml.task import Task, task_named


def open_runner(registry: Registry, reference: str, task: Task) -> tuple[Runner, str]:
    """Load a model for inference, and return it with its version's name for messages.

    Raises:
        ModelError: If the model that `reference` names is for another task.
    """
    version = registry.resolve(reference)
    network = registry.load(version)
    if network.card.task != task.name:
        command = task_named(network.card.task).command
        raise ModelError(f"{version.label} is a model for `eo-stats {command}`. Name another.")
    return Runner(for_inference(network)), version.label


def note_missing_crs(images: Sequence[Image], results: str) -> None:
    """Tell the user which coordinates the `results` (such as "maps") are in, if some images have no CRS."""
    for placed, meaning in ((True, "the coordinates of its world file"), (False, "pixels")):
        if names := [image.title for image in images if image.box.crs is None and is_placed(image.box) == placed]:
            progress.done(f"{listing(names, 3)}: there is no CRS, so the {results} are in {meaning}. --crs gives one.")


def require_crs(images: Sequence[Image], reason: str) -> None:
    """Raise an InputError if an image has no CRS. `reason` tells the user why one is needed."""
    if unplaced := next((image for image in images if image.box.crs is None), None):
        raise InputError(f"{unplaced.name} has no CRS, and {reason}. Georeference it, or give --crs.")


def note_unused(parcels: gpd.GeoDataFrame, owner: Path, images: Sequence[Image]) -> None:
    """Tell the user if no parcel of the file `owner` lies on an image, since the result would not show it."""
    footprints = [outline_in(outline_of(image.box), crs_of(image.box), parcels.crs.to_wkt()) for image in images]
    if not parcels.sindex.query(footprints, "intersects").size:
        progress.done(f"No parcel of {owner} lies on these images, so none is used. Check the file and its CRS.")


def require_distinct(images: Sequence[Image], names: list[str]) -> None:
    """Raise an InputError if two images have the same output name, given in `names` for each image."""
    counts = Counter(names)
    duplicates = [image.name for image, name in zip(images, names, strict=True) if counts[name] > 1]
    if duplicates:
        raise InputError(
            f"{listing(duplicates, 4)} have the same name, so their results would mix. Rename or omit one."
        )
