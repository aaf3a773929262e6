"""The period's plots, with what was observed on them and what the imagery shows there."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from eo_stats.core.errors import DesignError, InputError, listings
from eo_stats.core.languages import both
from eo_stats.core.records import fingerprint
from eo_stats.earth.geo.point_index import PointIndex, apart, counts_in
from eo_stats.earth.geo.vectors import require_polygons, shared_areas
from eo_stats.earth.models.trees.annotations import of_features
from eo_stats.earth.orchards.frame import PERCENT, SLIVER, PlotFrame
from eo_stats.earth.orchards.orchard_map import OrchardMap
from eo_stats.earth.orchards.plot_totals import AUXILIARIES
from eo_stats.earth.orchards.settings import OrchardReference
from eo_stats.earth.settings import Layer
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.earth.tiles.sample_selection import choose_sample
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.results import OBSERVED, no_observations
from eo_stats.pipeline.samples.versions import Sample


def observe(plan: Plan, trees_key: str, *, strict: bool = True) -> str:
    """Join the period's plots to their labels and to the orchards. See `Product.observe`."""
    sample = choose_sample(plan, lambda: PlotFrame(plan, trees_key).draw("run"))
    if sample is None:
        return no_observations(plan)
    due = sample.due(plan.period)
    labels = _labels(plan, sample)
    found = OrchardMap(plan, trees_key)

    def build(folder: Path) -> Observations:
        shapes = shapely.from_wkb(due["outline"].to_numpy())
        leaked = _is_in_training_set(plan, trees_key, sample, shapes, strict)
        auxiliaries = found.auxiliaries(shapes, PointIndex(found.places).owners(shapes))
        plots = auxiliaries.groupby("shape")[AUXILIARIES].sum().reindex(range(len(due)), fill_value=0)
        plots = plots.set_axis(due.index)
        plots = plots.assign(counted=labels["counted"], planted=labels[PERCENT] * shapely.area(shapes) / 1e4)
        plots.assign(**due[["stratum", "x", "y"]]).to_parquet(folder / OBSERVED)
        return {"sample": sample.record, "learnt": leaked}

    inputs = {"sample": fingerprint(sample.record), "orchards": found.key, "strict": strict}
    digest = str(pd.util.hash_pandas_object(labels).sum())
    return plan.store.step("observations", inputs | {"labels": digest}, build, revision=2).key


def _is_in_training_set(plan: Plan, trees_key: str, sample: Sample, shapes: np.ndarray, strict: bool) -> bool:
    assert sample.strata is not None
    due = sample.due(plan.period)
    model = ImageModel(plan.store, plan.store.output(trees_key, MergedTiles).metadata["model"])
    sizes = sample.strata.set_index("stratum")["n_units"]
    take_all = due.groupby("stratum")["stratum"].transform("size") == due["stratum"].map(sizes)
    leaked = (
        shapely.area(shapely.intersection(shapes, model.card.training_region(plan.grid.crs))) > SLIVER
    ) & ~take_all
    if strict and leaked.any():
        raise DesignError(
            both(
                "{model} was trained on {count} plots of sample {number} ({units}), which would make its errors "
                "look small. Train on another area, or draw a new sample with `eo-stats sample draw orchards`.",
                "{model} a été entraîné sur {count} placettes de l'échantillon {number} ({units}), ce qui "
                "minorerait ses erreurs. Entraînez-le sur une autre zone, ou tirez un nouvel échantillon avec "
                "`eo-stats sample draw orchards`.",
                model=model.metadata["label"],
                count=leaked.sum(),
                number=sample.number,
                units=listings(due.index[leaked], 4),
            )
        )
    return bool(leaked.any())


def _labels(plan: Plan, sample: Sample) -> pd.DataFrame:
    """Return the period's labels: those imported, and for other plots what its reference layers say."""
    due = sample.due(plan.period)
    reference = plan.settings.reference_for(plan.period)
    labels = sample.labels(plan.period).reindex(index=due.index, columns=["counted", PERCENT]).astype(float)
    if not isinstance(reference, OrchardReference):
        return labels
    layers = Layers(plan.workspace, plan.period.year)
    shapes = shapely.from_wkb(sample.units["outline"].to_numpy())

    def read(layer: Layer, trees: bool) -> pd.Series:
        def build(_: Path) -> dict[str, list[float]]:
            features = layers.read(layer, plan.near, sample.crs)
            if not features.intersects(plan.outline).any():
                what = "tree" if trees else "orchard"
                raise InputError(f"{layers.name(layer)} has no {what} in the territory. Check the file and its CRS.")
            if trees:
                crowns = of_features(features, layers.name(layer)).features
                assert crowns is not None
                # The centre of the crown's box, as for detections.
                return {"counts": counts_in(shapes, shapely.get_coordinates(crowns.envelope.centroid)).tolist()}
            require_polygons(features, layers.name(layer))
            shared = shared_areas(shapes, apart(features.geometry.to_numpy()))
            percent = 100 * np.bincount(shared["shape"], shared["area"], len(shapes)) / shapely.area(shapes)
            return {"counts": percent.tolist()}

        inputs = {"sample": sample.record["key"], "layer": layers.identity(layer, plan.near), "trees": trees}
        inputs["territory"] = plan.territory.shape
        return pd.Series(
            plan.store.step("references", inputs, build, revision=1).metadata["counts"], sample.units.index, float
        )

    labels["counted"] = labels["counted"].fillna(read(reference, trees=True))
    if reference.outlines:
        labels[PERCENT] = labels[PERCENT].fillna(read(reference.outlines, trees=False))
    return labels
