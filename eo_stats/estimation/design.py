"""A probability sample's design, and the totals and ratios that it estimates, with their variances."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from eo_stats.core.errors import DesignError, listing

#: One row a sampled unit and one column a variable. Sparse, so that there can be half a million variables.
Variables: TypeAlias = np.ndarray | sparse.sparray


@dataclass(frozen=True)
class Estimates:
    """Estimates and their variances, in arrays of one shape. NaN means that there is no estimate."""

    value: np.ndarray
    variance: np.ndarray

    @property
    def se(self) -> np.ndarray:
        """The standard errors."""
        return np.sqrt(self.variance)

    def times(self, factor: np.ndarray | float) -> "Estimates":
        """Return the estimates multiplied by known numbers."""
        return Estimates(self.value * factor, self.variance * np.square(factor))

    def reshape(self, *shape: int) -> "Estimates":
        """Return the same estimates in another shape."""
        return Estimates(self.value.reshape(shape), self.variance.reshape(shape))


@dataclass(frozen=True)
class Design:
    """How the units of a sample were drawn.

    Attributes:
        strata: The strata's names.
        stratum: For each unit, its stratum's number.
        weight: For each unit, how much of the population it stands for.
        fraction: For each stratum, the share of its primary units that was drawn; 0 leaves out the correction.
        cluster: For each unit, its cluster's number; None if units were drawn one by one.
        inner_fraction: For each cluster, the share of its units that was drawn, for the exact two-stage variance.
        keep_lonely: Whether to accept a stratum with one primary unit. Its variance is then measured from
            the whole sample's mean, which overstates it on average.
    """

    strata: list[str]
    stratum: np.ndarray
    weight: np.ndarray
    fraction: np.ndarray
    cluster: np.ndarray | None = None
    inner_fraction: np.ndarray | None = None
    keep_lonely: bool = False

    def __post_init__(self) -> None:
        what = "labelled point or plot" if self.cluster is None else "cluster"
        names = np.array(self.strata, dtype=object)
        if (self.drawn == 0).any():
            raise DesignError(
                f"There is no {what} in the stratum {listing(names[self.drawn == 0])}, so nothing is known of it. "
                "Label at least two there."
            )
        if self.lonely.any() and not self.keep_lonely:
            raise DesignError(
                f"There is a single {what} in the stratum {listing(names[self.lonely])}, which gives no variance. "
                "Label another there, or merge the stratum with a similar one."
            )

    @classmethod
    def of(
        cls,
        sample: pd.DataFrame,
        strata: pd.DataFrame | None,
        size: str = "n_units",
        *,
        fpc: bool = True,
        keep_lonely: bool = False,
    ) -> "Design":
        """Return the design that two tables describe. Leaving out non-respondents reweights the others.

        Args:
            sample: `stratum`; and `cluster` with `n_units_in_cluster`, or `weight`, if the survey has them.
            strata: `stratum`, and `n_units` or `n_clusters`. A sample that has weights needs none.
            size: The column of `strata` that the weights add up to.
            fpc: Whether to apply the finite population correction. Clusters then get the exact
                two-stage variance, and otherwise the ultimate-cluster one.
            keep_lonely: See the class.
        """
        names = list((sample if strata is None else strata)["stratum"].unique())
        stratum = pd.Index(names).get_indexer(sample["stratum"])
        if (stratum < 0).any():
            raise DesignError(
                f"The stratum {sample['stratum'][stratum < 0].iloc[0]} has no size. Add it to the strata."
            )
        # Cluster names may start again in each stratum.
        cluster = sample.groupby(["stratum", "cluster"]).ngroup().to_numpy() if "cluster" in sample else None
        drawn = np.bincount(_primary_strata(stratum, cluster), minlength=len(names))
        none = np.zeros(len(names))
        if "weight" in sample or strata is None:
            weight = sample["weight"].to_numpy(float)
            if strata is not None and size in strata:
                weight = weight * strata[size].to_numpy(float)[stratum] / np.bincount(stratum, weight)[stratum]
            return cls(names, stratum, weight, none, cluster, None, keep_lonely)
        population = strata["n_units" if cluster is None else "n_clusters"].to_numpy(float)
        if (drawn > population).any():
            worst = int(np.argmax(drawn - population))
            raise DesignError(
                f"The stratum {names[worst]} has {drawn[worst]} units in the sample "
                f"but only {population[worst]:g} in all. Correct its size."
            )
        fraction = drawn / population if fpc else none
        if cluster is None:
            weight = strata[size].to_numpy(float)[stratum] / drawn[stratum]
            return cls(names, stratum, weight, fraction, keep_lonely=keep_lonely)
        inner = np.bincount(cluster)[cluster] / sample["n_units_in_cluster"].to_numpy(float)
        if (inner > 1).any():
            raise DesignError(
                f"The cluster {sample['cluster'][inner > 1].iloc[0]} has more points than units. Correct its size."
            )
        by_cluster = np.bincount(cluster, inner) / np.bincount(cluster) if fpc else None
        weight = population[stratum] / drawn[stratum] / inner
        return cls(names, stratum, weight, fraction, cluster, by_cluster, keep_lonely)

    def scaled_to(self, total: float) -> "Design":
        """Return the design with weights that add up to a known total."""
        return replace(self, weight=self.weight * total / self.weight.sum())

    @property
    def drawn(self) -> np.ndarray:
        """The number of primary units in each stratum."""
        return np.bincount(_primary_strata(self.stratum, self.cluster), minlength=len(self.strata))

    @property
    def lonely(self) -> np.ndarray:
        """Which strata have a single primary unit, without being counted in full."""
        return (self.drawn == 1) & (self.fraction < 1)

    @property
    def degrees_of_freedom(self) -> int:
        """Primary units less strata, outside the strata that are counted in full."""
        return int((self.drawn - 1)[self.fraction < 1].sum())

    @property
    def at_risk(self) -> np.ndarray:
        """Each unit's weight, or 0 if its stratum is counted in full and can hide nothing."""
        return self.weight * ((self.fraction < 1) | (self.cluster is not None))[self.stratum]

    @property
    def unit_size(self) -> np.ndarray:
        """How much of the population each unit is by itself; 0 where the design does not say."""
        return self.weight * self.fraction[self.stratum] * (self.cluster is None)

    def effective_freedom(self, variables: np.ndarray) -> np.ndarray:
        """Return Satterthwaite's degrees of freedom for the total of each column, where units were drawn one by one.

        With V the variance that each stratum adds, they are (sum of V)^2 / sum of V^2 / (n - 1).
        """
        parts = self.totals(within(variables, self.stratum, len(self.strata))).variance.reshape(len(self.strata), -1)
        squares = (parts**2 / np.maximum(self.drawn - 1, 1)[:, None]).sum(0)
        most = np.full(len(squares), float(self.degrees_of_freedom))
        return np.divide(parts.sum(0) ** 2, squares, out=most, where=squares > 0)

    def totals(self, variables: Variables) -> Estimates:
        """Estimate the population total of each variable."""
        weighted = sparse.diags_array(self.weight) @ _columns(variables)
        primary = weighted if self.cluster is None else indicators(self.cluster).T @ weighted
        strata = _primary_strata(self.stratum, self.cluster)
        variance = _spread(primary, strata, 1 - self.fraction)
        if self.lonely.any():
            alone = np.flatnonzero(self.lonely[strata])
            size = (self.weight if self.cluster is None else np.bincount(self.cluster, self.weight))[alone]
            own = sparse.csr_array(primary)[alone]
            mean = weighted.sum(axis=0) / self.weight.sum()
            variance += ((own * own).sum(axis=0) - 2 * mean * (size @ own) + mean**2 * (size @ size)).clip(0)
        if self.cluster is not None and self.inner_fraction is not None:
            variance += _spread(weighted, self.cluster, self.fraction[strata] * (1 - self.inner_fraction))
        return Estimates(weighted.sum(axis=0), variance)

    def ratios(self, above: Variables, below: Variables) -> Estimates:
        """Estimate the ratio of the totals of each pair of variables; NaN where the second is 0."""
        above = _columns(above)
        below = _columns(below)
        base = self.weight @ below
        base = np.where(base == 0, np.nan, base)
        ratio = self.weight @ above / base
        residuals = above - below @ sparse.diags_array(np.nan_to_num(ratio))
        return Estimates(ratio, self.totals(residuals).variance / base**2)

    def stratum_means(self, variables: np.ndarray) -> np.ndarray:
        """Return, for each unit, the means of the variables in its stratum."""
        return group_means(variables, self.stratum, self.weight, len(self.strata))[self.stratum]


