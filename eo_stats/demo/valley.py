"""A simulated valley of orchards and hamlets, in the format of a BD ORTHO delivery."""

from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from shapely import affinity

from eo_stats.demo.world import CRS, SECOND_YEAR, World, parcels, smooth_noise
from eo_stats.earth.geo.grid import Grid

_PIXEL = 0.2
_FIELDS = {"orchard": (150, 140, 104), "meadow": (112, 132, 84), "crop": (186, 170, 122), "wood": (46, 62, 42)}
_FIELDS["hamlet"] = (128, 138, 98)
_ROOFS = ((182, 104, 80), (196, 134, 104), (104, 108, 118), (214, 212, 206))


class Valley:
    """A square near the middle of the world. Its western third is for training, and the rest is the territory."""

    def __init__(self, world: World, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        side = world.size.valley
        # Astride the boundary of two communes.
        meeting = world.communes.geometry[1].buffer(1).intersection(world.communes.geometry[4]).centroid
        west = round(meeting.x - side / 2, -1)
        north = round(meeting.y + side / 2, -1)
        self.outline = shapely.box(west, north - side, west + side, north)
        self.training_area = shapely.box(west, north - side, west + 0.3 * side, north)
        self.territory = shapely.box(west + 0.3 * side + 10, north - side, west + side, north)
        grid = Grid(CRS, _PIXEL, 1)
        self._box = grid.box(grid.cover(self.outline.bounds))
        self._image = np.full((*self._box.shape, 3), (176, 168, 150), np.uint8)
        planted = [np.zeros((0, 3))]
        self._orchards = list[dict]()
        self._houses = list[shapely.Polygon]()
        self._fields = parcels(self.outline, side**2 / 70, rng)
        for number, field in enumerate(self._fields):
            kind = ("orchard", "meadow", "orchard", "crop", "orchard", "wood", "hamlet")[number % 7]
            self._fill(field.buffer(-1.5), np.array(_FIELDS[kind]) * rng.normal(1, 0.06) + rng.normal(0, 4, 3))
            if kind == "orchard":
                # Young plantations, which the training area lacks, are what the detector will miss.
                planted.append(
                    self._plant(field, young=self.territory.contains(field) and rng.random() < 0.25, rng=rng)
                )
                # Two orchards in three are declared.
                self._orchards[-1]["code_cultu"] = ("OLI", "NOX", "")[number % 3]
            elif kind == "hamlet":
                self._build(field, rng)
            else:
                self._scatter(field, 30 if kind == "wood" else 2500, rng)
        grain = 5 * smooth_noise(self._box.shape, 2, rng) + 4 * smooth_noise(self._box.shape, 40, rng)
        self._image = cv2.add(cv2.blur(self._image, (2, 2)), cv2.merge([grain] * 3), dtype=cv2.CV_8U)
        x, y, radius = np.concatenate(planted).T
        self.trees = gpd.GeoDataFrame(geometry=shapely.box(x - radius, y - radius, x + radius, y + radius), crs=CRS)

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack(~self._box.affine @ (points[:, 0], points[:, 1])).round().astype(np.int32)

    def _fill(self, shape: shapely.Geometry, colour: np.ndarray) -> None:
        if not shape.is_empty:
            cv2.fillPoly(self._image, [self._pixels(shapely.get_coordinates(shape))], colour.tolist())

    def _crowns(
        self, points: np.ndarray, radii: np.ndarray, colour: tuple[int, int, int], rng: np.random.Generator
    ) -> None:
        centres = self._pixels(points).tolist()
        sizes = (radii / _PIXEL).round().astype(int).tolist()
        for (col, row), size in zip(centres, sizes, strict=True):
            cv2.circle(self._image, (col - size // 2, row - size // 2), size, (52, 54, 48), -1)
        for (col, row), size, light in zip(centres, sizes, rng.normal(1, 0.08, len(sizes)), strict=True):
            cv2.circle(self._image, (col, row), size, [light * value for value in colour], -1)
            cv2.circle(
                self._image,
                (col + size // 4, row + size // 4),
                size // 2,
                [1.18 * light * value for value in colour],
                -1,
            )

    def _plant(self, field: shapely.Polygon, young: bool, rng: np.random.Generator) -> np.ndarray:
        corners = np.array(field.oriented_envelope.exterior.coords)
        along, across = (
            (corners[index] - corners[0]) / np.linalg.norm(corners[index] - corners[0]) for index in (1, 3)
        )
        gap = rng.uniform(5, 7)
        steps = np.stack(np.meshgrid(np.arange(60) * gap, np.arange(60) * gap * 1.15), -1).reshape(-1, 2)
        points = corners[0] + steps @ np.array([along, across]) + rng.normal(0, 0.15, steps.shape)
        points = points[shapely.contains_xy(field.buffer(-5), points) & (rng.random(len(points)) > 0.04)]
        radii = rng.normal(0.95 if young else rng.uniform(1.4, 2.3), 0.25, len(points)).clip(0.4)
        self._crowns(points, radii, (84, 108, 62), rng)
        net = shapely.multipoints(points).convex_hull.buffer(0.536 * gap, join_style="mitre", mitre_limit=1.5)
        self._orchards.append({"field": field, "net": net})
        return np.column_stack([points, radii])

    def _build(self, field: shapely.Polygon, rng: np.random.Generator) -> None:
        west, south, east, north = field.bounds
        points = np.mgrid[west + 9 : east : 17, south + 9 : north : 17].reshape(2, -1).T
        for x, y in points[shapely.contains_xy(field.buffer(-6.5), points)] + rng.normal(0, 1, 2):
            across = rng.uniform(3.5, 5.5)
            down = rng.uniform(3, 4)
            house = affinity.rotate(shapely.box(x - across, y - down, x + across, y + down), rng.uniform(0, 180))
            self._fill(house.union(affinity.translate(house, -1.5, 1.5)).convex_hull, np.array([52, 54, 48]))
            self._fill(house, np.array(_ROOFS[rng.integers(len(_ROOFS))]) * rng.normal(1, 0.05))
            self._houses.append(house)

    def layers(self) -> dict[str, gpd.GeoDataFrame]:
        """Return the true and the declared orchards, the true buildings, and an outdated cadastre, by file name."""
        houses = gpd.GeoSeries(self._houses, crs=CRS)
        orchards = pd.DataFrame(self._orchards)
        declared = orchards[orchards["code_cultu"] != ""]
        # It lacks one house in six, and lies a few metres off the imagery.
        fields, recorded = (
            shapes.translate(2, -1.5) for shapes in (gpd.GeoSeries(self._fields, crs=CRS), houses[houses.index % 6 > 0])
        )
        return {
            "orchards": gpd.GeoDataFrame(geometry=orchards["net"].to_numpy(), crs=CRS),
            "declared": gpd.GeoDataFrame(declared[["code_cultu"]], geometry=declared["field"].to_numpy(), crs=CRS),
            "buildings": gpd.GeoDataFrame({"recorded": houses.index % 6 > 0}, geometry=houses),
            "cadastre-parcels": gpd.GeoDataFrame({"id": [f"S{n:04d}" for n in fields.index]}, geometry=fields).clip(
                self.territory, keep_geom_type=True
            ),
            "cadastre-buildings": gpd.GeoDataFrame(geometry=recorded),
        }

    def _scatter(self, field: shapely.Polygon, square_metres_each: float, rng: np.random.Generator) -> None:
        """Draw trees that are not orchard trees."""
        west, south, east, north = field.bounds
        points = rng.uniform((west, south), (east, north), (int(field.envelope.area / square_metres_each), 2))
        points = points[shapely.contains_xy(field.buffer(-4), points)]
        self._crowns(points, rng.uniform(2.5, 5, len(points)), (58, 88, 54), rng)

    def write(self, folder: Path) -> None:
        """Write the tile as JPEG 2000, and its flight date as IGN's mosaic graph gives it."""
        west, _, _, north = self.outline.bounds
        folder.mkdir(parents=True, exist_ok=True)
        name = f"00-{SECOND_YEAR}-{int(west // 1000):04d}-{int(north // 1000):04d}-LA93-0M20-E080-SIMULATED.jp2"
        size = {"width": self._box.width, "height": self._box.height, "count": 3, "dtype": "uint8"}
        with rasterio.open(
            folder / name, "w", "JP2OpenJPEG", crs=CRS, transform=self._box.affine, quality=8, **size
        ) as file:
            file.write(self._image.transpose(2, 0, 1))
        flight = {"pva": [SECOND_YEAR], "date_vol": [f"{SECOND_YEAR}-06-12Z"]}
        gpd.GeoDataFrame(flight, geometry=[self.outline], crs=CRS).to_file(folder / "flights.gpkg")
