"""The plan of a run: its territory, its tiles, and the scenes of each."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import shapely

from eo_stats.core import archives, progress
from eo_stats.core.errors import CoverageError, listing, listings
from eo_stats.core.languages import Names, both
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid, Tile, outline_of, polygonal
from eo_stats.earth.models.image_series import MONTHS
from eo_stats.earth.settings import ImagerySettings, earth_settings, imagery_settings
from eo_stats.earth.sources.file_versions import with_versions
from eo_stats.earth.sources.opening import open_source
from eo_stats.earth.sources.scenes import Asset, Scene
from eo_stats.earth.tiles import territory
from eo_stats.earth.tiles.pinned_inputs import pinned_inputs
from eo_stats.earth.tiles.records import TilePlanRecord
from eo_stats.earth.tiles.scene_selection import latest_flights, monthly_scenes
from eo_stats.earth.tiles.territory import Territory
from eo_stats.pipeline.run import Run

# Pixels of imagery kept around the territory, as context for the networks.
CONTEXT = 64
# Well under Airflow's limit of 1024 mapped tasks.
MAX_BATCHES = 512
# A task costs about a second, so a batch is split for more workers only while each half keeps this many pixels.
_LEAST_PIXELS = 6_000_000
_SHARED_OUT = 16
# A larger territory has too many fields for a few of them to move its figures, and costs too much to read again.
_SMALL_PIXELS = 1_000_000
# With more pixels to learn from, a model gains little from its own guesses, and they make it forget rare classes.
_FEW_LABELS = 20_000


class Plan(Run):
    """A run of a product of imagery."""

    record: TilePlanRecord

    @property
    def settings(self) -> ImagerySettings:
        """The product's settings."""
        return imagery_settings(self.workspace, self.product)

    @property
    def extent(self) -> str:
        """Its area and its month."""
        return f"{self.outline.area / 1e4:,.0f} ha of {self.period}"

    @property
    def aerial(self) -> bool:
        """Whether the imagery is orthophotos."""
        return self.record["months"][0]["scenes"][0]["sensor"] == "aerial"

    @cached_property
    def territory(self) -> Territory:
        """The territory and its zones."""
        return Territory.load(self.store, self.record["territory"])

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The area to cover: the territory, or the area of a training."""
        return shapely.from_wkb(self.record["area"]) if "area" in self.record else self.territory.outline

    @cached_property
    def grid(self) -> Grid:
        """The pixels."""
        return Grid(**self.record["grid"])

    @cached_property
    def tiles(self) -> dict[str, Tile]:
        """The tiles by name, row by row."""
        return {tile["name"]: Tile(**tile) for tile in self.record["tiles"]}

    def has_tiles_of(self, other: Plan) -> bool:
        """Tell whether two runs have the same pixels, so that one can read the other's maps."""
        return (self.grid, self.tiles) == (other.grid, other.tiles)

    @cached_property
    def near(self) -> shapely.Geometry:
        """The same outline in degrees, by which IGN's layers are asked for."""
        return outline_in(self.outline, self.grid.crs, LONLAT)

    def batches(self) -> list[int]:
        """Return the numbers of the batches of tiles, for Airflow to map over."""
        return list(range(batch_count(list(self.tiles.values()), self.record["batch_size"])))

    def tiles_of(self, number: int) -> list[Tile]:
        """Return the tiles of a batch."""
        # Dealt out from the largest down, forth and back, so that the batches take about as long as each other.
        count = len(self.batches())
        ordered = sorted(self.tiles.values(), key=lambda tile: -tile.width * tile.height)
        return [tile for place, tile in enumerate(ordered) if place % (2 * count) in (number, 2 * count - 1 - number)]

    def batch(self, number: int, doing: str) -> Iterator[Tile]:
        """Yield the tiles of a batch, saying what is being done to each."""
        count = len(self.batches())
        own = self.tiles_of(number)
        for place, tile in enumerate(own, 1):
            progress.doing(f"{doing} {self.period}: batch {number + 1} of {count}, tile {place} of {len(own)}")
            yield tile

    @property
    def scene_ids(self) -> set[str]:
        """Those of every scene that the run may read."""
        return {scene["id"] for month in self.record["months"] for scene in month["scenes"]}

    def month(self, months_back: int) -> Month:
        """Return the month of an entry of the record's `months`."""
        later = self.record["months"][months_back].get("period")
        return Month.parse(later) if later else self.period.shifted(-months_back)

    @property
    def averages_months(self) -> bool:
        """Whether every month of the plan is composited, for a model that learns or maps each in turn."""
        return self.settings.averages_months and not self.aerial

    def scenes(self, tile: Tile, months_back: int = 0) -> list[Scene]:
        """Return a tile's scenes, of the period or of a month before it."""
        month = self.record["months"][months_back]
        scenes = [Scene.from_record(month["scenes"][index]) for index in month["by_tile"].get(tile.name, [])]
        return [scene.with_files(self._moved) for scene in scenes]

    def _moved(self, file: Asset) -> Asset:
        """Return a file of the workspace where this worker has it, if the workspace is not where it was planned."""
        planned = self.record.get("home", self.opened.home)
        if not file.href.startswith(f"{planned}/") or Path(archives.split(file.href)[0]).exists():
            return file
        return replace(file, href=str(self.opened.home / Path(file.href).relative_to(planned)))