def indicators(group: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """Return, for each unit, 1 in the column of its group. A negative group gives a row of zeros."""
    rows = np.flatnonzero(group >= 0)
    shape = (len(group), int(group.max()) + 1 if count is None else count)
    return sparse.csr_array((np.ones(len(rows)), (rows, group[rows])), shape=shape)


def within(variables: Variables, domain: np.ndarray, count: int) -> sparse.csr_array:
    """Return each variable once for each domain, with zeros outside it: a domain is never a subset of the sample."""
    entries = sparse.coo_array(variables)
    inside = domain[entries.row] >= 0
    rows = entries.row[inside]
    width = entries.shape[1]
    columns = domain[rows].astype(np.int64) * width + entries.col[inside]
    return sparse.csr_array((entries.data[inside], (rows, columns)), shape=(len(domain), count * width))


def group_means(variables: np.ndarray, group: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """Return the weighted means of the variables in each group; NaN for a group without units."""
    members = indicators(group, count).T
    total = members @ weight
    return members @ (variables * weight[:, None]) / np.where(total > 0, total, np.nan)[:, None]


def group_maxima(variables: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Return the largest of each variable in each group; 0 for a group without units."""
    return pd.DataFrame(variables).groupby(group).max().reindex(range(count), fill_value=0).to_numpy()


def _columns(variables: Variables) -> sparse.csr_array:
    return sparse.csr_array(variables[:, None] if variables.ndim == 1 else variables, dtype=float)


def _primary_strata(stratum: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
    """Return the stratum of each primary unit."""
    return stratum if cluster is None else stratum[np.unique(cluster, return_index=True)[1]]


def _spread(values: sparse.sparray, group: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Return, for each column, the sum over groups of factor x n / (n - 1) x the squares about the group's mean."""
    sizes = np.bincount(group, minlength=len(factor))
    width = values.shape[1]
    entries = values.tocoo()
    cells, cell = np.unique(group[entries.row].astype(np.int64) * width + entries.col, return_inverse=True)
    owner, column = np.divmod(cells, width)
    mean = np.bincount(cell, entries.data, len(cells)) / sizes[owner]
    # The zeros are not stored, but they too lie away from the mean.
    squares = np.bincount(cell, (entries.data - mean[cell]) ** 2, len(cells))
    squares = squares + (sizes[owner] - np.bincount(cell, minlength=len(cells))) * mean**2
    return np.bincount(column, squares * (factor * sizes / np.maximum(sizes - 1, 1))[owner], width).astype(float)
