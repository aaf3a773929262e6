"""The settings that the products of imagery share: the territory, its layers and the sources."""

import datetime
import re
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from eo_stats.core.errors import suggest
from eo_stats.core.periods import Month
from eo_stats.core.settings import (
    CodeList,
    Location,
    Period,
    ProductSettings,
    SampleSettings,
    Section,
    Settings,
    Share,
    TextList,
    TrainingSettings,
    as_list,
    without_password,
)
from eo_stats.core.workspace import Workspace

# A level of zones becomes a column beside these.
_TAKEN = "territory stratum cluster weight wave use holding counted detected unscored map_class ref_class area_ha"
IgnLayer = Literal[
    "communes",
    "epci",
    "departements",
    "regions",
    "rpg",
    "buildings",
    "vegetation",
    "parcels",
    "cadastre_buildings",
    "corine",
]
#: IGN serves one edition of these, today's.
CURRENT_ONLY = ("buildings", "vegetation", "parcels", "cadastre_buildings")


class Layer(Section):
    """Polygons, points or a raster: from a file, or from IGN."""

    file: Location | None = None
    ign: IgnLayer | None = None
    layer: str | None = None
    where: str | None = None
    crs: str | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.file is None) == (self.ign is None):
            raise ValueError("give either 'file' or 'ign'.")
        return self


class TerritorySettings(Layer):
    """The area that the figures cover."""

    code: str | None = None
    year: int = 2025

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.file is None and self.code is None:
            raise ValueError("give a 'file' of polygons, or the 'code' of a département or a commune.")
        return self


class ZonesLayer(Layer):
    """One level of reporting zones."""

    code: str = "code"
    name: str | None = None


class LabelLayer(Layer):
    """A layer that gives the class of each place."""

    column: str = "class"


class TrainingLabels(LabelLayer):
    """Labels to learn from. Unlike a reference, they may come from another legend."""

    crosswalk: CodeList | None = None
    margin: float = Field(default=0, ge=0, le=1000)


class Reference(LabelLayer):
    """What was really on the ground in one month, to be read at the sample."""

    period: Period


class IgnSettings(Section):
    """The Géoplateforme. The rates are half of its limits, which count all users of one address."""

    url: Annotated[str, AfterValidator(without_password)] = "https://data.geopf.fr"
    wms_per_second: float = Field(default=20, gt=0, le=40)
    wfs_per_second: float = Field(default=15, gt=0, le=30)


class StacSource(Section):
    """Sentinel-2 L2A or Landsat Collection 2 scenes from a STAC API, a static catalogue or a folder."""

    kind: Literal["stac"]
    url: Location
    collections: TextList = []
    exclude: TextList = []
    token_url: str | None = None
    s3_endpoint: str | None = None
    credentials: str | None = None
    requester_pays: bool = False


class FolderSource(Section):
    """The user's own files: dated satellite images (`folder`), or aerial ones (`orthophotos`)."""

    kind: Literal["folder", "orthophotos"]
    path: Location
    bands: TextList = []
    date: datetime.date | None = None
    scale: float | None = Field(default=None, gt=0)
    offset: float = 0.0
    nodata: float | None = None
    crs: str | None = None


class BdOrthoSource(Section):
    """IGN's BD ORTHO, through WMS or from delivered tiles."""

    kind: Literal["bd-ortho"]
    tiles: Location | None = None
    infrared_tiles: Location | None = None
    flights: Layer | None = None


SourceSettings = Annotated[StacSource | FolderSource | BdOrthoSource, Field(discriminator="kind")]


class ImageryTraining(TrainingSettings):
    """The labelled area that a model of imagery learns from."""

    labels: Annotated[list[TrainingLabels], BeforeValidator(as_list)] = Field(min_length=1)
    area: Layer | None = None


class ZonedSampleSettings(SampleSettings):
    """The design of a sample that a level of zones may stratify."""

    stratify_by: str | None = None


