"""The workspace: a folder whose `eo-stats.toml` says what to produce and where to keep it."""

import os
import re
import shutil
import tempfile
import tomllib
import weakref
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError, create_model

from eo_stats.core.errors import ConfigError
from eo_stats.core.families import products
from eo_stats.core.local_files import checksum
from eo_stats.core.settings import FORMAT, ProductSettings, Settings

if TYPE_CHECKING:
    from eo_stats.core.store import Store

FILE_NAME = "eo-stats.toml"
_PREFIX = "EO_STATS_"
# The keys whose text is never a path.
_PLAIN_TEXT = ("name", "credits", "where", "crs", "code", "column", "layer", "experiment", "uri")


def schema() -> type[Settings]:
    """Return the class of the whole file, with the tables of every product."""
    return _schema(tuple(products().values()))


@cache
def _schema(known: tuple[Any, ...]) -> type[Settings]:
    families = dict.fromkeys(product.family_settings for product in known if product.family_settings is not Settings)
    tables: dict[str, Any] = {product.key: (product.settings_class | None, None) for product in known}
    return create_model("Settings", __base__=tuple(families) or Settings, **tables)


def home() -> Path:
    """Return the workspace's folder: `EO_STATS_HOME`, else the current one."""
    return Path(os.environ.get("EO_STATS_HOME") or Path.cwd()).expanduser().resolve()


@dataclass(frozen=True)
class Workspace:
    """A folder and its validated settings.

    Attributes:
        home: The folder.
        settings: With their paths and variables resolved.
        written: The same as the file and the environment give them.
        tables: In a run, the `key` and the `checksum` of the copy of each table that the settings name.
        layers: In a run, the version of each layer, which must not change.
    """

    home: Path
    settings: Settings
    written: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    tables: dict[str, dict[str, str]] = field(default_factory=dict, repr=False, compare=False)
    layers: dict[str, dict[str, str]] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def open(cls, folder: Path | str | None = None) -> Workspace:
        """Read a folder's settings, with the overrides in the environment."""
        folder = Path(folder).resolve() if folder else home()
        path = folder / FILE_NAME
        if not path.is_file():
            raise ConfigError(
                f"{folder} has no {FILE_NAME}. Go to a workspace, name one in EO_STATS_HOME, "
                "or create one with `eo-stats init`."
            )
        try:
            text = path.read_text(encoding="utf-8-sig")
            data = _with_slashes(tomllib.loads(text), "", path)
        except UnicodeDecodeError:
            raise ConfigError(f"{path} is not in UTF-8. Save it again with that encoding.") from None
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{path} is not valid TOML: {error}. {_toml_remedy(text, str(error))}") from None
        if isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise ConfigError(f"{path} has format {data['format']}, from a later eo-stats. Upgrade this one.")
        return cls._validated(folder, data, _override(data))

    @classmethod
    def locate(cls, folder: Path) -> Workspace:
        """Return a workspace that serves only to find the store, whatever faults its other settings have."""
        data = _readable_tables(folder / FILE_NAME)
        if data is None:
            return cls.open(folder)
        overrides = _override(data)
        bare = {"name": "", "store": data.get("store", {})}
        return cls(folder, cls._validated(folder, bare, overrides).settings, data)

    def with_settings(self, written: dict[str, Any]) -> Workspace:
        """Return the same folder and store with other settings. This machine may name MLflow in its own way."""
        data = deepcopy(written) | {"store": self.written.get("store", {})}
        return self._validated(self.home, data, _override(data, "TRACKING__"))

    @classmethod
    def _validated(cls, folder: Path, data: dict[str, Any], overrides: list[str]) -> Workspace:
        path = folder / FILE_NAME
        try:
            return cls(folder, schema().model_validate(data, context={"home": folder}), data)
        except ValidationError as error:
            origin = f"{path} (with {', '.join(overrides)})" if overrides else str(path)
            raise ConfigError(f"{origin}: " + " ".join(map(_explain, error.errors()[:5]))) from None

    def product(self, key: str) -> ProductSettings:
        """Return a product's settings."""
        product = self.settings.products.get(key)
        if product is None:
            raise ConfigError(f"{self.home / FILE_NAME} has no [{key}] table. Add one to produce it.")
        return product

    def relative(self, location: str) -> str:
        """Return a name for a file that stays the same if the workspace is moved."""
        return location.removeprefix(f"{self.home}/")

    def table(self, name: str) -> str:
        """Return where to read a table that the settings name: in a run, its copy if it has been edited since."""
        copy = self.tables.get(self.relative(name))
        if copy is None:
            return name
        with suppress(OSError), Path(name).open("rb") as file:
            if checksum(file) == copy["checksum"]:
                return name
        # A nomenclature takes the name of its file.
        path = Path(tempfile.mkdtemp(prefix="eo-stats-")) / Path(name).name
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        path.write_bytes(self.store.read_bytes(copy["key"]))
        return str(path)

    @cached_property
    def store(self) -> Store:
        """The workspace's store."""
        from eo_stats.core.store import Store  # brings fsspec, which reading the settings does not need

        if self.settings.store.url.startswith("http"):
            raise ConfigError("store.url must be a folder or s3://BUCKET. The server goes in store.endpoint.")
        return Store(self.settings.store.url, self.settings.store.endpoint)


