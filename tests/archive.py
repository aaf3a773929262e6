"""A simulated archive over HTTP: the simulated territory's scenes, under any date, as Sentinel-2 or as Landsat."""

import json

import numpy as np
import rasterio

from tests.helpers import write_raster

BANDS = {"blue": "B02", "green": "B03", "red": "B04", "nir": "B08", "swir16": "B11"}


class Archive:
    def __init__(self, server, inputs, url=None):
        self._folder, self.url, self.items = inputs / "sentinel-2", url or server.url, {}
        server.serve_folder("/files/", self._folder)
        server.routes["/catalogue/"] = lambda request: {"features": self.items.get(request.path.split("/", 2)[2], [])}

    def catalogue(self, territory, sensor):
        return f"{self.url}/catalogue/{territory}/{sensor}"

    def add(self, territory, month, like, days=(6, 16, 26), sensor="sentinel-2", cloudy=False):
        """Offer the scenes of the month `like` as those of another."""
        for day in days:
            (folder,) = self._folder.glob(f"S2A*_{like.replace('-', '')}{day:02d}T*")
            item, stamp = json.loads((folder / f"{folder.name}.json").read_text()), f"{month}{day:02d}".replace("-", "")
            item["properties"]["datetime"], item["id"] = f"{month}-{day:02d}T10:40:21Z", f"S2A_T31TFK_{stamp}_SIMULATED"
            files = {band: asset["href"] for band, asset in item["assets"].items()}
            if cloudy:
                files["scl"] = _derived(folder, "SCL.tif", "cloudy.tif", lambda values: np.full_like(values, 9), 1)
            if sensor == "landsat":
                item["id"], item["properties"]["platform"] = f"LC08_L2SP_197029_{stamp}_SIMULATED_T1", "landsat-8"
                files = {
                    band: _derived(folder, f"{name}.tif", f"SR_{name}.tif", _landsat, 3) for band, name in BANDS.items()
                }
                files["qa_pixel"] = _derived(folder, "SCL.tif", "QA.tif", _quality, 2)
            item["assets"] = {band: {"href": f"{self.url}/files/{folder.name}/{name}"} for band, name in files.items()}
            self.items.setdefault(f"{territory}/{sensor}", []).append(item)


def _landsat(values):
    return np.where(values > 0, ((values - 1000.0) / 10_000 + 0.2) / 2.75e-5, 0).astype(np.uint16)


def _quality(classes):
    return np.select([classes == 0, classes == 9, classes == 3], [1, 8, 16], 21824).astype(np.uint16)


def _derived(folder, source, name, convert, step):
    with rasterio.open(folder / source) as dataset:
        values, place = convert(dataset.read(1)[::step, ::step]), dataset.transform
    write_raster(folder / name, values, place.c, place.f, place.a * step, tiled=True)
    return name


def settings(archive, territory, inputs, references, more=""):
    """Return a land-use workspace that reads the archive. `references` gives each labelled month its truth's year."""
    labelled = "".join(
        f'[[land_use.reference]]\nperiod = "{month}"\nfile = "{inputs}/truth-{year}.tif"\n'
        for month, year in references.items()
    )
    return f"""
name = "Simulated {territory}"
simulated = true
territory = "{inputs}/communes.gpkg"
zones.commune = "{inputs}/communes-{{year}}.gpkg"
sources.sentinel_2 = {{ kind = "stac", url = "{archive.catalogue(territory, "sentinel-2")}" }}
sources.landsat = {{ kind = "stac", url = "{archive.catalogue(territory, "landsat")}" }}
{more}
[land_use]
sources = ["sentinel_2", "landsat"]
bands = {json.dumps(list(BANDS))}
tile_size = 192
tiles_per_task = 2
fill_months = 1
min_month_coverage = 0.2
sample.size = 400
[land_use.training]
period = "2024-06"
area = "{inputs}/land-training.gpkg"
labels = "{inputs}/truth-2024.tif"
architecture = "random-forest"
{labelled}"""


def write_communes(inputs, years):
    """Write each year's communes. Two of them merge in 2024."""
    import geopandas as gpd

    communes = gpd.read_file(inputs / "communes.gpkg")
    merged = communes.assign(code=communes["code"].replace("S02", "S01")).dissolve("code").reset_index()
    for year in years:
        (merged if year >= 2024 else communes).to_file(inputs / f"communes-{year}.gpkg")
