"""The checks of `doctor` without a period: whether each source answers, and has an image."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from eo_stats.core.errors import SourceError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.preprocessing.indices import BandSpecification
from eo_stats.earth.settings import imagery_settings
from eo_stats.earth.sources.opening import open_source
from eo_stats.earth.tiles import territory
from eo_stats.pipeline.checks import Finding, checked
from eo_stats.pipeline.product import Product
from eo_stats.publication.vintages import Vintages


def check_each_source(workspace: Workspace, products: Sequence[Product]) -> Iterator[Finding]:
    """Yield a finding for each source that some product reads."""
    users = {name: own.key for own in products for name in imagery_settings(workspace, own.key).sources}
    for name, product in users.items():
        yield checked(f"Source {name}", partial(_source, name, product, workspace))


def _source(name: str, product: str, workspace: Workspace) -> str:
    """Search back from last month in ever longer spans, and open the newest scene."""
    last = Month.of(datetime.now(UTC)).shifted(-1)
    settings = imagery_settings(workspace, product)
    year = last.year
    # A layer named by {year} may not have this year's file yet.
    with suppress(ValueError):
        year = max(Vintages(workspace.store, product).periods()).year
    zoned = territory.prepare(workspace, product, year)
    source = open_source(workspace, name, year)
    place = outline_in(zoned.outline.representative_point().buffer(500), zoned.crs, LONLAT)
    end = last
    for months in (2, 10, 48, 480):
        start = end.shifted(1 - months)
        if scenes := source.search(place, start.first_day, end.last_day, BandSpecification(settings.bands).measured):
            scene = max(scenes, key=lambda scene: scene.acquired)
            with source.reader() as reader:
                reader.box(next(iter(scene.assets.values())).href, scene.crs)
            return f"It answers, and its newest image is of {scene.acquired}."
        end = start.shifted(-1)
    raise SourceError(f"It has no image of the middle of the territory. Check sources.{name}, and the territory's CRS.")