def _readable_tables(path: Path) -> dict[str, Any] | None:
    """Return the tables of a file that can be read, or None if that of the store may be among the others."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    with suppress(tomllib.TOMLDecodeError, ConfigError):
        return _with_slashes(tomllib.loads(text), "", path)
    readable = ""
    data = {}
    for table in re.split(r"(?m)^(?=[ \t]*\[)", text):
        try:
            data = _with_slashes(tomllib.loads(readable + table), "", path)
            readable += table
        except tomllib.TOMLDecodeError, ConfigError:
            if re.search(r"(?m)^[ \t\[]*store\b", table):
                return None
    return data


def _toml_remedy(text: str, fault: str) -> str:
    found = re.search(r"at line (\d+)", fault)
    line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
    if re.search("twice|overwrite", fault):
        remedy = "Merge it with the earlier one of that name."
    elif re.search("[\u00a0\u202f\u00ab\u201c\u2018]", line):
        remedy = "Type its quotes and spaces again: a word processor or a web page has changed them."
    else:
        remedy = "Put text in quotes, give numbers a decimal point, and write paths with /."
    return f"The line is: {line[:120]}. {remedy}" if line else remedy


def _with_slashes(value: Any, key: str, path: Path) -> Any:
    """Return settings whose paths have /, where Windows wrote a backslash."""
    if isinstance(value, dict):
        return {name: _with_slashes(inner, f"{key}.{name}".lstrip("."), path) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_slashes(inner, key, path) for inner in value]
    if not isinstance(value, str) or key.rpartition(".")[2] in _PLAIN_TEXT:
        return value
    # Between double quotes, the \t of "data\trees.gpkg" is a tab.
    if re.search(r"[\b\t\n\f\r]", value):
        raise ConfigError(f"{path}: in {key}, a backslash in {value!r} was read as an escape. Write paths with /.")
    if re.match(r"[A-Za-z]:[\\/]|\\\\", value):
        raise ConfigError(
            f"{path}: {key} is '{value}', a place on Windows. Give its path on this machine; under WSL, C: is /mnt/c."
        )
    return value.replace("\\", "/")


def _override(data: dict[str, Any], only: str = "") -> list[str]:
    """Apply each `EO_STATS_TABLE__KEY` variable, or only those of one table, and return their names."""
    names = sorted(name for name in os.environ if name.startswith(_PREFIX + only) and "__" in name)
    for name in names:
        *tables, key = name.removeprefix(_PREFIX).lower().split("__")
        table = data
        for step in tables:
            spelt = next((known for known in table if known.lower().replace("-", "_") == step), step)
            if isinstance(table.get(spelt), str):
                table[spelt] = {"file": table[spelt]}
            table = table.setdefault(spelt, {})
            if not isinstance(table, dict):
                raise ConfigError(f"{name} does not name a setting: '{step}' is not a table. Correct its name.")
        table[key] = os.environ[name]
    return names


def _explain(error: Any) -> str:
    steps = [str(step) for step in error["loc"]]
    kinds = schema().KINDS.get(steps[0]) if steps else None
    # pydantic adds an entry's kind to its path.
    place = ".".join(steps[:2] + steps[3:] if kinds else steps)
    if error["type"] == "missing":
        return f"'{place}' is missing. Add it."
    if error["type"] == "value_error":
        return (f"in {place}, " if place else "") + str(error["ctx"]["error"])
    if error["type"].startswith("union_tag"):
        given = f", not '{error['ctx']['tag']}'" if "tag" in error["ctx"] else ""
        return f"in {place}, set 'kind' to {kinds}{given}."
    return f"{place} is {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}."
