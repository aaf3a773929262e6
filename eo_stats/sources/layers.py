"""A layer of the settings, read from its file or from IGN."""

import tempfile
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from eo_stats.core.access import version_of
from eo_stats.core.crs import LONLAT, legal_crs
from eo_stats.core.errors import DamageError, InputError
from eo_stats.core.frames import read_features
from eo_stats.core.names import column_key
from eo_stats.core.rasters import RASTER_SUFFIXES
from eo_stats.core.settings import CURRENT_ONLY, Layer, Territory
from eo_stats.core.store import Facts, fingerprint
from eo_stats.core.vectors import EDIGEO_SUFFIXES, find_column, in_crs, read_vector, require_polygons
from eo_stats.core.workspace import Workspace
from eo_stats.sources.codes import territory_code
from eo_stats.sources.wfs import FeatureType, Wfs, editions

_SHAPEFILE_PARTS = (".dbf", ".prj", ".cpg", ".DBF", ".PRJ")


class Layers:
    """Reads layers as they were in one year. What comes from IGN is kept in the store."""

    def __init__(self, workspace: Workspace, year: int) -> None:
        self._store, self._year = workspace.store, year
        self._url = workspace.settings.ign.url
        self.access = workspace.store.access
        self.wfs = Wfs(workspace.settings.ign, workspace.store)

    def files(self, layer: Layer) -> dict[str, str]:
        """Return a layer's files, each with a text that changes when it does."""
        if layer.file is None:
            return {}
        if layer.file.startswith("http"):
            raise InputError(f"{layer.file}: layers are read from files or from S3. Download it first.")
        suffixes = (*RASTER_SUFFIXES, ".shp", ".gpkg", *EDIGEO_SUFFIXES)
        found = self.access.find(layer.file.replace("{year}", str(self._year)), suffixes)
        for href in found:
            if href.lower().endswith(".shp") and Path(href).exists():
                companions = [Path(href).with_suffix(suffix) for suffix in _SHAPEFILE_PARTS]
                found[href] += "".join(version_of(path) for path in companions if path.exists())
            if href.lower().endswith(".thf") and Path(href).exists():
                found[href] += "".join(version_of(path) for path in sorted(Path(href).parent.glob("*.[Vv][Ee][Cc]")))
        return found

    def is_raster(self, layer: Layer) -> bool:
        """Tell a raster layer from a vector one."""
        return any(href.lower().endswith(RASTER_SUFFIXES) for href in self.files(layer))

    def identity(self, layer: Layer) -> Facts:
        """Return what decides a layer's content, for a fingerprint."""
        origin: Any = [[Path(href).name, version] for href, version in self.files(layer).items()]
        if layer.ign:
            origin = self._year if layer.ign in CURRENT_ONLY else self.wfs.edition(self._editions(layer)).name
        return {**layer.model_dump(mode="json", exclude={"file"}, exclude_none=True), "origin": origin}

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
        elif near is None:
            raise InputError(f"IGN's {layer.ign} cannot outline the territory. Give a 'code' or a 'file'.")
        else:
            kind = self.wfs.edition(self._editions(layer, near))
            parts = [self.download(kind, {"bounds": near.bounds}, layer.where)]
        crs = crs or parts[0].crs
        return pd.concat([in_crs(part, crs) for part in parts], ignore_index=True)

    def cadastre(self, layer: Layer, kind: str, near: shapely.Geometry, crs: str) -> gpd.GeoDataFrame:
        """Like `read`, for polygons that may come from EDIGEO sheets, whose layer of that `kind` is then taken."""
        if layer.layer is None and any(href.lower().endswith(EDIGEO_SUFFIXES) for href in self.files(layer)):
            layer = layer.model_copy(update={"layer": f"{kind}_id"})
        features = self.read(layer, near, crs)
        require_polygons(features, self.name(layer))
        # A building on the edge of two sheets is on both.
        return features[~features.geometry.normalize().to_wkb().duplicated()].reset_index(drop=True)

    def territory(self, territory: Territory) -> gpd.GeoDataFrame:
        """Return the polygons of a territory, in degrees."""
        if territory.file:
            return self.read(territory)
        code = territory_code(str(territory.code))
        kind = editions("communes" if len(code) == 5 else "departements", territory.year)[0]
        features = self.download(kind, {"code": code})
        if features.empty:
            raise InputError(f"{kind.name} has no code '{code}'. Give the INSEE code, not the postal code.")
        return features

    def download(self, kind: FeatureType, selection: Facts, where: str | None = None) -> gpd.GeoDataFrame:
        """Return features of the WFS, asking for them once for each year of production."""

        def build(folder: Path) -> Facts:
            try:
                # What format 1 kept: IGN may no longer serve that year's.
                features = read_features(self._store, f"layers/{fingerprint(inputs)}/features.parquet")
            except DamageError:
                features = self.wfs.features(kind, **selection)
            features.to_parquet(folder / "features.parquet")
            return {"features": len(features)}

        dated = any(character.isdigit() for character in kind.name.partition(".")[2])
        inputs = {"service": self._url, "type": kind.name, **selection, "for": None if dated else self._year}
        features = read_features(
            self._store, self._store.step("layers", inputs, build, revision=1).file("features.parquet")
        )
        if not where or features.empty:
            return features
        with tempfile.TemporaryDirectory() as folder:
            # `where` is GDAL's SQL, which runs on a file.
            features.to_file(Path(folder) / "layer.gpkg")
            return read_vector(Path(folder) / "layer.gpkg", where=where).set_crs(LONLAT)

    def _editions(self, layer: Layer, near: shapely.Geometry | None = None) -> list[FeatureType]:
        return editions(str(layer.ign), self._year, near is None or legal_crs(near) == "EPSG:2154")

    def _file(self, href: str, layer: Layer) -> gpd.GeoDataFrame:
        options: dict[str, Any] = {"layer": layer.layer, "where": layer.where, "crs": layer.crs, "origin": "settings"}
        if not href.startswith("s3://"):
            return read_vector(href, **options)
        with tempfile.TemporaryDirectory() as folder:
            filesystem = self.access.bucket.filesystem()
            # An EDIGEO sheet's other files have names of their own.
            stem = href.rpartition("/")[0] + "/*" if href.lower().endswith(".thf") else href.rpartition(".")[0]
            for key in filesystem.glob(stem + ".*"):
                filesystem.get_file(key, str(Path(folder) / Path(key).name))
            return read_vector(Path(folder) / Path(href).name, **options)


def _aligned(files: dict[str, gpd.GeoDataFrame], layer: Layer) -> list[gpd.GeoDataFrame]:
    """Spell each column alike in all of a layer's files, so that joining them leaves no value behind."""
    if column := getattr(layer, "column", None):
        has = {href: find_column(part, column) is not None for href, part in files.items() if len(part)}
        if any(has.values()) and not all(has.values()):
            lacking, other = min(has, key=has.__getitem__), max(has, key=has.__getitem__)
            raise InputError(f"{lacking} has no column '{column}', unlike {other}. Add or rename it.")
    spelt: dict[str, str] = {}
    parts = []
    for part in files.values():
        names = {name: spelt.get(column_key(name), name) for name in part.columns}
        parts.append(part.rename(columns={name: usual for name, usual in names.items() if usual not in part}))
        spelt = {column_key(name): name for name in part.columns} | spelt
    return parts
