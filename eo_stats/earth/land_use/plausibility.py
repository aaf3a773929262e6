"""Holding a month whose map has moved more than land can."""

import numpy as np
import pandas as pd

from eo_stats.core.errors import CoverageError
from eo_stats.core.languages import Names, both
from eo_stats.earth.land_use.classes import land_settings
from eo_stats.earth.land_use.presentation import class_values
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.views.previews import disagreement_picture, pixels_for
from eo_stats.estimation.table import TERRITORY, UNMAPPED
from eo_stats.publication.dates import period_in_message
from eo_stats.publication.numbers import percentage
from eo_stats.publication.public_lineage import scenes_of
from eo_stats.publication.records import Lineage
from eo_stats.publication.vintages import Vintages

#: A map of fewer months than this is still settling, and is no standard for the next.
FEWEST_MONTHS = 4


def largest_move(before: pd.DataFrame, after: pd.DataFrame) -> tuple[Names, float]:
    """Return the class whose share of the mapped land differs most between two indicator tables, and by how much."""
    shares = []
    for table in (before, after):
        rows = table[(table["level"] == TERRITORY) & (table["indicator"] == "area") & (table["category"] != UNMAPPED)]
        counts = rows.set_index(["category", "label_en", "label_fr"])["map_count"].fillna(0)
        shares.append(counts / counts.sum())
    moves = (shares[1] - shares[0]).abs().fillna(0)
    return moves.idxmax()[1:], float(moves.max())


def require_plausible(plan: Plan, table: pd.DataFrame, lineage: Lineage) -> None:
    """Compare a map of the trailing year with that of the month before, if the same model made both.

    Raises:
        CoverageError: If a class has moved by more than `max_map_change`. A picture shows where.
    """
    previous = Vintages(plan.store, plan.product).current(plan.period.shifted(-1))
    model = lineage["model"]["key"]
    if previous is None or previous.lineage["model"]["key"] != model:
        return
    if not (plan.averages_months and ImageModel(plan.store, model).card.months):
        return  # a map of one month follows the season
    if len({scene["acquired"][:7] for scene in scenes_of(previous.lineage)}) < FEWEST_MONTHS:
        return
    earlier = Plan.load(plan.workspace, previous.lineage["plan"])
    name, move = largest_move(previous.table(level=TERRITORY), table)
    most = land_settings(plan).max_map_change
    if move <= most or earlier.territory.identity != plan.territory.identity:
        return
    box = pixels_for(plan, plan.outline.bounds)
    before = class_values(earlier, previous.lineage["map"], box)
    after = class_values(plan, lineage["map"], box)
    moved = (before != after) & (np.minimum(before, after) >= 0)
    key = f"holds/pictures/{plan.product}-{plan.period}.png"
    plan.store.write_bytes(key, disagreement_picture(plan, lineage["map"], box, moved.astype(int)))
    raise CoverageError(
        both(
            "On the map of {month}, '{name}' has moved by {move} of the territory since {earlier}. Nothing was "
            "published. {picture} shows where, in red. Look there for snow, haze or a faulty scene; if the change is "
            "real, raise {product}.max_map_change from {most}.",
            "Sur la carte de {month}, la classe « {name} » a varié de {move} du territoire depuis {earlier}. Rien "
            "n'a été publié. {picture} montre où, en rouge. Cherchez-y de la neige, de la brume ou une scène "
            "défectueuse ; si le changement est réel, relevez {product}.max_map_change, qui vaut {most}.",
            month=period_in_message(plan.period),
            earlier=period_in_message(earlier.period),
            name=name,
            move=percentage(move, 1),
            picture=plan.store.href(key),
            product=plan.product,
            most=most,
        )
    )
