"""The simulated landscape: fields, woods, a river, villages, communes, and what changes in a year."""

from dataclasses import dataclass

import cv2
import geopandas as gpd
import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from eo_stats.earth.geo.grid import Grid

CRS = "EPSG:2154"
WEST = 850_000
SOUTH = 6_420_000
FIRST_YEAR = 2023
SECOND_YEAR = 2024
_NAMES = ("Valfictive", "Montsimul", "Les Chimères", "Pont-Modèle", "Roche-Factice", "Saint-Essai")


@dataclass(frozen=True)
class WorldSize:
    """The dimensions of a simulated landscape, in metres.

    Attributes:
        width: From west to east.
        height: From south to north.
        strip: The width of the western strip that serves for training.
        valley: The side of the square that the orthophoto covers.
    """

    width: int
    height: int
    strip: int
    valley: int


DEMO = WorldSize(8000, 5120, 1920, 800)
TINY = WorldSize(2560, 1600, 640, 320)


def smooth_noise(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of shape (rows, columns) and of about unit variance, with features about `grain` pixels wide."""
    coarse = rng.standard_normal((int(shape[0] / grain) + 3, int(shape[1] / grain) + 3), np.float32)
    noise = cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)
    return noise / coarse.std()


def parcels(outline: shapely.Polygon, largest: float, rng: np.random.Generator) -> list[shapely.Polygon]:
    """Split a convex polygon into parcels, by cutting it until no piece is much above `largest` square metres."""
    waiting = [outline]
    done = []
    while waiting:
        piece = waiting.pop()
        if piece.area < largest * rng.uniform(0.5, 1.6):
            done.append(piece)
            continue
        corners = np.array(piece.oriented_envelope.exterior.coords)
        along = max(corners[1] - corners[0], corners[2] - corners[1], key=np.linalg.norm)
        angle = np.arctan2(along[1], along[0]) + rng.normal(0, 0.25 if piece.area > 12 * largest else 0.04)
        middle = np.array(piece.centroid.coords[0]) + along * rng.uniform(-0.13, 0.13)
        forward = 1e5 * np.array([np.cos(angle), np.sin(angle)])
        sideways = 1e5 * np.array([-np.sin(angle), np.cos(angle)])
        half = shapely.Polygon(
            [middle + sideways, middle + sideways + forward, middle - sideways + forward, middle - sideways]
        )
        waiting += [piece.intersection(half), piece.difference(half)]
    return done


class World:
    """A simulated landscape, with its true Teruti class at every 10 m in two years.

    Attributes:
        outline: The whole landscape, in `CRS`.
        training_area: The strip that serves for training, outside the communes.
        box: The pixel grid of the arrays.
        communes: The territory's zones.
        fields: The number of each pixel's field, as (rows, columns).
        truth: For each year, the class of each pixel, as (rows, columns).
    """

    def __init__(self, size: WorldSize, seed: int = 0) -> None:
        self.size = size
        rng = np.random.default_rng(seed)
        self.outline = shapely.box(WEST, SOUTH, WEST + size.width, SOUTH + size.height)
        self.training_area = shapely.box(WEST + 100, SOUTH + 100, WEST + size.strip, SOUTH + size.height - 100)
        grid = Grid(CRS, 10, 1)
        self.box: GeoBox = grid.box(grid.cover(self.outline.bounds))
        self.communes = self._communes(rng)
        shapes = parcels(self.outline, 30_000, rng)
        self.fields = self._rasterize([(shape, number) for number, shape in enumerate(shapes)], 0).astype(np.int32)
        self.field_count = len(shapes)
        self.truth = self._cover(np.array(shapes), rng)

    def _rasterize(self, shapes: list, fill: int) -> np.ndarray:
        return rasterize(shapes, self.box.shape, fill, transform=self.box.affine, dtype="int32")

    def _communes(self, rng: np.random.Generator) -> gpd.GeoDataFrame:
        size = self.size
        centre = np.array([WEST + (size.width + size.strip) / 2, SOUTH + size.height / 2])
        reach = np.array([size.width - size.strip, size.height]) / 2 - 120
        angles = np.linspace(0, 2 * np.pi, 36, endpoint=False)
        rim = np.column_stack([np.cos(angles), np.sin(angles)])
        rim *= (rng.uniform(0.88, 1, 36) / (rim**4).sum(1) ** 0.25)[:, None]
        outline = shapely.Polygon(centre + rim * reach)
        seats = (
            centre
            + (np.array([(x, y) for y in (0.45, -0.45) for x in (-0.6, 0, 0.6)]) + rng.normal(0, 0.09, (6, 2))) * reach
        )
        self.villages = np.vstack(
            [seats, [(WEST + size.strip / 2, SOUTH + size.height * share) for share in (0.25, 0.7)]]
        )
        cells = shapely.get_parts(
            shapely.voronoi_polygons(shapely.multipoints(seats), extend_to=self.outline, ordered=True)
        )
        columns = {"code": [f"S{number:02d}" for number in range(1, 7)], "name": _NAMES}
        return gpd.GeoDataFrame(columns, geometry=shapely.intersection(cells, outline), crs=CRS)

    def _cover(self, shapes: np.ndarray, rng: np.random.Generator) -> dict[int, np.ndarray]:
        size = self.size
        centres = shapely.get_coordinates(shapely.centroid(shapes))
        cols, rows = (axis.astype(int) for axis in ~self.box.affine @ tuple(centres.T))
        hills = smooth_noise(self.box.shape, size.height / 45, rng)[rows, cols] + rng.normal(0, 0.2, len(shapes))
        town = np.linalg.norm(centres[:, None] - self.villages, axis=2).min(1) / np.sqrt(size.height / 5120)
        farmed = rng.choice([21, 22, 25, 50, 23], len(shapes), p=[0.46, 0.2, 0.12, 0.2, 0.02])
        edge = rng.choice([50, 40, 32, 60], len(shapes), p=[0.4, 0.3, 0.22, 0.08])
        first = np.select([town < 230, hills > 0.6, hills > 0.25], [13, 31, edge], farmed)
        # In the second year, estates are built around the villages and some woods are cleared.
        built = (town < 400) & (first != 13) & (first != 31) & (rng.random(len(shapes)) < 0.15)
        cleared = (first == 31) & (rng.random(len(shapes)) < 0.025)
        x = np.linspace(WEST, WEST + size.width, 80)
        river = shapely.LineString(
            np.column_stack([x, SOUTH + size.height * (0.5 + 0.1 * np.sin(x / 610) + 0.04 * np.sin(x / 190))])
        )
        ponds = shapely.buffer(shapely.points(centres[rng.choice(len(shapes), len(shapes) // 150 + 2)]), 70)
        water = self._rasterize([(river.buffer(22), 1), *((pond, 1) for pond in ponds)], 0) > 0
        roads = (
            self._rasterize(
                [(shapely.delaunay_triangles(shapely.multipoints(self.villages), only_edges=True).buffer(6), 1)], 0
            )
            > 0
        )
        plots = smooth_noise(self.box.shape, 2.5, rng)
        truth = {}
        for year, by_field in ((FIRST_YEAR, first), (SECOND_YEAR, np.select([built, cleared], [13, 40], first))):
            cover = by_field[self.fields]
            rules = [roads, water, (cover == 13) & (plots > 0.55), (cover == 13) & (plots < -0.7)]
            truth[year] = np.select(rules, [12, 70, 11, 12], cover).astype(np.uint8)
        return truth
