"""A layer of the settings, read from its file or from IGN."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from eo_stats.core.errors import DamageError, InputError, SourceError, first_cause
from eo_stats.core.local_files import checksum, is_disk_full, scratch
from eo_stats.core.records import Metadata, fingerprint
from eo_stats.core.text import column_key
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, legal_crs
from eo_stats.earth.geo.raster_files import CLASS_RASTER_SUFFIXES, files_behind, is_raster
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.geo.vectors import EDIGEO_SUFFIXES, find_column, in_crs, read_vector, require_polygons
from eo_stats.earth.settings import CURRENT_ONLY, Layer, TerritorySettings, earth_settings
from eo_stats.earth.sources.ign.editions import FeatureType, editions
from eo_stats.earth.sources.ign.insee_codes import territory_code
from eo_stats.earth.sources.ign.wfs import Preview, Wfs


class Layers:
    """Reads layers as they were in one year. What comes from IGN is kept in the store."""

    def __init__(self, workspace: Workspace, year: int) -> None:
        self._year = year
        self.store = workspace.store
        self.workspace = workspace
        self._url = earth_settings(workspace).ign.url
        self.access = workspace.store.access
        self.wfs = Wfs(earth_settings(workspace).ign, workspace.store)

    def files(self, layer: Layer) -> dict[str, str]:
        """Return a layer's files, each with a text that changes when it does. In a run, it must not change."""
        found = self._find(layer)
        pins = self.workspace.layers
        if found and pins is not None:
            version = fingerprint(self._named(found))
            pin = pins.setdefault(self._pattern(layer), {"version": version})
            # Another machine's copy has other times, but the same content.
            if pin["version"] != version and ("content" not in pin or pin["content"] != self._content(found)):
                raise InputError(f"{layer.file} has changed since this run was planned. Run the period again.")
        return found

    def pin(self, layer: Layer) -> dict[str, dict[str, str]]:
        """Return what a plan keeps of a layer, by which `files` tells that it has changed."""
        found = self.files(layer)
        if not found:
            return {}
        return {self._pattern(layer): {"version": fingerprint(self._named(found)), "content": self._content(found)}}

    def content(self, layer: Layer, near: shapely.Geometry) -> Any:
        """Return what changes with a layer's bytes, and is the same for any copy of it."""
        return self._content(self.files(layer)) if layer.file else self.identity(layer, near)

    def _named(self, files: dict[str, str]) -> list[list[str]]:
        # With their folders: two years' files out of one archive can have the same name, size and time.
        return [[self.workspace.relative(href), version] for href, version in files.items()]

    def _pattern(self, layer: Layer) -> str:
        return self.workspace.relative(str(layer.file)).replace("{year}", str(self._year))

    def _content(self, found: dict[str, str]) -> str:
        """Return a fingerprint of some files' bytes. They are read once for each version."""
        if any(href.startswith("s3://") for href in found):
            return fingerprint(self._named(found))

        def build(_: Path) -> dict[str, str]:
            checksums = []
            hrefs = [file for href in found for file in _sources_of(href) or [href]]
            for part in (part for parts in self.access.parts(hrefs).values() for part in parts):
                try:
                    with Path(part).open("rb") as file:
                        checksums.append(checksum(file))
                except OSError as error:
                    raise InputError(f"{part} cannot be read: {error.strerror}. Check its rights.") from None
            return {"content": fingerprint(checksums)}

        return self.store.step("checksums", {"files": self._named(found)}, build, revision=1).metadata["content"]

    def _find(self, layer: Layer) -> dict[str, str]:
        if layer.file is None:
            return {}
        if layer.file.startswith("http"):
            raise InputError(f"{layer.file}: layers are read from files or from S3. Download it first.")
        suffixes = (*CLASS_RASTER_SUFFIXES, ".shp", ".gpkg", *EDIGEO_SUFFIXES)
        found = self.access.find(layer.file.replace("{year}", str(self._year)), suffixes)
        # A VRT stays the same when the rasters behind it change.
        return {href: own + "".join(map(self.access.version, _sources_of(href))) for href, own in found.items()}

    def is_raster(self, layer: Layer) -> bool:
        """Tell a raster layer from a vector one."""
        return any(map(is_raster, self.files(layer)))

    def identity(self, layer: Layer, near: shapely.Geometry | None = None) -> Metadata:
        """Return what decides a layer's content, for a fingerprint. Give the `near` with which it will be read."""
        origin: Any = self._named(self.files(layer))
        if layer.ign and near is not None:
            origin = self._stored(self.wfs.edition(self._editions(layer, near)), {"bounds": near.bounds})
        elif layer.ign:
            edition = self._year if layer.ign in CURRENT_ONLY else self.wfs.edition(self._editions(layer)).name
            origin = [self._url, edition]
        elif isinstance(layer, TerritorySettings) and layer.file is None:
            origin = self._stored(*self._coded(layer))
        # A table is named by its path, which says nothing of its content.
        return {**layer.model_dump(mode="json", exclude={"file", "crosswalk"}, exclude_none=True), "origin": origin}

    def name(self, layer: Layer) -> str:
        """Return what to call a layer in a message."""
        return layer.file or f"IGN's {layer.ign}"

    def read(self, layer: Layer, near: shapely.Geometry | None = None, crs: str | None = None) -> gpd.GeoDataFrame:
        """Return a layer's features.

        Args:
            layer: Its settings.
            near: An outline in degrees; IGN is asked only for what lies within its bounds.
            crs: The CRS wanted; by default, the first file's.
        """
        if layer.ign is None:
            parts = _aligned({href: self._file(href, layer) for href in self.files(layer)}, layer)
            self.files(layer)  # it may have changed while it was read
        elif near is None:
            raise InputError(f"IGN's {layer.ign} cannot outline the territory. Give a 'code' or a 'file'.")
        else:
            kind = self.wfs.edition(self._editions(layer, near))
            parts = [self.download(kind, {"bounds": near.bounds}, layer.where)]
        crs = crs or parts[0].crs
        return pd.concat([in_crs(part, crs) for part in parts], ignore_index=True)

    def preview(self, layer: Layer, near: shapely.Geometry, count: int) -> Preview:
        """Return the first `count` features that `read` would fetch of an IGN layer, and the size of them all."""
        return self.wfs.preview(self.wfs.edition(self._editions(layer, near)), near.bounds, count)

    def download_key(self, layer: Layer, near: shapely.Geometry) -> str:
        """Return a text that is the same for two readings of IGN's layers if one download serves both."""
        return fingerprint(self._inputs(self.wfs.edition(self._editions(layer, near)), {"bounds": near.bounds}))

    def is_stored(self, layer: Layer, near: shapely.Geometry) -> bool:
        """Tell whether `read` would find an IGN layer in the store."""
        kind = self.wfs.edition(self._editions(layer, near))
        inputs = self._inputs(kind, {"bounds": near.bounds})
        return self.store.lookup("layers", inputs, revision=_revision(kind)) is not None

    def cadastre(self, layer: Layer, kind: str, near: shapely.Geometry, crs: str) -> gpd.GeoDataFrame:
        """Like `read`, for polygons that may come from EDIGEO sheets, whose layer of that `kind` is then taken."""
        if layer.layer is None and any(href.lower().endswith(EDIGEO_SUFFIXES) for href in self.files(layer)):
            layer = layer.model_copy(update={"layer": f"{kind}_id"})
        features = self.read(layer, near, crs)
        require_polygons(features, self.name(layer))
        # A building on the edge of two sheets is on both.
        return features[~features.geometry.normalize().to_wkb().duplicated()].reset_index(drop=True)

    def territory(self, territory: TerritorySettings) -> gpd.GeoDataFrame:
        """Return the polygons of a territory, in degrees."""
        if territory.file:
            return self.read(territory)
        kind, selection = self._coded(territory)
        features = self.download(kind, selection)
        if features.empty:
            raise InputError(
                f"{kind.name} has no code '{selection['code']}'. Give the INSEE code, not the postal code."
            )
        return features

    def _coded(self, territory: TerritorySettings) -> tuple[FeatureType, Metadata]:
        code = territory_code(str(territory.code))
        return editions("communes" if len(code) == 5 else "departements", territory.year)[0], {"code": code}

    def _stored(self, kind: FeatureType, selection: Metadata) -> str:
        """Return the key of some features of the WFS, asking for them once for each year of production."""

        def build(folder: Path) -> Metadata:
            with suppress(DamageError):
                # What format 1 kept: IGN may no longer serve that year's.
                features = read_features(self.store, f"layers/{fingerprint(inputs)}/features.parquet")
                if not _lacks_labels(features, kind):
                    features.to_parquet(folder / "features.parquet")
                    return {"features": len(features)}
            return {"features": self.wfs.save(kind, folder / "features.parquet", **selection)}

        inputs = self._inputs(kind, selection)
        return self.store.step("layers", inputs, build, revision=_revision(kind)).file("features.parquet")

    def _inputs(self, kind: FeatureType, selection: Metadata) -> Metadata:
        return {"service": self._url, "type": kind.name, **selection, "for": None if kind.dated else self._year}

    def download(self, kind: FeatureType, selection: Metadata, where: str | None = None) -> gpd.GeoDataFrame:
        """Return features of the WFS."""
        features = read_features(self.store, self._stored(kind, selection))
        if not where or features.empty:
            return features
        with scratch() as folder:
            # `where` is GDAL's SQL, which runs on a file.
            features.to_file(folder / "layer.gpkg")
            return read_vector(folder / "layer.gpkg", where=where).set_crs(LONLAT)

    def _editions(self, layer: Layer, near: shapely.Geometry | None = None) -> list[FeatureType]:
        return editions(str(layer.ign), self._year, near is None or legal_crs(near) == "EPSG:2154")

    def _file(self, href: str, layer: Layer) -> gpd.GeoDataFrame:
        options: dict[str, Any] = {"layer": layer.layer, "where": layer.where, "crs": layer.crs, "origin": "settings"}
        if not href.startswith("s3://"):
            return read_vector(href, **options)
        with scratch() as folder:
            for part in self.access.parts([href])[href]:
                try:
                    self.access.filesystem.get_file(part, str(folder / Path(part).name))
                except Exception as error:  # s3fs lets botocore's own errors through
                    if is_disk_full(error):
                        raise
                    raise SourceError(f"{part} could not be read: {first_cause(error)}. Run again later.") from None
            return read_vector(folder / Path(href).name, **options)


