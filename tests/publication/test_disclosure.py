"""Suppression patterns, audited as an outsider would."""

import itertools

import numpy as np
import pandas as pd
import pytest

from eo_stats.core.errors import EoStatsError
from eo_stats.earth.cadastre.disclosure import PARCELS
from eo_stats.earth.orchards.disclosure import CHANGES, ORCHARDS
from eo_stats.estimation.table import counted, figures, finish
from eo_stats.publication.disclosure import Release, suppress
from eo_stats.publication.masking import masked, with_reasons
from eo_stats.publication.suppression import LinearTable
from tests.helpers import rows
from tests.publication.orchard_tables import LEVELS, Outsider, communes, exposed, orchards, table_of

#: Canton K1 is EPCI E1 and the commune c.
ZONES = pd.DataFrame(
    {"territory": "T", "epci": ["E1", "E1", "E2", "E2", "E2"], "canton": ["K1"] * 3 + ["K2"] * 2, "commune": [*"abcde"]}
)


def farms(**holdings):
    """Orchards by commune: each a holding, its trees and its area. Other communes have five even holdings."""
    lines = [
        (commune, *own)
        for commune in ZONES["commune"]
        for own in holdings.get(commune, [(f"{commune}{n}", 1000, 5.0) for n in range(5)])
    ]
    found = pd.DataFrame(lines, columns=["commune", "unit", "trees", "area"]).merge(ZONES)
    return found.assign(likely_trees=found["trees"], species="OLI", density_class="200")


def public(table, found, *more):
    release = Release(table, {level: level for level in table["level"].unique()})
    return masked(with_reasons(table, suppress(release, [(ORCHARDS, found), *more]).reasons))


def hidden(table, indicator="trees"):
    return set(table["territory"][(table["indicator"] == indicator) & table["value"].isna()])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_sensitive_figure_of_a_random_table_can_be_derived(seed):
    rng = np.random.default_rng(seed)
    zones = communes(rng, 12, across=2)
    found = orchards(rng, zones, each=16)
    found.loc[rng.random(len(found)) < 0.03, "unit"] = ""
    complete = table_of(found, zones, rng=rng)
    table = public(complete, found)
    assert rows(table, "trees_by_species", "commune")["value"].notna().any()
    assert not exposed(table, complete, found, zones)


def test_the_outsider_sees_through_primary_suppression_alone():
    found = farms(c=[("one", 1234, 6.0)])
    complete = table_of(found, ZONES)
    assert exposed(
        masked(complete.assign(suppression=np.where(complete["territory"] == "c", "primary", ""))),
        complete,
        found,
        ZONES,
    )


def test_nothing_is_hidden_without_need():
    found = farms(c=[])
    assert not (public(table_of(found, ZONES), found)["quality"] == "suppressed").any()


@pytest.mark.parametrize("levels", [LEVELS, LEVELS[:3]], ids=["with communes", "without"])
def test_a_canton_less_an_epci_does_not_give_a_holding(levels):
    found = farms(c=[("one", 1234, 6.0)])
    outsider = Outsider(ZONES, public(table_of(found, ZONES, levels), found), "trees", "value")
    low, high = outsider.interval(outsider.unknowns["commune"] == "c")
    assert low <= 0.9 * 1234
    assert high >= 1.1 * 1234


@pytest.mark.parametrize("second", ["one", "another"])
def test_two_hidden_communes_do_not_add_up_to_one_or_two_holdings(second):
    found = farms(a=[("one", 1234, 6.0)], b=[(second, 1000, 5.0)])
    outsider = Outsider(ZONES, public(table_of(found, ZONES, ["territory", "commune"]), found), "trees", "value")
    low, high = outsider.interval(outsider.unknowns["commune"].isin(["a", "b"]))
    assert high - low > 400


def test_a_holding_with_most_of_the_area_hides_a_zone_whatever_its_trees():
    found = farms(a=[("large", 1000, 96.0), ("x", 600, 2.0), ("y", 600, 2.0)])
    table = public(table_of(found, ZONES), found)
    assert "a" in hidden(table, "area") & hidden(table, "trees") & hidden(table, "density")


@pytest.mark.parametrize(
    ("unknown", "hides"), [(1000, False), (12_000, True)], ids=["too little to dominate", "may be the largest's"]
)
def test_what_has_no_holding_goes_to_the_largest(unknown, hides):
    found = farms(a=[("x", 1000, 5.0), ("y", 1000, 5.0), ("z", 1000, 5.0), ("", unknown, 5.0)])
    assert ("a" in hidden(public(table_of(found, ZONES), found))) == hides


