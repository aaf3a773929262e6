"""The schema of `eo-stats.toml`. `docs/configuration.md` explains each key."""

import datetime
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.periods import Month

FORMAT = 1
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


def _without_password(url: str) -> str:
    if re.match(r"\w+://[^/]*@", url):
        raise ValueError("the address holds a password, which would be stored with the scenes. Put it in ~/.netrc.")
    return url


def _located(text: str, info: ValidationInfo) -> str:
    """Expand variables, and anchor a relative path in the workspace."""
    text = os.path.expandvars(text)
    if unset := re.search(r"\$\{(\w+)\}", text):
        raise ValueError(f"the variable {unset[1]} is not set. Set it, or write the path in full.")
    if "://" in text:
        _without_password(text)
        if not text.startswith(("s3://", "http://", "https://", "file://")):
            raise ValueError(f"'{text}' is not a path, nor an s3:// or http(s):// address.")
        return text.removeprefix("file://")
    return str((info.context or {}).get("home", Path.cwd()) / Path(text).expanduser())


def _code_list(text: str, info: ValidationInfo) -> str:
    return _located(text, info) if Path(text).suffix else text


def _month(value: Any) -> str:
    try:
        return str(Month.of(value) if isinstance(value, datetime.date) else Month.parse(str(value)))
    except InputError as error:
        raise ValueError(str(error)) from None


