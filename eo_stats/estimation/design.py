"""A probability sample's design, and the totals and ratios that it estimates, with their variances.

Stratum h has N_h primary units, of which n_h were drawn. A primary unit is a cluster, or else the unit itself.
A *take-all* stratum has n_h = N_h. A *lonely* stratum has n_h = 1 < N_h, so its variance cannot be estimated
from within it; R's survey package speaks of a "lonely PSU".

The estimators are the standard ones (Särndal, Swensson and Wretman 1992, Model Assisted Survey Sampling).
The tests compare them with R's survey package.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from eo_stats.core.errors import DesignError, listings
from eo_stats.core.languages import both

#: Study variables, of shape (units, variables). They may be sparse, so that there can be half a million.
type Variables = np.ndarray | sparse.sparray


@dataclass(frozen=True)
class Estimates:
    """Estimates and their variances, in arrays of one shape. NaN means that there is no estimate."""

    value: np.ndarray
    variance: np.ndarray

    @property
    def se(self) -> np.ndarray:
        """The standard errors."""
        return np.sqrt(self.variance)

    def times(self, factor: np.ndarray | float) -> Estimates:
        """Return the estimates multiplied by known numbers."""
        return Estimates(self.value * factor, self.variance * np.square(factor))

    def reshape(self, *shape: int) -> Estimates:
        """Return the same estimates in another shape."""
        return Estimates(self.value.reshape(shape), self.variance.reshape(shape))


@dataclass(frozen=True)
class Design:
    """How the units of a sample were drawn: stratified, in one stage or in clusters.

    Attributes:
        strata: The strata's names.
        stratum: Each unit's stratum number, (units,).
        weight: Each unit's sampling weight, in population units or in hectares, (units,).
        fraction: The sampling fraction n_h / N_h, (strata,). 0 leaves out the finite population correction.
        cluster: Each unit's cluster number, (units,); None for a one-stage sample.
        second_stage_fraction: The second-stage sampling fraction, (clusters,); None for the ultimate-cluster variance.
        keep_lonely: Whether to accept a lonely stratum. Its unit is then centred on the whole sample's mean, much as
            with R's `survey.lonely.psu = "adjust"`, which overstates the variance on average.

    Raises:
        DesignError: A stratum has no sampled unit, or is lonely without `keep_lonely`.
    """

    strata: list[str]
    stratum: np.ndarray
    weight: np.ndarray
    fraction: np.ndarray
    cluster: np.ndarray | None = None
    second_stage_fraction: np.ndarray | None = None
    keep_lonely: bool = False

    def __post_init__(self) -> None:
        what = ("labelled point or plot", "unité observée") if self.cluster is None else ("cluster", "grappe")
        names = np.array(self.strata, dtype=object)
        if (self.drawn == 0).any():
            raise DesignError(
                both(
                    "There is no {what} in the stratum {strata}, so nothing is known of it. Label at least two there.",
                    "La strate {strata} n'a aucune {what} : on n'en sait donc rien. Observez-en au moins deux.",
                    what=what,
                    strata=listings(names[self.drawn == 0]),
                )
            )
        if self.lonely.any() and not self.keep_lonely:
            raise DesignError(
                both(
                    "There is a single {what} in the stratum {strata}, which gives no variance. Label another there, "
                    "or merge the stratum with a similar one.",
                    "La strate {strata} n'a qu'une {what}, ce qui ne donne pas de variance. Observez-en une autre, ou "
                    "regroupez la strate avec une strate semblable.",
                    what=what,
                    strata=listings(names[self.lonely]),
                )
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
    ) -> Design:
        """Build the design from the tables of the sample and of its strata.

        The weight is the stratum's size over n_h. With clusters it is N_h / n_h over the second-stage fraction.
        Pass the respondents alone to reweight them for non-response within their strata.

        Args:
            sample: `stratum`; and `cluster` with `n_units_in_cluster`, or `weight`, if the survey has them. Given
                weights are scaled to the strata's sizes, if known, and get no finite population correction.
            strata: `stratum`, and `n_units` or `n_clusters`. A sample that has weights needs none.
            size: The column of `strata` that the weights add up to.
            fpc: Whether to apply the finite population correction. Clusters then get the exact
                two-stage variance, and otherwise the ultimate-cluster one.
            keep_lonely: See the class.

        Raises:
            DesignError: A sampled stratum has no size, or a stratum or a cluster is smaller than its sample.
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

    def scaled_to(self, total: float) -> Design:
        """Return the design with weights that add up to a known total."""
        return replace(self, weight=self.weight * total / self.weight.sum())

    @property
    def drawn(self) -> np.ndarray:
        """The number n_h of sampled primary units, (strata,)."""
        return np.bincount(_primary_strata(self.stratum, self.cluster), minlength=len(self.strata))

    @property
    def lonely(self) -> np.ndarray:
        """Which strata have a single sampled primary unit and are not take-all, (strata,)."""
        return (self.drawn == 1) & (self.fraction < 1)

    @property
    def degrees_of_freedom(self) -> int:
        """The design's degrees of freedom: the sum of n_h - 1 over the strata that are not take-all."""
        return int((self.drawn - 1)[self.fraction < 1].sum())

    def planned_degrees_of_freedom(self, domain: np.ndarray, count: int) -> np.ndarray:
        """Return the degrees of freedom of domains made of whole strata, (count,), given each unit's domain number."""
        of_stratum = np.zeros(len(self.strata), int)
        of_stratum[self.stratum] = domain
        return np.bincount(of_stratum, (self.drawn - 1) * (self.fraction < 1), count)

    @property
    def noncertainty_weight(self) -> np.ndarray:
        """Each unit's weight, or 0 in a one-stage take-all stratum, which has no sampling error; (units,)."""
        return self.weight * ((self.fraction < 1) | (self.cluster is not None))[self.stratum]

    @property
    def unit_size(self) -> np.ndarray:
        """Each unit's own size, such as a pixel's hectares, or 0 where the design does not say; (units,)."""
        return self.weight * self.fraction[self.stratum] * (self.cluster is None)

    def satterthwaite_df(self, variables: np.ndarray) -> np.ndarray:
        """Return Satterthwaite's degrees of freedom for each variable's total, in a one-stage sample.

        With V_h the variance that stratum h contributes:

            df = (sum_h V_h)^2 / sum_h (V_h^2 / (n_h - 1))

        Args:
            variables: Of shape (units, variables).

        Returns:
            Shape (variables,). A total without variance gets `degrees_of_freedom`.
        """
        parts = self.totals(domain_variables(variables, self.stratum, len(self.strata))).variance.reshape(
            len(self.strata), -1
        )
        squares = (parts**2 / np.maximum(self.drawn - 1, 1)[:, None]).sum(0)
        most = np.full(len(squares), float(self.degrees_of_freedom))
        return np.divide(parts.sum(0) ** 2, squares, out=most, where=squares > 0)

    def totals(self, variables: Variables) -> Estimates:
        """Estimate each variable's population total by the expansion (Horvitz-Thompson) estimator.

        With t_i the sum of w y over primary unit i, and f_h the sampling fraction:

            T(y) = sum w y
            V(y) = sum_h (1 - f_h) n_h / (n_h - 1) sum_i (t_i - mean_h(t))^2

        A lonely stratum adds (t_i - W_i T(y) / sum w)^2, where W_i is the primary unit's total weight.
        With `second_stage_fraction` g_i, a cluster of m_i sampled units adds the second-stage term:

            f_h (1 - g_i) m_i / (m_i - 1) sum_j (w_j y_j - mean_i(w y))^2

        Args:
            variables: Of shape (units, variables), or (units,) for one.

        Returns:
            Arrays of shape (variables,), in the variable's unit times the weights' unit.
        """
        weighted = sparse.diags_array(self.weight) @ _columns(variables)
        primary = weighted if self.cluster is None else indicators(self.cluster).T @ weighted
        strata = _primary_strata(self.stratum, self.cluster)
        variance = _within_group_variance(primary, strata, 1 - self.fraction)
        if self.lonely.any():
            lonely_units = np.flatnonzero(self.lonely[strata])
            size = (self.weight if self.cluster is None else np.bincount(self.cluster, self.weight))[lonely_units]
            own = sparse.csr_array(primary)[lonely_units]
            mean = weighted.sum(axis=0) / self.weight.sum()
            variance += ((own * own).sum(axis=0) - 2 * mean * (size @ own) + mean**2 * (size @ size)).clip(0)
        if self.cluster is not None and self.second_stage_fraction is not None:
            variance += _within_group_variance(
                weighted, self.cluster, self.fraction[strata] * (1 - self.second_stage_fraction)
            )
        return Estimates(weighted.sum(axis=0), variance)

    def ratios(self, numerators: Variables, denominators: Variables) -> Estimates:
        """Estimate ratios of two totals, with their variances by Taylor linearisation.

        With T and V as in `totals`:

            R = T(u) / T(v)
            variance = V(u - R v) / T(v)^2

        Args:
            numerators: u, of shape (units, variables), or (units,) for one.
            denominators: v, of the same shape.

        Returns:
            Arrays of shape (variables,), with NaN where T(v) is 0.
        """
        numerators = _columns(numerators)
        denominators = _columns(denominators)
        denominator_totals = self.weight @ denominators
        denominator_totals = np.where(denominator_totals == 0, np.nan, denominator_totals)
        ratio = self.weight @ numerators / denominator_totals
        residuals = numerators - denominators @ sparse.diags_array(np.nan_to_num(ratio))
        return Estimates(ratio, self.totals(residuals).variance / denominator_totals**2)

    def stratum_means(self, variables: np.ndarray) -> np.ndarray:
        """Return the weighted means of the variables in each unit's stratum, (units, variables)."""
        return group_means(variables, self.stratum, self.weight, len(self.strata))[self.stratum]


