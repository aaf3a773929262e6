"""Random orchard tables, and an outsider's audit of them that shares no code with the product's."""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

from eo_stats.estimation.table import COLUMNS, KEYS

BREAKDOWNS = {"": None, "_by_species": "species", "_by_density": "density_class"}
LEVELS = ("territory", "epci", "canton", "commune")


def communes(rng, count, across=3):
    """Communes on a grid, whose EPCI and cantons cut across each other."""
    row, column = np.divmod(np.arange(count), int(np.ceil(count**0.5)))
    shift = rng.integers(1, across)
    return pd.DataFrame(
        {
            "territory": "T",
            "epci": [f"E{a}-{b}" for a, b in zip(row // across, column // across, strict=True)],
            "canton": [f"K{a}-{b}" for a, b in zip(row // (across + 1), (column + shift) // across, strict=True)],
            "commune": [f"C{number:04d}" for number in range(count)],
        }
    )


def orchards(rng, zones, each=12, species=3):
    """Orchards that gather in some communes, of holdings that sometimes farm in the next one too."""
    weights = rng.lognormal(0, 1.2, len(zones))
    commune = rng.choice(len(zones), each * len(zones), p=weights / weights.sum())
    seat = (commune + (rng.random(len(commune)) < 0.2)) % len(zones)
    farms = np.ceil(weights / weights.mean() * each / 2.5)[seat].astype(int)
    density, area = rng.choice([150, 300, 600], len(commune), p=[0.5, 0.4, 0.1]), rng.lognormal(0, 1, len(commune))
    trees, common = np.ceil(area * density * rng.uniform(0.8, 1.2, len(commune))), 0.5 ** np.arange(species)
    return (
        zones.iloc[commune]
        .reset_index(drop=True)
        .assign(
            unit=[f"H{a}-{b}" for a, b in zip(seat, rng.integers(farms), strict=True)],
            species=rng.choice([f"S{n}" for n in range(species)], len(commune), p=common / common.sum()),
            density_class=density.astype(str),
            trees=trees,
            likely_trees=trees,
            area=area,
        )
    )


def table_of(found, zones, levels=LEVELS, rng=None):
    """The complete table. With `rng`, estimates differ from map counts, and add up too."""
    error = rng.lognormal(0, 0.2, (2, len(found))) if rng else np.ones((2, 1))
    found, parts = found.assign(trees_value=found["trees"] * error[0], area_value=found["area"] * error[1]), []
    for level, (suffix, by) in itertools.product(levels, BREAKDOWNS.items()):
        sums = found.assign(category=found[by] if by else "total").groupby([level, "category"]).sum(numeric_only=True)
        if not by:
            sums = sums.reindex(pd.MultiIndex.from_product([zones[level].unique(), ["total"]]), fill_value=0)
        sums = sums.rename_axis(["territory", "category"])
        sums = sums.assign(density=sums["trees"] / sums["area"], density_value=sums["trees_value"] / sums["area_value"])
        for name in ("trees", "area", "density")[: 2 if by == "density_class" else 3]:
            figures = {"value": sums[f"{name}_value"], "map_count": sums[name], "se": sums[f"{name}_value"] / 10}
            parts.append(pd.DataFrame(figures).reset_index().assign(level=level, indicator=name + suffix))
    table = pd.concat(parts, ignore_index=True).reindex(columns=COLUMNS)
    texts = dict.fromkeys(("label_en", "label_fr", "territory_name", "since", "interval"), "")
    texts |= {"period": "2024-06", "unit": "ha", "method": "difference", "quality": "good", "data": "simulated"}
    return table.assign(**texts, suppression="")


def breaks_rule(found):
    for amount in ("trees", "area"):
        known = found[found["unit"] != ""].groupby("unit")[amount].sum()
        total = found[amount].sum()
        if total and ((known > 0).sum() < 3 or known.sum() - known.max() < 0.15 * total):
            return True
    return False


class Outsider:
    """Knows which communes form each zone, and reads a published table."""

    def __init__(self, zones, table, amount, column):
        rows = table[table["indicator"].isin([amount + suffix for suffix in BREAKDOWNS])]
        lists = [rows["category"][rows["indicator"] == amount + suffix].unique() for suffix in list(BREAKDOWNS)[1:]]
        grid = pd.MultiIndex.from_product([zones["commune"], *lists], names=["commune", "species", "density_class"])
        self.unknowns = grid.to_frame(index=False).merge(zones)
        possible = np.ones(len(grid), bool)
        for (level, indicator), own in rows.groupby(["level", "indicator"]):
            if by := BREAKDOWNS[indicator.removeprefix(amount)]:  # a row that is absent is empty
                listed = pd.MultiIndex.from_frame(own[["territory", "category"]])
                possible &= pd.MultiIndex.from_frame(self.unknowns[[level, by]]).isin(listed)
        self.unknowns = self.unknowns[possible]
        shown = rows.dropna(subset=column)
        sums = sparse.csr_array(
            np.array([members(self.unknowns, row) for row in shown.itertuples()], float).reshape(-1, possible.sum())
        )
        figures = shown[column].to_numpy()
        self._known = {
            "A_ub": sparse.vstack([sums, -sums]),
            "b_ub": np.append(figures * (1 + 1e-9), -figures * (1 - 1e-9)),
        }

    def interval(self, wanted):
        low, high = (linprog(sign * np.asarray(wanted, float), **self._known) for sign in (1, -1))
        assert low.success
        return low.fun, -high.fun if high.success else np.inf


def members(frame, row):
    by = next((name for suffix, name in BREAKDOWNS.items() if name and row.indicator.endswith(suffix)), None)
    inside = frame[row.level].to_numpy() == row.territory
    return inside & (frame[by].to_numpy() == row.category) if by else inside


def exposed(public, complete, found, zones):
    """Return the figures that break the rule, and that an outsider knows to within 10 %."""
    leaks = []
    truth = complete.set_index(KEYS)
    for amount, column in itertools.product(("trees", "area"), ("value", "map_count")):
        outsider = Outsider(zones, public, amount, column)
        for row in public[public["indicator"].isin([amount + suffix for suffix in BREAKDOWNS])].itertuples():
            if breaks_rule(found[members(found, row)]):
                key = tuple(getattr(row, name) for name in KEYS)
                low, high = outsider.interval(members(outsider.unknowns, row))
                if low > 0.901 * truth[column][key] or high < 1.099 * truth[column][key]:
                    leaks.append((*key, column, low, high))
    return leaks
