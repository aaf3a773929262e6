"""Redraws of the default sample of plots on a simulated territory whose orchards are known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from eo_stats.earth.orchards.estimators import OrchardTable
from eo_stats.earth.orchards.plot_totals import AREA, AUXILIARIES, OPEN, TREES, PlotSample
from eo_stats.earth.orchards.plot_zones import NO_IMAGERY_ARES
from eo_stats.estimation.allocation import UNCOUNTED, design_plots
from eo_stats.estimation.table import KEYS, finish
from tests.earth.land_use.scenarios import beside

PLOT_ARES = 16
LEVELS = ["territory", "canton", "commune"]
CELL = [*LEVELS, "species", "density_class"]
SUMMED = [*AUXILIARIES, OPEN, NO_IMAGERY_ARES, "squares", "counted_crowns", "counted_ares", TREES, AREA]


def simulated_plots(km2=6000, hectares=9000, communes=300, missed=0.0, false=0.0, hedgerows=0.15):
    """Return the plots of a territory. A row stands for `copies` plots that are alike.

    Each orchard has its own density, and its own rate of detection, which also varies by commune. The detector
    misses the share `missed` of the orchards, and the share `false` of those that it finds are woods.
    """
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(5, 0.9, round(hectares / 2.2))
    sizes *= 100 * hectares / sizes.sum()
    count = len(sizes)
    commune = rng.choice(communes, count, p=rng.dirichlet(np.full(communes, 1.0)))
    hedgerow = rng.random(count) < hedgerows
    fate = rng.choice(["found", "missed", "false"], count, p=[1 - missed - false, missed, false])
    density = np.where(hedgerow, rng.lognormal(2.3, 0.25, count), rng.lognormal(1, 0.4, count))
    detection = rng.lognormal(-0.1, 0.08, count) * rng.lognormal(0, 0.05, communes)[commune]
    outline = rng.lognormal(0.03, 0.05, count)
    # About half the plots that an orchard touches lie on its edge.
    orchard = np.repeat(np.arange(count), np.ceil(sizes / (0.75 * PLOT_ARES)).astype(int))
    planted = PLOT_ARES * np.minimum(rng.uniform(0, 2, len(orchard)), 1)
    trees = np.round(planted * density[orchard] * rng.lognormal(0, 0.08, len(orchard)))
    found, real, rows = fate[orchard] != "missed", fate[orchard] != "false", hedgerow[orchard]
    ares = np.minimum(planted * outline[orchard] * rng.lognormal(0, 0.05, len(orchard)), PLOT_ARES) * found
    crowns = np.round(trees * detection[orchard] * rng.lognormal(0, 0.08, len(orchard))) * found * ~rows
    inside = pd.DataFrame(
        {
            "commune": commune[orchard],
            "species": np.where(found, np.array(["OLI", "NOX", "VRG"])[orchard % 3], "undeclared"),
            "density_class": np.where(found, np.where(rows, "hedgerow", "all"), "unknown"),
            "ares": ares,
            "crowns": crowns,
            "row_metres": ares * 25 * rows,
            "others": rng.poisson(6, len(orchard)) * ~found * (orchard % 2),
            "squares": ares * sizes[orchard],
            "counted_ares": ares * ~rows,
            "counted_crowns": crowns,
            TREES: trees * real,
            AREA: planted * real,
            "copies": 1,
        }
    )
    ground = (km2 * 1e4 / PLOT_ARES - len(orchard)) * rng.dirichlet(np.full(communes, 4.0))
    woods = rng.beta(3, 3, communes)
    outside = pd.DataFrame(
        {
            "commune": np.tile(np.arange(communes), 2),
            "species": "undeclared",
            "density_class": "unknown",
            "others": np.repeat([12, 0], communes),
            "copies": np.ceil(np.concatenate([ground * woods, ground * (1 - woods)])).astype(int),
        }
    )
    plots = pd.concat([inside, outside], ignore_index=True).assign(unseen_ares=0.0, **{NO_IMAGERY_ARES: 0.0}).fillna(0)
    kinds = {
        UNCOUNTED: plots["row_metres"] > 0,
        "dense": plots["crowns"] >= PLOT_ARES,
        "sparse": plots["crowns"] > 0,
        "other trees": plots["others"] > 0,
    }
    return plots.assign(
        territory=0,
        canton=plots["commune"] * max(communes // 20, 2) // communes,
        kind=np.select(list(kinds.values()), list(kinds), "none"),
        **{OPEN: PLOT_ARES - plots["ares"]},
    )


@dataclass
class Orchards:
    """Every plot of a territory, as `simulated_plots` gives them."""

    plots: pd.DataFrame
    size: int = 200
    stratify_by: str = "territory"

    @cached_property
    def _parts(self):
        """Each plot's orchard, then each plot's open ground, with the number of their `cell`."""
        inside = self.plots.assign(**{OPEN: 0.0})
        outside = self.plots[[*LEVELS, "copies", OPEN]].assign(species="undeclared", density_class="unknown")
        parts = pd.concat([inside, outside])
        parts = parts.fillna(dict.fromkeys(parts.select_dtypes("number").columns, 0))
        return parts.assign(cell=parts.groupby(CELL).ngroup().to_numpy())

    @cached_property
    def cells(self):
        parts = self._parts.reset_index(drop=True)
        cells = parts[SUMMED].mul(parts["copies"], axis=0).groupby([parts[name] for name in CELL]).sum().reset_index()
        return cells.assign(piece=cells.groupby(LEVELS).ngroup())

    @cached_property
    def _design(self):
        plots = self.plots
        sums = pd.DataFrame({"n_units": 1, "size": 1, "detected": plots["crowns"], "others": plots["others"]})
        grouped = sums.mul(plots["copies"], axis=0).groupby(
            [plots[self.stratify_by].astype(str).rename("zone"), plots["kind"]]
        )
        strata, membership = design_plots(grouped.sum().reset_index().assign(fixed=False), self.size)
        stratum = membership.to_numpy()[grouped.ngroup()]
        return strata, [np.flatnonzero(stratum == h) for h in range(len(strata))]

    def sample(self, seed):
        rng, (strata, members) = np.random.default_rng(seed), self._design
        chosen = []
        for rows, units, drawn in zip(members, strata["n_units"], strata["drawn"], strict=True):
            ends = self.plots["copies"].to_numpy()[rows].cumsum()
            chosen.append(rows[np.searchsorted(ends, rng.choice(units, drawn, replace=False), "right")])
        chosen = np.concatenate(chosen)
        plots = self.plots.iloc[chosen].reset_index(drop=True)
        parts = self._parts.iloc[np.concatenate([chosen, chosen + len(self.plots)])].reset_index(drop=True)
        parts = parts[[*AUXILIARIES, OPEN, "cell"]].assign(plot=np.tile(plots.index, 2))
        return PlotSample(plots.assign(stratum=strata["stratum"].to_numpy().repeat(strata["drawn"])), parts, strata)

    def table(self, sample, levels=LEVELS, *, breakdowns=True):
        table = OrchardTable(self.cells, LEVELS, sample, "map_count")
        kinds = [table.totals, table.breakdowns][: 1 + breakdowns]
        return finish([rows.assign(level=level) for level in levels for kind in kinds for rows in kind(level)])

    @cached_property
    def truth(self):
        parts = []
        for level in LEVELS:
            for suffix, category in (("", "total"), ("_by_species", self.cells["species"])):
                sums = self.cells.assign(category=category, zone=self.cells[level]).groupby(["zone", "category"])
                trees, area = sums[TREES].sum(), sums[AREA].sum() / 100
                values = {"trees": trees, "area": area, "density": trees / area.where(area > 0)}
                parts += [pd.concat({(level, name + suffix): own}) for name, own in values.items()]
        return pd.concat(parts).swaplevel(1, 2).rename_axis(KEYS)

    def redrawn(self, draws, levels=LEVELS, *, breakdowns=False):
        """Return the figures of every draw, with the `truth` and whether it is `covered`."""
        tables = [self.table(self.sample(seed), levels, breakdowns=breakdowns) for seed in range(draws)]
        table = pd.concat(tables, ignore_index=True)
        table = beside(table, self.truth.reindex(pd.MultiIndex.from_frame(table[KEYS])).to_numpy())
        return table.dropna(subset=["truth", "value"])


def commune_trees(table):
    """What `Orchards.redrawn` gave for the trees of the communes."""
    own = table[(table["level"] == "commune") & (table["indicator"] == "trees")]
    few = own[own["n"].between(1, 4)]
    return {
        "communes of 1,000 trees given 0": ((own["truth"] >= 1000) & (own["value"] == 0)).sum(),
        "RMSE with 1 to 4 plots": np.sqrt(((few["value"] - few["truth"]) ** 2).mean()),
        "the map count's": np.sqrt(((few["map_count"].fillna(0) - few["truth"]) ** 2).mean()),
        "without an error": own["se"].isna().sum(),
        "coverage": own["covered"].mean(),
    }


def territory_figure(table, indicator):
    """What `Orchards.redrawn` gave for one figure of the whole territory."""
    own = table[(table["level"] == "territory") & (table["indicator"] == indicator)]
    good = table[table["quality"] == "good"]
    return {
        "coverage": own["covered"].mean(),
        "published CV": own["cv"].median(),
        "true CV": np.sqrt(((own["value"] / own["truth"] - 1) ** 2).mean()),
        "good": (own["quality"] == "good").mean(),
        "coverage of all good figures": good["covered"].mean(),
    }
