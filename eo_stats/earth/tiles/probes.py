"""The checks of `doctor --period`: one small request of each kind that a run makes, through the run's own clients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import urlsplit

import shapely

from eo_stats.core import progress
from eo_stats.core.access import is_remote
from eo_stats.core.deadlines import within
from eo_stats.core.errors import CoverageError, EoStatsError, InputError, first_cause, listing, redact
from eo_stats.core.outages import OutageError
from eo_stats.core.overlay import without_storing
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.vectors import text_column
from eo_stats.earth.preprocessing.indices import BandSpecification
from eo_stats.earth.preprocessing.observations import observe
from eo_stats.earth.settings import CURRENT_ONLY, ImagerySettings, Layer, ZonesLayer, earth_settings, imagery_settings
from eo_stats.earth.sources.file_versions import version_of
from eo_stats.earth.sources.hub import HubWeights
from eo_stats.earth.sources.ign.wms import Wms
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.sources.opening import open_source
from eo_stats.earth.sources.scenes import Scene, Source
from eo_stats.earth.sources.web import Web
from eo_stats.earth.tiles import needs, territory
from eo_stats.earth.tiles.needs import LayerNeed, ModelNeed
from eo_stats.earth.tiles.scene_selection import first_flight_day
from eo_stats.pipeline.checks import Finding
from eo_stats.pipeline.product import Product

#: Enough for the clients' own retries of a passing fault, and far less than a run would wait.
LIMIT_SECONDS = 45
_SEARCH_METRES = 500
# Wider than a white roof, even at 20 cm.
_PIXELS = 256


@dataclass(frozen=True)
class _Place:
    """A territory's `outline` in its `crs`."""

    outline: shapely.Geometry
    crs: str

    @property
    def degrees(self) -> shapely.Geometry:
        return outline_in(self.outline, self.crs, LONLAT)

    @property
    def middle(self) -> shapely.Geometry:
        """A small area inside it, in degrees."""
        extent = self.outline.representative_point().buffer(_SEARCH_METRES).intersection(self.outline)
        return outline_in(extent, self.crs, LONLAT)


def probe(workspace: Workspace, products: Sequence[Product], period: Month) -> list[Finding]:
    """Check what each product's run of a period needs from outside. Nothing is stored."""
    with without_storing(workspace) as unstored:
        prober = _Prober(workspace, unstored, period)
        for product in products:
            prober.check_product(product)
    return prober.findings


