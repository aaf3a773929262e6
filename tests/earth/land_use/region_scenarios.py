"""Sums of territories that are each sampled apart, on ground whose truth is known."""

import numpy as np
import pandas as pd

from eo_stats.earth.land_use.estimators import estimate_areas
from eo_stats.estimation.sums import add_up
from eo_stats.estimation.table import finish
from tests.earth.land_use.scenarios import beside
from tests.helpers import rows


def sampled(ground, samples):
    """Return the areas from each of some samples, indexed by their number."""
    tables = [rows(finish(estimate_areas(ground.frame, ground.survey(seed)))) for seed in range(samples)]
    return pd.concat(tables, keys=range(samples)).assign(size=1.0)


def summed(ground, pool, territories, draws):
    """Return the areas of regions whose territories are copies of one, each with a sample taken from a pool."""
    chosen = np.random.default_rng(0).choice(pool.index.levels[0], draws * territories)
    terms = pool.loc[chosen].assign(territory=np.arange(draws).repeat(territories * len(pool.loc[0])))
    table = add_up(terms.reset_index(drop=True))
    truth = ground.units["ref_class"].value_counts().reindex(table["category"], fill_value=0)
    return beside(table, territories * truth.to_numpy())


def region_summary(table):
    by_class = table[table["truth"] > 0].groupby("category")
    ratios = by_class["se"].mean() / by_class["value"].std()
    return {
        "lowest coverage": by_class["covered"].mean().min(),
        "standard error over the true one, median": ratios.median(),
        "lowest": ratios.min(),
        "highest": ratios.max(),
    }