def _several(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Location = Annotated[str, AfterValidator(_located)]
CodeList = Annotated[str, AfterValidator(_code_list)]
Period = Annotated[str, BeforeValidator(_month)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A table of the file. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, str) and "file" in cls.model_fields:
            return {"file": data}
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no setting '{key}'. {suggest(key, cls.model_fields)}")
        return data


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


class Territory(Layer):
    """The ground that the figures cover."""

    code: str | None = None
    year: int = 2025

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.file is None and self.code is None:
            raise ValueError("give a 'file' of polygons, or the 'code' of a département or a commune.")
        return self


class Zones(Layer):
    """One level of reporting zones."""

    code: str = "code"
    name: str | None = None


class Holdings(Layer):
    """Parcels, with the holding that farms each."""

    column: str = "holding"


class Declared(Layer):
    """Declared orchards, with the column of their species if it is not the RPG's."""

    column: str | None = None


class Labels(Layer):
    """A layer that gives the class of the ground."""

    column: str = "class"


class TrainingLabels(Labels):
    """Labels to learn from. Unlike a reference, they may come from another legend."""

    crosswalk: CodeList | None = None
    margin: float = Field(default=0, ge=0, le=1000)


class Reference(Labels):
    """What was really on the ground in one month, to be read at the sample."""

    period: Period


class OrchardReference(Reference):
    """The true trees of one month and, for the area, the true outlines of the orchards."""

    outlines: Layer | None = None


class Store(Section):
    """Where outputs are kept."""

    url: Location = Field(default="store", validate_default=True)
    endpoint: str | None = None

    @field_validator("url")
    @classmethod
    def _named(cls, url: str, info: ValidationInfo) -> str:
        return url.replace("{workspace}", (info.context or {}).get("home", Path.cwd()).name)


class Schedule(Section):
    """What the monthly run does about scenes that come late."""

    wait_days: float = Field(default=5, ge=0, le=60)
    revise_months: int = Field(default=2, ge=0, le=24)


class Tracking(Section):
    """Where MLflow keeps runs and models."""

    uri: str | None = None
    experiment: str = "eo-stats"


class Ign(Section):
    """The Géoplateforme. The rates are half of its limits, which count all users of one address."""

    url: Annotated[str, AfterValidator(_without_password)] = "https://data.geopf.fr"
    wms_per_second: float = Field(default=20, gt=0, le=40)
    wfs_per_second: float = Field(default=15, gt=0, le=30)


class StacSource(Section):
    """Sentinel-2 L2A or Landsat Collection 2 scenes from a STAC API, a static catalogue or a folder."""

    kind: Literal["stac"]
    url: Location
    collections: Names = []
    exclude: Names = []
    token_url: str | None = None
    s3_endpoint: str | None = None
    credentials: str | None = None
    requester_pays: bool = False


class FolderSource(Section):
    """The user's own files: dated satellite images (`folder`), or aerial ones (`orthophotos`)."""

    kind: Literal["folder", "orthophotos"]
    path: Location
    bands: Names = []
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


Source = Annotated[StacSource | FolderSource | BdOrthoSource, Field(discriminator="kind")]


class Training(Section):
    """How to train a model: a first one when the registry has none, or another through `train_model`."""

    labels: Annotated[list[TrainingLabels], BeforeValidator(_several)] = Field(min_length=1)
    period: Period | None = None
    area: Layer | None = None
    architecture: str | None = None
    encoder: str | None = None
    steps: int | None = Field(default=None, ge=1)
    seed: int = 0


class Sample(Section):
    """The design of the probability sample."""

    size: int | None = Field(default=None, ge=4, le=1_000_000)
    seed: int = 0
    stratify_by: str | None = None
    rotation: bool = False


class PointSample(Sample):
    """The design of the sample of points."""

    grid: int | None = Field(default=None, ge=1)
    change_since: Period | None = None


class Product(Section):
    """What every product sets."""

    sources: Names = Field(min_length=1)
    bands: Names = Field(min_length=1)
    resolution: float = Field(gt=0)
    model: str
    territory: Territory | None = None
    tile_size: int = Field(default=2048, ge=64, le=8192, multiple_of=32)
    tiles_per_task: int = Field(default=16, ge=1)
    cloud_margin: float = Field(default=40, ge=0, le=1000)
    fill_months: int = Field(default=2, ge=0, le=11)
    flight_years: int = Field(default=5, ge=1, le=30)
    min_coverage: Share = 0.8
    min_month_coverage: Share = 0.2
    label_twice: Share = 0.1
    training: Training | None = None
    sample: Sample = Sample()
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
    def takes_series(self) -> bool:
        """Whether the model sees the last twelve months, rather than one image."""
        return False


class LandUse(Product):
    """Areas by class."""

    bands: Names = Field(default=["blue", "green", "red", "nir08", "swir16", "swir22"], min_length=1)
    resolution: float = Field(default=10, gt=0)
    model: str = "land-cover"
    nomenclature: CodeList = "teruti13"
    uses: CodeList | None = None
    population: Location | None = None
    sample: PointSample = PointSample()
    series: bool | None = None
    smoothing: int = Field(default=0, ge=0, le=32)
    parcels: Layer | None = None
    maps: dict[str, TrainingLabels] = {}

    @property
    def takes_series(self) -> bool:
        """By default, only if the model to train is the temporal one."""
        temporal = self.training is not None and (self.training.architecture or "").lower() == "temporal"
        return temporal if self.series is None else self.series


class Orchards(Product):
    """Areas of orchards, and their numbers of trees."""

    bands: Names = Field(default=["red", "green", "blue"], min_length=1)
    resolution: float = Field(default=0.2, gt=0)
    model: str = "trees"
    tile_size: int = Field(default=4096, ge=64, le=8192, multiple_of=32)
    plot_size: int = Field(default=40, ge=10, le=1000)
    holdings: Holdings | None = None
    parcels: Declared | None = None
    density_classes: Annotated[list[Annotated[int, Field(gt=0)]], BeforeValidator(_listed)] = Field(
        default=[140, 400, 1600], min_length=1, max_length=20
    )
    reference: Sequence[OrchardReference] = []

    @field_validator("training")
    @classmethod
    def _annotated_area(cls, training: Training | None) -> Training | None:
        if training and (training.area is None or len(training.labels) > 1):
            raise ValueError("give one layer of trees in 'labels', and in 'area' the ground where every tree is in it.")
        return training


class Cadastre(Product):
    """Detected buildings set against the recorded ones."""

    bands: Names = Field(default=["red", "green", "blue"], min_length=1)
    resolution: float = Field(default=0.5, gt=0, le=3)
    model: str = "buildings"
    parcels: Layer
    buildings: Layer
    building_classes: Annotated[list[int], BeforeValidator(_listed)] = []
    max_shift: float = Field(default=5, ge=0, le=30)
    min_area: float = Field(default=20, gt=0)

    @model_validator(mode="after")
    def _no_sample(self) -> Self:
        if {"sample", "reference"} & self.model_fields_set:
            raise ValueError("the cadastre check has no sample. Remove 'sample' and 'reference'.")
        return self


class Settings(Section):
    """The whole file."""

    format: int = FORMAT
    name: str
    simulated: bool = False
    credits: Names = []
    crs: str | None = None
    territory: Territory
    zones: dict[str, Zones] = {}
    store: Store = Field(default={}, validate_default=True)
    tracking: Tracking = Tracking()
    schedule: Schedule = Schedule()
    ign: Ign = Ign()
    sources: dict[str, Source] = {}
    land_use: LandUse | None = None
    orchards: Orchards | None = None
    cadastre: Cadastre | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for level in self.zones:
            if level in _TAKEN.split() or not re.fullmatch(r"(?!p_)[a-z][a-z0-9_]+", level):
                raise ValueError(
                    f"zones.{level}: this name cannot be used. Choose a lower-case word, such as 'commune'."
                )
        for key, product in self.products.items():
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
    def products(self) -> dict[str, Product]:
        """Those that are set up."""
        return {key: getattr(self, key) for key in PRODUCTS if getattr(self, key)}

    def is_aerial(self, source: str) -> bool:
        """Tell whether a source gives 8-bit pictures now and then, rather than monthly reflectance."""
        return self.sources[source].kind in ("orthophotos", "bd-ortho")


PRODUCTS = ("land_use", "orchards", "cadastre")
