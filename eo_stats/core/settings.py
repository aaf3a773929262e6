"""The part of the schema of `eo-stats.toml` that every product has. `docs/configuration.md` explains each key."""

import datetime
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar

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


def without_password(url: str) -> str:
    """Refuse an address that holds a password."""
    if re.match(r"\w+://[^/]*@", url):
        raise ValueError("the address holds a password, which would be stored with the scenes. Put it in ~/.netrc.")
    return url


def _located(text: str, info: ValidationInfo) -> str:
    """Expand variables, and anchor a relative path in the workspace."""
    text = os.path.expandvars(text)
    if unset := re.search(r"\$\{(\w+)\}", text):
        raise ValueError(f"the variable {unset[1]} is not set. Set it, or write the path in full.")
    if "://" in text:
        without_password(text)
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


def as_list(value: Any) -> Any:
    """Take one value for a list of one."""
    return value if isinstance(value, list) else [value]


def comma_separated(value: Any) -> Any:
    """Take `"a, b"` for a list of two."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Location = Annotated[str, AfterValidator(_located)]
CodeList = Annotated[str, AfterValidator(_code_list)]
Period = Annotated[str, BeforeValidator(_month)]
TextList = Annotated[list[str], BeforeValidator(comma_separated)]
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


class StoreSettings(Section):
    """Where outputs are kept."""

    url: Location = Field(default="store", validate_default=True)
    endpoint: str | None = None

    @field_validator("url")
    @classmethod
    def _named(cls, url: str, info: ValidationInfo) -> str:
        return url.replace("{workspace}", (info.context or {}).get("home", Path.cwd()).name)


class ScheduleSettings(Section):
    """What the monthly run does about scenes that come late."""

    wait_days: float = Field(default=5, ge=0, le=60)
    revise_months: int = Field(default=2, ge=0, le=24)


class TrackingSettings(Section):
    """Where MLflow keeps runs and models."""

    uri: str | None = None
    experiment: str = "eo-stats"


class TrainingSettings(Section):
    """How to train a model: a first one when the registry has none, or another through `train_model`."""

    period: Period | None = None
    architecture: str | None = None
    encoder: str | None = None
    steps: int | None = Field(default=None, ge=1)
    seed: int = 0


class SampleSettings(Section):
    """The design of the probability sample."""

    size: int | None = Field(default=None, ge=4, le=1_000_000)
    seed: int = 0
    rotation: bool = False


class ProductSettings(Section):
    """What every product sets."""

    model: str
    label_twice: Share = 0.1
    training: TrainingSettings | None = None
    sample: SampleSettings = SampleSettings()

    @property
    def code_lists(self) -> list[str]:
        """The nomenclatures that it names, which are checked before any work."""
        return []

    @property
    def tables(self) -> list[str]:
        """The small files that it names, of which a run keeps a copy."""
        return self.code_lists

    @property
    def labelled_periods(self) -> list[Month]:
        """The months whose labels the settings themselves give."""
        return []


class Settings(Section):
    """The whole file. Each family of products extends it with its own tables, and each product adds one."""

    #: For each table whose entries have a `kind`, the kinds in words.
    KINDS: ClassVar[dict[str, str]] = {}

    format: int = FORMAT
    name: str
    simulated: bool = False
    credits: TextList = []
    store: StoreSettings = Field(default={}, validate_default=True)
    tracking: TrackingSettings = TrackingSettings()
    schedule: ScheduleSettings = ScheduleSettings()

    @property
    def credentials(self) -> set[str]:
        """The prefixes of the variables that hold the keys of its sources."""
        return set()

    @property
    def products(self) -> dict[str, ProductSettings]:
        """Those that are set up, by their key."""
        return {key: value for key, value in self if isinstance(value, ProductSettings)}