def test_an_estimate_where_no_orchard_is_detected_is_hidden_if_a_plot_shows_one():
    found = farms(c=[("", 0, 0.0)])
    table = table_of(farms(c=[("", 700, 3.0)]), ZONES).assign(
        map_count=lambda own: own["map_count"].mask(own["territory"] == "c", 0)
    )
    outsider = Outsider(ZONES, public(table.assign(n_category=1), found), "trees", "value")
    assert outsider.interval(outsider.unknowns["commune"] == "c")[1] >= 770
    assert not hidden(public(table.assign(n_category=0), found))


def test_a_density_does_not_give_away_the_one_hedgerow_orchard():
    found = pd.concat([farms(), farms(a=[("hedge", 0, 3.0)])[:1].assign(density_class="hedgerow", likely_trees=1200)])
    table = table_of(found, ZONES)
    # As on a map, the density is that of the orchards whose crowns stand apart.
    table.loc[table["indicator"].str.startswith("density"), "map_count"] = 200
    table = pd.concat(
        [
            table,
            rows(table, "area_by_density", "commune")
            .query("category == 'hedgerow'")
            .assign(indicator="hedgerow_area", category="total"),
        ],
        ignore_index=True,
    )
    shown = public(table, found).set_index(["indicator", "territory"]).sort_index()
    assert shown.loc[("area", "a"), "value"].item() == 28
    assert shown.loc[[("hedgerow_area", "a")], "quality"].tolist() == ["suppressed"]
    assert shown.loc[[("density", "a"), ("density", "T"), ("density_by_species", "a")], "map_count"].isna().all()
    assert shown.loc[("density", "e"), "map_count"].item() == 200


def test_a_planting_does_not_follow_from_the_change_in_area_and_the_grubbing():
    found = farms()
    changes = pd.concat(
        [farms(a=[("one", 0, 2.0)]).assign(change="planted"), farms(a=[]).assign(change="grubbed", area=1.0)]
    )
    parts = [table_of(found, ZONES, ["territory", "commune"])]
    for level, change in itertools.product(["territory", "commune"], ["planted", "grubbed"]):
        areas = changes[changes["change"] == change].groupby(level)["area"].sum()
        own = rows(parts[0], "area", level).assign(indicator=f"{change}_area")
        parts.append(own.assign(**dict.fromkeys(["value", "map_count"], own["territory"].map(areas).fillna(0))))
    table = public(pd.concat(parts, ignore_index=True), found, (CHANGES, changes))
    assert not hidden(table, "area")
    assert hidden(table, "planted_area") == hidden(table, "grubbed_area") > {"a"}
    assert len(hidden(table, "planted_area")) == 2


def test_the_cadastres_counts_are_hidden_only_where_they_tell_which_parcels():
    parcels = ZONES.loc[ZONES.index.repeat([2, 40, 40, 40, 40])].reset_index(drop=True)
    parcels = parcels.assign(unit=parcels.index.astype(str), parcels=1, findings=parcels.index % 40 < 4)
    parts = []
    for level in ("territory", "commune"):
        counts = pd.crosstab(parcels[level], parcels["findings"])
        values = counted(counts.to_numpy(float))
        parts.append(
            figures(counts.index, ["consistent", "built_unrecorded"], values, level=level, indicator="parcels")
        )
    table = finish(parts).assign(suppression="")
    reasons = suppress(Release(table, {"territory": "territory", "commune": "commune"}), [(PARCELS, parcels)]).reasons
    assert set(table["territory"][reasons == "primary"]) == {"a"}
    assert (reasons == "secondary").sum() == 2


def test_a_pattern_that_fails_the_audit_is_not_published(monkeypatch):
    monkeypatch.setattr(LinearTable, "protect", lambda self, hidden, *_: hidden)
    found = farms(c=[("one", 1234, 6.0)])
    with pytest.raises(EoStatsError, match="audit"):
        public(table_of(found, ZONES), found)


def test_an_indicator_without_a_rule_is_not_published():
    found = farms()
    with pytest.raises(EoStatsError, match="yield"):
        public(table_of(found, ZONES).replace({"indicator": {"density": "yield"}}), found)