class _Prober:
    """Makes the checks, and collects their findings."""

    def __init__(self, workspace: Workspace, unstored: Workspace, period: Month) -> None:
        self.findings: list[Finding] = []
        self._workspace = workspace
        self._unstored = unstored
        self._period = period
        self._wfs = Layers(unstored, period.year).wfs.url
        self._down: set[str] = set()
        self._places: dict[Layer, _Place | None] = {}

    def check_product(self, checked: Product) -> None:
        product = checked.key
        model = self._model(checked)
        if model and model.weights:
            self._check(f"Weights for {product}", "The model hub", partial(_weights, model.weights), str)
        place = self._place(product)
        if place is None:
            self._skip(f"Layers and imagery of {product}", "They are asked for by the territory's outline.")
            return
        layers = list(needs.product_layers(self._workspace, product, self._period))
        months = [self._period]
        if model and model.training:
            layers += needs.label_layers(product, model.training, self._period)
            months.append(needs.training_period(model.training, self._period))
            if area := model.training.area:
                layers.append(LayerNeed(f"{product}.training.area", area, months[-1].year, may_be_empty=False))
        for need in layers:
            self._layer(need, place)
        for month in dict.fromkeys(months):
            self._imagery(product, month, place)

    def _check[Value](
        self, name: str, service: str, work: Callable[[], Value], say: Callable[[Value], str]
    ) -> Value | None:
        """Do some work, and note its finding. `service` is empty for work that waits on none. None means failure."""
        if service in self._down:
            self._skip(name, f"{service} has just failed.")
            return None
        progress.doing(f"Checking: {name}")
        try:
            value = within(LIMIT_SECONDS, service, work) if service else work()
        except EoStatsError as error:
            if service and isinstance(error, OutageError):
                self._down.add(service)
            self.findings.append(Finding(name, False, str(error)))
        except Exception as error:  # an answer that no client foresaw must not hide the other checks
            said = f"The answer was not understood ({type(error).__name__}: {first_cause(error)}). Check the address."
            self.findings.append(Finding(name, False, redact(said)))
        else:
            self.findings.append(Finding(name, True, redact(say(value))))
            return value
        return None

    def _skip(self, name: str, reason: str) -> None:
        self.findings.append(Finding(name, None, redact(f"Not checked. {reason}")))

    def _model(self, product: Product) -> ModelNeed | None:
        def say(model: ModelNeed) -> str:
            return f"{model.architecture}{', which the run trains first' if model.training else ''}."

        work = partial(needs.model_need, self._workspace, product, self._period)
        return self._check(f"Model of {product.key} in {self._period}", "", work, say)

    def _place(self, product: str) -> _Place | None:
        """Check a territory and its zones, unless an earlier product has the same."""

        def locate() -> _Place:
            return _Place(*territory.locate(self._unstored, product, Layers(self._unstored, self._period.year)))

        def say(place: _Place) -> str:
            return f"{place.outline.area / 1e6:,.1f} km², in {place.crs}."

        own = imagery_settings(self._workspace, product).territory
        layer = own or earth_settings(self._workspace).territory
        assert layer is not None
        if layer not in self._places:
            name = f"Territory of {product}" if own else "Territory"
            place = self._check(name, "" if layer.file else self._wfs, locate, say)
            self._places[layer] = place
            if place:
                for need in needs.zone_layers(self._workspace, self._period):
                    self._layer(need, place)
        return self._places[layer]

    def _layer(self, need: LayerNeed, place: _Place) -> None:
        layers = Layers(self._unstored, need.year)
        if need.layer.ign:
            self._check(f"Layer {need.setting}", self._wfs, partial(_ign_layer, layers, need, place), str)
        else:
            self._check(f"Layer {need.setting}", "", partial(_file_layer, layers, need.layer), str)

    def _imagery(self, product: str, month: Month, place: _Place) -> None:
        settings = imagery_settings(self._workspace, product)
        found = [self._source(name, product, month, place) for name in settings.sources]
        if all(scenes == [] for scenes in found):
            said = (
                f"No image covers the territory in {listing(settings.sources)}. Choose another month, or add imagery."
            )
            self.findings.append(Finding(f"Imagery of {product} in {month}", False, said))

    def _source(self, name: str, product: str, month: Month, place: _Place) -> list[Scene] | None:
        """Search a source and read a few of its pixels. Return the scenes, or None if the search failed."""

        def search() -> list[Scene]:
            bands = BandSpecification(settings.bands).measured
            nearby = source.search(place.middle, start, month.last_day, bands)
            return nearby or source.search(place.degrees, start, month.last_day, bands)

        def say(scenes: list[Scene]) -> str:
            span = f"from {start} to {month.last_day}"
            if not scenes:
                return f"It answers, with no image {span}. Its files were not tried."
            return f"It has images {span}; the newest found is of {max(scene.acquired for scene in scenes)}."

        settings = imagery_settings(self._workspace, product)
        source = open_source(self._unstored, name, month.year)
        start = (
            first_flight_day(settings, month) if earth_settings(self._workspace).is_aerial(name) else month.first_day
        )
        title = f"{name} for {product} in {month}"
        reader = source.reader()
        if isinstance(reader, Wms):
            listed = self._check(f"Capabilities of {title}", reader.url, lambda: reader.layers, _count_layers)
            if listed is None:
                return None
        scenes = self._check(f"Search of {title}", self._searched_at(name), search, say)
        # A catalogue's collections may keep their files on different hosts.
        newest = {_host(scene): scene for scene in sorted(scenes or [], key=lambda scene: scene.acquired)}
        for host, scene in newest.items():
            if self._signed(title, name, reader, scene):
                service = reader.url if isinstance(reader, Wms) else host
                self._check(f"Pixels of {title}", service, partial(_pixels, source, scene, settings, place), str)
        return scenes

    def _signed(self, title: str, name: str, reader: Reader, scene: Scene) -> bool:
        """Ask for a token if the source signs its addresses, and tell whether its files can be tried."""
        sign = reader.access.sign
        token_url = getattr(earth_settings(self._workspace).sources[name], "token_url", None)
        if sign is None or token_url is None:
            return True
        href = scene.files[0].href

        def say(signed: str) -> str:
            return "It is issued." if signed != href else f"The files on {_host(scene)} take none."

        return self._check(f"Token of {title}", token_url, partial(sign, href), say) is not None

    def _searched_at(self, name: str) -> str:
        """Return the service that a search waits on. Listing many files takes as long as it must."""
        source = earth_settings(self._workspace).sources[name]
        if source.kind == "stac" and source.url.startswith("http") and not source.url.endswith(".json"):
            return source.url
        return self._wfs if source.kind == "bd-ortho" and not source.tiles else ""