class ImagerySettings(ProductSettings):
    """What every product of imagery sets."""

    sources: TextList = Field(min_length=1)
    bands: TextList = Field(min_length=1)
    resolution: float = Field(gt=0)
    territory: TerritorySettings | None = None
    tile_size: int = Field(default=2048, ge=64, le=8192, multiple_of=32)
    tiles_per_task: int = Field(default=16, ge=1)
    cloud_margin: float = Field(default=40, ge=0, le=1000)
    fill_months: int = Field(default=2, ge=0, le=11)
    dates_per_month: int = Field(default=31, ge=1, le=31)
    flight_years: int = Field(default=5, ge=1, le=30)
    min_coverage: Share = 0.8
    min_month_coverage: Share = 0.2
    training: ImageryTraining | None = None
    sample: ZonedSampleSettings = ZonedSampleSettings()
    reference: Sequence[Reference] = []

    @field_validator("reference")
    @classmethod
    def _one_a_month(cls, references: Sequence[Reference]) -> Sequence[Reference]:
        if len({reference.period for reference in references}) < len(references):
            raise ValueError("two references have the same period. Keep one, or name both files with *.")
        return references

    def reference_for(self, period: Month) -> Reference | None:
        """Return the reference layer of a month, if it has one."""
        return next((layer for layer in self.reference if layer.period == str(period)), None)

    @property
    def labelled_periods(self) -> list[Month]:
        """The months of its reference layers."""
        return [Month.parse(layer.period) for layer in self.reference]

    @property
    def takes_series(self) -> bool:
        """Whether the model sees the last twelve months, rather than one image."""
        return False

    @property
    def averages_months(self) -> bool:
        """Whether a model is trained on each month of satellite images, and its map is their average."""
        return False

    @property
    def self_trains(self) -> bool:
        """Whether a model also learns from the territory's own images, without labels."""
        return False


class EarthSettings(Settings):
    """The tables at the top of the file."""

    KINDS: ClassVar[dict[str, str]] = {"sources": "stac, folder, orthophotos or bd-ortho"}

    crs: str | None = None
    territory: TerritorySettings | None = None
    zones: dict[str, ZonesLayer] = Field(default_factory=dict)
    ign: IgnSettings = IgnSettings()
    sources: dict[str, SourceSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for level in self.zones:
            if level in _TAKEN.split() or not re.fullmatch(r"(?!p_)[a-z][a-z0-9_]+", level):
                raise ValueError(
                    f"zones.{level}: this name cannot be used. Choose a lower-case word, such as 'commune'."
                )
        for key, product in self.products.items():
            if not isinstance(product, ImagerySettings):
                continue
            if self.territory is None:
                raise ValueError("'territory' is missing. Add it.")
            for name in product.sources:
                if name not in self.sources:
                    raise ValueError(f"{key}.sources: there is no source '{name}'. {suggest(name, self.sources)}")
            if len({self.is_aerial(name) for name in product.sources}) > 1:
                raise ValueError(f"{key}.sources mixes orthophotos and satellite images. Keep one kind.")
            if product.takes_series and self.is_aerial(product.sources[0]):
                raise ValueError(f"{key} asks for monthly series, which orthophotos lack. Set series = false.")
            if (by := product.sample.stratify_by) and by not in self.zones:
                raise ValueError(f"{key}.sample.stratify_by: there are no zones '{by}'. {suggest(by, self.zones)}")
        return self

    @property
    def credentials(self) -> set[str]:
        """The prefixes of the variables that hold the keys of its catalogues."""
        return {source.credentials for source in self.sources.values() if source.kind == "stac" and source.credentials}

    def is_aerial(self, source: str) -> bool:
        """Tell whether a source gives 8-bit pictures now and then, rather than monthly reflectance."""
        return self.sources[source].kind in ("orthophotos", "bd-ortho")


def earth_settings(workspace: Workspace) -> EarthSettings:
    """Return a workspace's settings, with the tables of Earth Observation."""
    assert isinstance(workspace.settings, EarthSettings)
    return workspace.settings


def imagery_settings(workspace: Workspace, product: str) -> ImagerySettings:
    """Return the settings of a product of imagery."""
    settings = workspace.product(product)
    assert isinstance(settings, ImagerySettings)
    return settings