def _revision(kind: FeatureType) -> int:
    # An undated layer keeps its revision: to fetch it again would put today's in place of a past year's.
    return 2 if kind.dated else 1


def _lacks_labels(features: gpd.GeoDataFrame, kind: FeatureType) -> bool:
    """Tell whether a download left every code or every name empty, as format 1 did for a field that it did not know."""
    columns = [column for column, fields in (("code", kind.codes), ("name", kind.names)) if fields]
    return not features.empty and any((features[column] == "").all() for column in columns)


def _sources_of(href: str) -> list[str]:
    # A GeoPackage has none, and opening it can fold its log into it, which would change its version.
    return [] if href.lower().endswith(".gpkg") else files_behind(href)


def _aligned(files: dict[str, gpd.GeoDataFrame], layer: Layer) -> list[gpd.GeoDataFrame]:
    """Spell each column alike in all of a layer's files, so that joining them leaves no value behind."""
    if column := getattr(layer, "column", None):
        has = {href: find_column(part, column) is not None for href, part in files.items() if len(part)}
        if any(has.values()) and not all(has.values()):
            lacking = min(has, key=has.__getitem__)
            other = max(has, key=has.__getitem__)
            raise InputError(f"{lacking} has no column '{column}', unlike {other}. Add or rename it.")
    spelt: dict[str, str] = {}
    parts = []
    for part in files.values():
        names = {name: spelt.get(column_key(name), name) for name in part.columns}
        parts.append(part.rename(columns={name: usual for name, usual in names.items() if usual not in part}))
        spelt = {column_key(name): name for name in part.columns} | spelt
    return parts
