"""The sampling frame of plots for counting trees: squares of a fixed grid, cut at the edges of zones."""

from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.grid import outline_of, polygonal
from eo_stats.earth.geo.point_index import counts_in
from eo_stats.earth.orchards.delineation.outlining import CROWNS
from eo_stats.earth.orchards.orchard_map import OrchardMap, orchard_settings
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import read_overview
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.estimation.allocation import UNCOUNTED, design_plots, draw_ranks
from eo_stats.estimation.table import TERRITORY, UNMAPPED
from eo_stats.pipeline.samples.versions import WAVES, Sample, Samples, named_units
from eo_stats.publication.records import SampleOrigin

DEFAULT_SIZE = 200
#: The take-all stratum of the plots in the detector's training region.
ANNOTATED = "annotated"
#: The label that gives the share of a plot that is orchard.
PERCENT = "orchard_percent"
# Detections per hectare from which a plot is dense.
_DENSE = 100
# Overlaps below this many square metres are rounding errors.
SLIVER = 0.5


@dataclass(frozen=True)
class PlotFrame:
    """The sampling frame: all the plots of a territory, each in a stratum.

    Attributes:
        plan: The run whose detections stratify the sample.
        trees_key: Their key in the store.
    """

    plan: Plan
    trees_key: str

    @cached_property
    def _atoms(self) -> gpd.GeoDataFrame:
        """The intersections of the zones that stratify with the zones of the finest level."""
        levels = self.plan.territory.levels
        finest = max(levels, key=lambda level: len(levels[level]))
        zones = levels[self.plan.settings.sample.stratify_by or TERRITORY][["code", "geometry"]]
        return zones.rename(columns={"code": "zone"}).overlay(levels[finest][["geometry"]], keep_geom_type=True)

    def shapes(self, plots: pd.DataFrame) -> np.ndarray:
        """Return the outlines of some rows of `plots`."""
        side = orchard_settings(self.plan).plot_size
        atoms = self._atoms.geometry.to_numpy()
        col, row, atom = (plots[name].to_numpy() for name in ("col", "row", "atom"))
        shapes = shapely.box(col * side, row * side, (col + 1) * side, (row + 1) * side)
        shapely.prepare(atoms)
        cut = ~shapely.contains(atoms[atom], shapes)
        shapes[cut] = [polygonal(shape) for shape in shapely.intersection(shapes[cut], atoms[atom[cut]])]
        return shapes

    @cached_property
    def plots(self) -> pd.DataFrame:
        """One row for each plot.

        `col` and `row` place its square on the grid, and `atom` numbers the intersection of zones that it is cut to.
        It has a `zone`, a `size` in square metres, a `kind` that stratifies it, the trees `detected` in orchards, and
        the `others`.
        """
        plan = self.plan
        side = orchard_settings(self.plan).plot_size
        metadata = plan.store.output(self.trees_key, MergedTiles).metadata
        images = plan.store.read(metadata["imagery"])["tiles"]
        found = OrchardMap(plan, self.trees_key)
        trees = np.column_stack([found.places, found.owner])[np.argsort(found.places[:, 0])]
        uncounted = found.orchards[found.orchards["canopy"] != CROWNS]
        training_region = ImageModel(plan.store, metadata["model"]).card.training_region(plan.grid.crs)
        shapely.prepare(training_region)
        parts = []
        for name, tile in plan.tiles.items():
            west, south, east, north = outline_of(plan.grid.box(tile)).bounds
            axes = np.meshgrid(np.arange(west // side, east // side + 1), np.arange(south // side, north // side + 1))
            cols, rows = (axis.ravel().astype(int) for axis in axes)
            squares = shapely.box(cols * side, rows * side, (cols + 1) * side, (rows + 1) * side)
            atoms = self._atoms.sindex.query(shapely.box(west, south, east, north).buffer(side))
            atom, square = shapely.STRtree(squares).query(self._atoms.geometry.to_numpy()[atoms], "intersects")
            plots = pd.DataFrame({"col": cols[square], "row": rows[square], "atom": atoms[atom]})
            shapes = self.shapes(plots)
            plots = plots[shapely.area(shapes) > SLIVER]
            shapes = shapes[shapely.area(shapes) > SLIVER]
            near = trees[slice(*np.searchsorted(trees[:, 0], [west - side, east + side]))]
            near = near[(near[:, 1] > south - side) & (near[:, 1] < north + side)]
            in_training = shapely.intersects(training_region, shapes)
            in_training[in_training] = shapely.area(shapely.intersection(shapes[in_training], training_region)) > SLIVER
            blind = self._without_imagery(images[name], name, shapely.get_coordinates(shapely.point_on_surface(shapes)))
            detected, others = (counts_in(shapes, near[kind, :2]) for kind in (near[:, 2] >= 0, near[:, 2] < 0))
            merged = np.isin(np.arange(len(shapes)), uncounted.sindex.query(shapes, "intersects")[0])
            plots = plots.assign(size=shapely.area(shapes), detected=detected, others=others)
            parts.append(plots.assign(learnt=in_training, blind=blind, merged=merged))
        # A plot on the edge of a tile was met from both sides.
        plots = pd.concat(parts).groupby(["col", "row", "atom"], as_index=False).max()
        density = plots["detected"] / plots["size"] * 1e4
        kinds = {
            ANNOTATED: plots["learnt"],
            UNCOUNTED: plots["merged"],
            "dense": density >= _DENSE,
            "sparse": density > 0,
            "other trees": plots["others"] > 0,
            UNMAPPED: plots["blind"] & (plots["size"] > side**2 / 4),
        }
        return plots.assign(
            kind=np.select(list(kinds.values()), list(kinds), "none"),
            zone=self._atoms["zone"].to_numpy()[plots["atom"]],
        )

    def _without_imagery(self, key: str, name: str, points: np.ndarray) -> np.ndarray:
        """Return which points lie in this tile, where it has no imagery."""
        box, coarse = read_overview(self.plan, name, key, 8, [1])
        cols, rows = ~box.affine @ (points[:, 0], points[:, 1])
        here = (cols >= 0) & (cols < box.width) & (rows >= 0) & (rows < box.height)
        blind = np.zeros(len(points), bool)
        blind[here] = coarse[0, rows[here].astype(int), cols[here].astype(int)] == 0
        return blind

    def design(self, size: int | None = None) -> tuple[pd.DataFrame, np.ndarray]:
        """Stratify the plots, and allocate a sample of `size` plots, or of the settings' size.

        The plots in the model's training region are a take-all stratum, on top of that size.

        Returns:
            The strata, with the plots `drawn` in each; and the stratum number of each row of `plots`.
        """
        settings = self.plan.settings.sample
        plots = self.plots
        budget = size or settings.size or DEFAULT_SIZE
        fewest = 2 * (WAVES if settings.rotation else 1)
        grouped = plots.groupby(["zone", "kind"])
        cells = grouped[["size", "detected", "others"]].sum().assign(n_units=grouped.size()).reset_index()
        strata, membership = design_plots(cells.assign(fixed=cells["kind"] == ANNOTATED), budget, fewest)
        return strata, membership.to_numpy()[grouped.ngroup()]

    def draw(self, origin: str, size: int | None = None) -> Sample:
        """Draw a stratified simple random sample of plots, and store it as a new version.

        Args:
            origin: What to record as the sample's origin.
            size: The number of plots; by default, the settings' size.
        """
        settings = self.plan.settings.sample
        strata, membership = self.design(size)
        ranks = draw_ranks(strata["n_units"].to_numpy(), strata["drawn"].to_numpy(), settings.seed)
        chosen = np.concatenate([np.flatnonzero(membership == h)[rank] for h, rank in enumerate(ranks)])
        shapes = self.shapes(self.plots.iloc[chosen])
        x, y = shapely.get_coordinates(shapely.point_on_surface(shapes)).T
        stratum = strata["stratum"].to_numpy()[membership[chosen]]
        units = pd.DataFrame({"stratum": stratum, "x": x, "y": y, "outline": shapely.to_wkb(shapes)})
        take_all = pd.Series((strata["drawn"] == strata["n_units"]).to_numpy()[membership[chosen]])
        record: SampleOrigin = {
            "origin": origin,
            "crs": self.plan.grid.crs,
            "territory": self.plan.territory.identity,
            "period": str(self.plan.period),
            "design": settings.model_dump(mode="json") | ({"size": size} if size else {}),
        }
        units = named_units(units, settings.seed, settings.rotation, take_all)
        return Samples(self.plan.store, self.plan.product).add(units, strata[["stratum", "n_units"]], record)