def _host(scene: Scene) -> str:
    href = scene.files[0].href
    return urlsplit(href).netloc if is_remote(href) else ""


def _count_layers(names: set[str]) -> str:
    return f"The WMS lists {len(names):,} layers."


def _weights(weights: HubWeights) -> str:
    if weights.cached:
        return f"{weights.repository} is in this machine's cache."
    return f"{weights.repository} can be fetched ({weights.size() / 1e6:,.0f} MB)."


def _named_columns(layer: Layer) -> list[str]:
    """Return the columns that the settings ask of a layer."""
    if isinstance(layer, ZonesLayer):
        return [layer.code, *filter(None, [layer.name])]
    column = getattr(layer, "column", None)
    return [column] if column and "column" in layer.model_fields_set else []


def _ign_layer(layers: Layers, need: LayerNeed, place: _Place) -> str:
    preview = layers.preview(need.layer, place.degrees, 1)
    if not preview.matched and not need.may_be_empty:
        raise InputError(f"{preview.type_name} has nothing around the territory. Give this layer as a file.")
    for column in _named_columns(need.layer) if len(preview.features) else ():
        text_column(preview.features, column, preview.type_name)
    said = f"{preview.type_name}; features around the territory: {preview.matched:,}."
    return said + " IGN serves only today's." * (need.layer.ign in CURRENT_ONLY)


def _file_layer(layers: Layers, layer: Layer) -> str:
    files = layers.files(layer)
    if layers.is_raster(layer):
        with Reader(layers.access) as reader:
            reader.box(next(iter(files)), layer.crs)
    elif columns := _named_columns(layer):
        features = layers.read(layer)
        for column in columns:
            text_column(features, column, layers.name(layer))
    return f"Found {listing(map(layers.workspace.relative, files), 2)}."


def _pixels(source: Source, scene: Scene, settings: ImagerySettings, place: _Place) -> str:
    """Read a small square of a scene's cloud mask and of its first file, as a composite does."""
    shown = outline_in(scene.footprint.intersection(place.degrees), LONLAT, place.crs)
    square = shown.representative_point().buffer(_PIXELS / 2 * settings.resolution)
    grid = Grid(place.crs, settings.resolution, settings.tile_size)
    box = grid.box(grid.cover(square.bounds))
    href = scene.files[0].href
    one_file = replace(scene, assets={band: file for band, file in scene.assets.items() if file.href == href})
    with source.reader() as reader:
        if not isinstance(reader, Wms):
            version_of(href, reader.access, Web())
        values = observe(one_file, box, {scene.source: reader})
        if values is None:  # under cloud, the band was not read
            values = observe(replace(one_file, mask=None), box, {scene.source: reader})
    if scene.mask_kind == "white" and (values is None or not values.any()):
        raise CoverageError(
            f"{scene.id} is blank in the middle of the territory, although it was flown there. Try again later, or "
            f"download that year's tiles and name them in sources.{scene.source}.tiles."
        )
    return f"Read {box.width} x {box.height} of {scene.id}."
