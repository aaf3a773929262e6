"""Which territories are added up, and where: from a command's options, or from a deployment's `regions.toml`."""

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from eo_stats.core.deployment import WORKSPACES_VARIABLE, folders
from eo_stats.core.errors import ConfigError, suggest
from eo_stats.core.workspace import Workspace

if TYPE_CHECKING:
    from eo_stats.core.store import Store

REGIONS_FILE = "regions.toml"


@dataclass(frozen=True)
class Whole:
    """What the territories make together: its `code`, its `name`, and the `level` that they take in its table."""

    code: str
    name: str
    level: str


@dataclass(frozen=True)
class Region:
    """Some territories, and where their sum is published.

    Attributes:
        workspaces: The territories.
        store: One that no workspace uses.
        whole: What the sum is called.
        levels: The levels of the territories' own zones that its table also has.
    """

    workspaces: Sequence[Workspace]
    store: Store
    whole: Whole
    levels: Sequence[str] = ()


class RegionSettings(BaseModel):
    """One table of `regions.toml`. Without `territories`, it takes every workspace."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    out: str = Field(min_length=1)
    name: str | None = None
    code: str = Field(default="total", min_length=1)
    # It names a layer of the GeoPackage.
    level: str = Field(default="part", pattern=r"^[a-z][a-z0-9_]*$")
    levels: list[str] = []
    territories: list[str] | None = None

    @classmethod
    def checked(cls, origin: str = "", **values: Any) -> Self:
        """Return the settings, or say which is wrong."""
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            remedy = "Choose a lower-case word." if fault["loc"] == ("level",) else f"{fault['msg']}."
            given = "missing" if fault["type"] == "missing" else repr(fault["input"])
            raise ConfigError(f"{origin}{fault['loc'][0]} is {given}. {remedy}") from None

    def open(self, homes: Sequence[Path], base: Path) -> Region:
        """Return the region of some workspaces' folders. A relative `out` starts from `base`."""
        workspaces = [Workspace.open(home) for home in homes]
        store = store_of_sums(self.out, base, workspaces[0].settings.store.endpoint)
        whole = Whole(self.code, self.name or store.url.rpartition("/")[2], self.level)
        return Region(workspaces, store, whole, list(dict.fromkeys(self.levels)))


def store_of_sums(address: str, base: Path, endpoint: str | None = None) -> Store:
    """Return the store at an address on S3, or in a folder, which may be given from `base`."""
    from eo_stats.core.store import Store

    if "://" in address and not address.startswith("s3://"):
        raise ConfigError(f"{address} is neither a folder nor s3://BUCKET/PREFIX. Give one of those.")
    return Store(address if "://" in address else str((base / Path(address).expanduser()).resolve()), endpoint)


def deployed_regions() -> dict[str, tuple[RegionSettings, dict[str, Path]]]:
    """Return each region of the `regions.toml` beside a deployment's workspaces, with its territories' folders."""
    root = os.environ.get(WORKSPACES_VARIABLE)
    if not root or not (path := Path(root).expanduser() / REGIONS_FILE).is_file():
        return {}
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not valid TOML in UTF-8: {error}. Correct it.") from None
    known = folders()
    regions = {}
    for key, table in tables.items():
        if not isinstance(table, dict) or not re.fullmatch(r"[\w-]+", key) or key in known:
            raise ConfigError(f"{path}: '{key}' cannot be a region. Write a table that no workspace is named after.")
        settings = RegionSettings.checked(f"{path}: {key}.", **table)
        for name in settings.territories or ():
            if name not in known:
                raise ConfigError(f"{path}: {key} has '{name}', which is no workspace. {suggest(name, known)}")
        regions[key] = settings, {name: known[name] for name in settings.territories or known}
    return regions