def batch_count(tiles: list[Tile], most_tiles: int) -> int:
    """Return the number of mapped tasks for some tiles."""
    shares = min(sum(tile.width * tile.height for tile in tiles) // _LEAST_PIXELS, _SHARED_OUT, len(tiles))
    # A power of two goes evenly into the usual numbers of workers.
    return min(max(math.ceil(len(tiles) / most_tiles), 2 ** max(shares.bit_length() - 1, 0)), MAX_BATCHES)


def make_plan(workspace: Workspace, product: str, period: Month, area: shapely.Geometry | None = None) -> Plan:
    """Find a period's imagery, and store the plan with the settings of this moment. See `draft_plan`."""
    draft = draft_plan(workspace, product, period, area)
    add_versions(draft)
    return Plan.create(workspace, product, period, draft.record, *pinned_inputs(workspace, product, period.year))


def add_versions(draft: Plan) -> None:
    """Ask for the version of each file that a catalogue has named, and write it into a draft's scenes."""
    for name in draft.settings.sources:
        if earth_settings(draft.workspace).sources[name].kind == "stac":
            access = open_source(draft.workspace, name, draft.period.year).reader().access
            for month in draft.record["months"]:
                scenes = with_versions(list(map(Scene.from_record, month["scenes"])), name, access)
                month["scenes"] = [scene.to_record() for scene in scenes]


def draft_plan(workspace: Workspace, product: str, period: Month, area: shapely.Geometry | None = None) -> Plan:
    """Find a period's imagery, and return a plan that has no key yet.

    Args:
        workspace: Where the settings are.
        product: Its name.
        period: The month to produce.
        area: What to cover instead of the territory, in the territory's CRS.
    """
    settings = imagery_settings(workspace, product)
    for name in settings.code_lists:  # a faulty list is refused before any work
        load_nomenclature(workspace.table(name))
    progress.doing(f"Finding the imagery of {period}")
    workspace.store.check()
    zoned = territory.prepare(workspace, product, period.year)
    grid = Grid(zoned.crs, settings.resolution, settings.tile_size)
    unlabelled = _unlabelled(settings, zoned, area)
    outline = zoned.outline if area is None else area if unlabelled.is_empty else area.union(unlabelled)
    tiles = grid.tiles(outline, CONTEXT)
    needs = {tile.name: _needed(grid, tile, outline) for tile in tiles}
    if area is not None and settings.averages_months and settings.training and not settings.training.period:
        # The run composites the same months, so a tile of its own that holds the training's costs nothing more.
        whole = {tile.name: tile for tile in grid.tiles(zoned.outline, CONTEXT)}
        for number, tile in enumerate(tiles):
            if (own := whole.get(tile.name)) and outline_of(grid.box(own)).covers(outline_of(grid.box(tile))):
                need = _needed(grid, own, zoned.outline)
                tiles[number] = own
                needs[tile.name] = need.union(needs[tile.name])
    sources = [open_source(workspace, name, period.year) for name in settings.sources]
    degrees = outline_in(outline, zoned.crs, LONLAT)
    if earth_settings(workspace).is_aerial(settings.sources[0]):
        months = [latest_flights(sources, settings, degrees, needs, period)]
        span = f"the {settings.flight_years} years up to {period}"
    else:
        count = MONTHS if settings.takes_series else settings.fill_months + 1
        months = [monthly_scenes(sources, settings, degrees, needs, period.shifted(-back)) for back in range(count)]
        for back in range(1, count) if area is not None and settings.averages_months else ():
            # A model must learn every season, so the year after supplies those that the year before lacks.
            later = period.shifted(MONTHS - back)
            if not months[back]["scenes"]:
                months[back] = monthly_scenes(sources, settings, degrees, needs, later) | {"period": str(later)}
        span = str(period)
    if not months[0]["scenes"]:
        advice = both(
            ", or give an area that the images show in {product}.training.area",
            ", ou indiquez dans {product}.training.area une zone que les images couvrent",
            product=product,
        )
        raise CoverageError(
            both(
                "No image of {span} covers the {place} in {sources}. Nothing was published. Choose another month, or "
                "add imagery{advice}.{left_out}",
                "Aucune image ne couvre {place} dans {sources} ({span}). Rien n'a été publié. Choisissez un autre "
                "mois, ou ajoutez des images{advice}.{left_out}",
                span=span,
                place=("territory", "le territoire") if area is None else ("training area", "la zone d'entraînement"),
                sources=listing(settings.sources),
                advice="" if area is None else advice,
                left_out=left_out_note(months[0].get("left_out", [])),
            )
        )
    record: TilePlanRecord = {
        "product": product,
        "period": str(period),
        "territory": zoned.key,
        "grid": asdict(grid),
        "tiles": [asdict(tile) for tile in tiles],
        "batch_size": settings.tiles_per_task,
        "months": months,
    }
    if area is not None:
        record["area"] = outline.wkb_hex
    if area is not None and not unlabelled.is_empty:
        record["labelled"] = area.wkb_hex
    return Plan(workspace, "", record)


def _unlabelled(settings: ImagerySettings, zoned: Territory, area: shapely.Geometry | None) -> shapely.Geometry:
    """Return the part of a small territory that a very small training area leaves out, for self-training."""
    pixel = settings.resolution**2
    if area is None or not settings.self_trains:
        return shapely.Polygon()
    if area.area > _FEW_LABELS * pixel or zoned.outline.area > _SMALL_PIXELS * pixel:
        return shapely.Polygon()
    rest = polygonal(zoned.outline.difference(area))
    return rest if rest.area > 0.05 * zoned.outline.area else shapely.Polygon()


def left_out_note(scenes: list[dict[str, str]]) -> Names:
    """Return a sentence, to follow another, that names the scenes left out; nothing if there are none."""
    if not scenes:
        return "", ""
    named = listing([f"{scene['id']} {scene['reason']}" for scene in scenes], 3)
    names = listings([scene["id"] for scene in scenes], 3)[1]
    return both(" Left out: {scenes}.", " Scènes écartées : {scenes}.", scenes=(named, names))


def _needed(grid: Grid, tile: Tile, outline: shapely.Geometry) -> shapely.Geometry:
    """Return the area that a tile must show, in degrees."""
    square = outline_of(grid.box(tile))
    inside = square if outline.contains(square) else square.intersection(outline)
    return outline_in(inside.simplify(grid.resolution), grid.crs, LONLAT)