def indicators(group: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """Return the indicator matrix of some groups, (units, groups). A negative group gives a row of zeros."""
    rows = np.flatnonzero(group >= 0)
    shape = (len(group), int(group.max()) + 1 if count is None else count)
    return sparse.csr_array((np.ones(len(rows)), (rows, group[rows])), shape=shape)


def domain_variables(variables: Variables, domain: np.ndarray, count: int) -> sparse.csr_array:
    """Return the domain variables y d, where d is 1 inside a domain and 0 outside it.

    A domain's variance needs these zeros: taking a subset of the sample would treat its sample size as fixed.

    Args:
        variables: Of shape (units, variables).
        domain: Each unit's domain number, (units,); negative for none.
        count: The number of domains.

    Returns:
        Shape (units, domains x variables), with all the variables of domain 0 first.
    """
    entries = sparse.coo_array(variables)
    inside = domain[entries.row] >= 0
    rows = entries.row[inside]
    width = entries.shape[1]
    columns = domain[rows].astype(np.int64) * width + entries.col[inside]
    return sparse.csr_array((entries.data[inside], (rows, columns)), shape=(len(domain), count * width))


def group_means(variables: np.ndarray, group: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """Return the weighted means of (units, variables) by group, as (count, variables); NaN for an empty group."""
    members = indicators(group, count).T
    total = members @ weight
    return members @ (variables * weight[:, None]) / np.where(total > 0, total, np.nan)[:, None]


def group_maxima(variables: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Return the maxima of (units, variables) by group, as (count, variables); 0 for an empty group."""
    return pd.DataFrame(variables).groupby(group).max().reindex(range(count), fill_value=0).to_numpy()


def _columns(variables: Variables) -> sparse.csr_array:
    return sparse.csr_array(variables[:, None] if variables.ndim == 1 else variables, dtype=float)


def _primary_strata(stratum: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
    """Return the stratum of each primary unit."""
    return stratum if cluster is None else stratum[np.unique(cluster, return_index=True)[1]]


def _within_group_variance(values: sparse.sparray, group: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Return, for each column, the sum over groups of factor n / (n - 1) sum (value - the group's mean)^2."""
    sizes = np.bincount(group, minlength=len(factor))
    width = values.shape[1]
    entries = values.tocoo()
    cells, cell = np.unique(group[entries.row].astype(np.int64) * width + entries.col, return_inverse=True)
    cell_group, column = np.divmod(cells, width)
    mean = np.bincount(cell, entries.data, len(cells)) / sizes[cell_group]
    # The zeros are not stored, but they too lie away from the mean.
    squares = np.bincount(cell, (entries.data - mean[cell]) ** 2, len(cells))
    squares = squares + (sizes[cell_group] - np.bincount(cell, minlength=len(cells))) * mean**2
    return np.bincount(column, squares * (factor * sizes / np.maximum(sizes - 1, 1))[cell_group], width).astype(float)
