"""How the land-use figures of several territories add up."""

import numpy as np
import pandas as pd

from eo_stats.earth.views.map_summation import MapSummation
from eo_stats.publication.records import Lineage
from eo_stats.publication.summation import Beside, Weight


class LandUseSummation(MapSummation):
    """Areas and flows add up, and each ratio is weighted by the area that it divides by."""

    ratios = (
        *("overall_accuracy", "users_accuracy", "producers_accuracy", "forest_share"),
        *("relative_change", "relative_change_group", "land_consumption_rate", "land_consumption_to_population"),
    )

    def weight(self, indicator: str, beside: Beside, lineage: Lineage) -> Weight | None:
        """Return that area. The population, which one ratio needs, is not in the tables."""
        size = beside.rows["size"]
        water, artificial = (
            [own["code"] for own in lineage["classes"] if own["role"] == role] for role in ("water", "artificial")
        )
        match indicator:
            case "overall_accuracy":
                return size, 0 * size
            case "users_accuracy":
                return beside.of("area", column="map_count").fillna(0), 0 * size
            case "producers_accuracy":
                return beside.of("area").where(beside.rows["value"].notna(), 0), beside.of("area", column="se")
            case "forest_share":
                area, se = beside.total("area", water)
                return size - area, se
            case "relative_change" | "relative_change_group":
                group = indicator.removeprefix("relative_change")
                change = beside.of(f"net_change{group}")
                area = beside.of(f"area{group}")
                return _at_the_start(beside, area, change), beside.of(f"area{group}", column="se")
            case "land_consumption_rate":
                area, se = beside.total("area", artificial)
                return _at_the_start(beside, area, beside.total("net_change", artificial)[0]), se
        return None


def _at_the_start(beside: Beside, area: pd.Series, change: pd.Series) -> pd.Series:
    """Return an area at the earlier date. Where the sample met none then, it is 0, or unknown if some appeared."""
    return (area - change).clip(lower=0).where(beside.rows["value"].notna(), np.where(change == 0, 0, np.nan))
