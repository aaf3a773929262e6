"""The land-use table's rows of change, from the panel and from the alerts that were added to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eo_stats.earth.land_use.alerts import KINDS
from eo_stats.earth.land_use.estimators import MapTotals, Survey
from eo_stats.estimation.areas import one_hot
from eo_stats.estimation.change import Panel
from eo_stats.estimation.design import Design, Estimates, domain_variables, group_means
from eo_stats.estimation.table import FIGURES, TERRITORY

# Just under a month. Two readings of one photograph measure no change, which is not a change of 0.
_SHORTEST_YEARS = 0.08
# Wrong labels add to these, where in a net change they cancel out.
_GROSS = ("flow", "changed", "gain", "loss", "gain_group", "loss_group", "artificialisation")


@dataclass(frozen=True)
class AlertSample:
    """Points drawn among the alerts.

    Attributes:
        points: `stratum`, `earlier_class`, `ref_class`, and a zone for each level.
        strata: Each `stratum`, with its `n_units` and its `area_ha`.
        covered: The stratum of each of the panel's points that lies in one.
    """

    points: pd.DataFrame
    strata: pd.DataFrame
    covered: Mapping[str, str]

    def added_to(self, survey: Survey) -> Survey:
        """Return one sample for change. Within an alerts' stratum, the two samples share the weight (a dual frame).

        A stratum's own n points get the `share` n / (n + m) of their weights, and the panel's points in it the rest
        of theirs. m is the number of the panel's points that its area leads one to expect, so the shares do not
        depend on the draw, and the estimator is unbiased.
        """
        assert survey.strata is not None
        own = self.points["stratum"].value_counts()
        expected = self.strata.set_index("stratum")["area_ha"] * len(survey.points) / survey.strata["area_ha"].sum()
        shares = own / (own + expected)
        rest = 1 - pd.Series(self.covered, dtype=object).map(shares).reindex(survey.points.index, fill_value=0)
        points = pd.concat(
            [survey.points.assign(share=rest), self.points.assign(share=self.points["stratum"].map(shares))]
        )
        strata = pd.concat([survey.strata, self.strata], ignore_index=True)
        return replace(survey, points=points, strata=strata, overlap=self.strata["area_ha"].sum())


def _both_dates(frame: MapTotals, survey: Survey) -> tuple[pd.DataFrame, Design, np.ndarray, np.ndarray]:
    """Return the points labelled at both dates, their design, and their one-hot classes before and after."""
    points, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class", "earlier_class")
    if "share" in points:
        design = replace(design, weight=design.weight * points["share"].to_numpy(float))
    before = one_hot(points["earlier_class"], frame.nomenclature.codes)
    after = one_hot(points["ref_class"], frame.nomenclature.codes)
    return points, design, before, after


def net_changes(frame: MapTotals, survey: Survey, level: str) -> Estimates:
    """Return the net change of each category in the zones of a planned level, in hectares, as (zones, categories)."""
    points, design, before, after = _both_dates(frame, survey)
    zones = frame.mapped(level).index
    by_zone = domain_variables((after - before) @ frame.membership, zones.get_indexer(points[level]), len(zones))
    return design.totals(by_zone).reshape(len(zones), -1)


def alerted_change(frame: MapTotals, alerts: AlertSample) -> pd.DataFrame:
    """Return the rows of each kind of change within the alerts. They leave out what the alerts have missed."""
    survey = Survey(alerts.points, alerts.strata)
    points, design = survey.labelled(alerts.strata["area_ha"].sum(), "ref_class", "earlier_class")
    before = one_hot(points["earlier_class"], frame.nomenclature.codes)
    after = one_hot(points["ref_class"], frame.nomenclature.codes)
    kinds = {name: sign * frame.roles[role] for name, (role, sign) in KINDS.items() if frame.roles[role].any()}
    changed = (after - before) @ np.column_stack(list(kinds.values())) > 0
    whole = frame.mapped(TERRITORY).index
    panel = Panel(survey.response(design, points, TERRITORY, whole), before, after, np.zeros(len(points), int), whole)
    return panel.totals("alerted_change", list(kinds), changed.astype(float)).assign(level=TERRITORY, method="alerts")


def estimate_change(
    frame: MapTotals, survey: Survey, years: float, growth: Mapping[str, pd.Series]
) -> list[pd.DataFrame]:
    """Return the flows and the rates since the date of `earlier_class`, for the planned levels. See `Panel`.

    Args:
        frame: The territory.
        survey: Its points, with both dates.
        years: The time between the dates. If the points have a column `years`, with the time between what was seen of
            each, a zone's rates divide by its weighted mean instead. A zone where that is under a month has no rows.
        growth: For the levels where it is known, what `population_growth` gives for each zone.
    """
    points, design, before, after = _both_dates(frame, survey)
    codes = frame.nomenclature.codes
    groups = [group.code for group in frame.nomenclature.groups]
    parts = []
    for level in survey.planned:
        zones = frame.mapped(level).index
        response = survey.response(design, points, level, zones)
        zone = zones.get_indexer(points[level])
        panel = Panel(response, before, after, zone, zones)
        rows = [panel.flows(codes), panel.balances(codes, np.eye(len(codes)))]
        if groups:
            grouped = panel.balances(groups, frame.membership[:, len(codes) : len(codes) + len(groups)])
            rows.append(grouped.assign(indicator=grouped["indicator"] + "_group"))
        seen = points["years"].to_numpy(float) if "years" in points else np.full(len(points), years)
        dated = ~np.isnan(seen)  # the alerts' points have the panel's dates
        elapsed = group_means(seen[dated, None], zone[dated], design.weight[dated], len(zones))
        rates = growth[level].reindex(zones).to_numpy() if level in growth else None
        rows += panel.derived(frame.roles, np.fmax(elapsed, _SHORTEST_YEARS), rates)
        measured = zones[elapsed[:, 0] >= _SHORTEST_YEARS]
        parts += [part[part["territory"].isin(measured)].assign(level=level) for part in rows if len(measured)]
    return parts


def before_confirmation(changes: pd.DataFrame, *, withheld: bool) -> pd.DataFrame:
    """Return rows of `estimate_change` while some changes are unconfirmed: gross ones are empty, or else marked."""
    gross = changes["indicator"].isin(_GROSS)
    changes = changes.assign(method=changes["method"].mask(gross, changes["method"] + ", unconfirmed"))
    if withheld:
        changes.loc[gross.to_numpy(), changes.columns.intersection(FIGURES)] = np.nan
    return changes
