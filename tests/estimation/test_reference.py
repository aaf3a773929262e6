"""Values computed by R's survey, mapaccuracy, sae and JoSAE packages."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eo_stats.earth.surveys.from_files import areas_from_files, trees_from_files
from eo_stats.estimation import regression
from eo_stats.estimation.areas import accuracy_rows, confusion, domain_totals, one_hot, planned_areas
from eo_stats.estimation.design import Design, Estimates
from eo_stats.estimation.intervals import korn_graubard
from eo_stats.estimation.small_areas import battese_harter_fuller, fay_herriot
from eo_stats.estimation.tree_totals import TreeSurvey

HERE = Path(__file__).parent / "reference"


def load(folder, *tables):
    return [json.loads((folder / "expected.json").read_text()), *(pd.read_csv(folder / f"{t}.csv") for t in tables)]


def close(value, relative=1e-8):
    return pytest.approx(value, rel=relative, abs=1e-8)


def same(found, expected, index=0):
    pair = (
        (found.value.ravel()[index], found.se.ravel()[index])
        if isinstance(found, Estimates)
        else (found["value"], found["se"])
    )
    assert pair == close((expected["estimate"], expected["se"]))


@pytest.mark.parametrize("fpc", [True, False])
@pytest.mark.parametrize("case", ["stehman2014", "olofsson2014"])
def test_stratified_areas_accuracies_and_intervals(shared, case, fpc):
    expected, sample, strata = load(shared / "statistics/reference" / case, "sample", "strata")
    expected = expected["with_fpc" if fpc else "without_fpc"]
    classes, size = list(expected["classes"]), strata["area_ha"].sum()
    design = Design.of(sample, strata, "area_ha", fpc=fpc)
    truth, mapped = one_hot(sample["ref_class"], classes), one_hot(sample["map_class"], classes)
    areas, (low, high) = planned_areas(design, truth, np.zeros(len(sample), int), np.array([size]))
    accuracies = accuracy_rows(design, truth, mapped, classes).set_index(["indicator", "category"])
    beta = np.vstack(korn_graubard(areas.times(1 / size), len(sample), design.degrees_of_freedom))
    same(accuracies.loc["overall_accuracy", "total"], expected["overall_accuracy"])
    for k, (name, values) in enumerate(expected["classes"].items()):
        same(areas, values["area_ha"], k)
        same(areas.times(1 / size), values["share"], k)
        for kind in ("users_accuracy", "producers_accuracy"):
            same(accuracies.loc[kind, name], values[kind])
        assert [max(low[0, k] / size, 0), high[0, k] / size] == close(values["share_ci95_guarded"])
        assert beta[:, k].tolist() == close(values["share_ci95_korn_graubard"])
    assert confusion(design, truth, mapped) / size == close(np.array(expected["error_matrix"]["share"]))


def test_the_command_applies_the_finite_population_correction(shared):
    folder = shared / "statistics/reference/stehman2014"
    table = areas_from_files(folder / "sample.csv", folder / "strata.csv").set_index(["indicator", "category"])
    for name, values in load(folder)[0]["with_fpc"]["classes"].items():
        same(table.loc["area", name], values["area_ha"])


@pytest.mark.parametrize("variant", ["ultimate_cluster", "two_stage_with_fpc"])
def test_clusters(variant):
    expected, sample, strata = load(HERE / "cluster_stratified", "sample", "strata")
    design = Design.of(sample, strata, fpc=variant != "ultimate_cluster")
    truth = one_hot(sample["ref_class"], list(expected["classes"]))
    shares, _ = planned_areas(design, truth, np.zeros(len(sample), int), np.ones(1))
    assert design.degrees_of_freedom == expected["degrees_of_freedom"]
    for k, values in enumerate(expected["classes"].values()):
        same(design.totals(truth), values[variant]["total"], k)
        same(shares, values[variant]["share"], k)


def test_the_command_does_not_ignore_clusters():
    folder = HERE / "cluster_stratified"
    table = areas_from_files(folder / "sample.csv", folder / "strata.csv").set_index("category")
    for name, values in load(folder)[0]["classes"].items():
        same(table.loc[name], values["ultimate_cluster"]["total"])
    assert set(table["unit"]) == {"units"}


def test_regression_and_domains():
    expected, sample, frame = load(HERE / "greg_domains", "sample", "frame_totals")
    classes = list(expected["classes"])
    design = Design.of(sample, frame.groupby("stratum", as_index=False)["n_units"].sum())
    truth, chances = one_hot(sample["ref_class"], classes), sample[[f"p_{name}" for name in classes]].to_numpy()
    totals, (domain, names) = (
        frame[[f"sum_p_{name}" for name in classes]].sum().to_numpy(),
        pd.factorize(sample["domain"], sort=True),
    )
    joint = regression.greg(design, truth, chances[:, 1:], totals[1:])
    for k, (name, values) in enumerate(expected["classes"].items()):
        y, p, total = truth[:, [k]], chances[:, [k]], totals[[k]]
        same(design.totals(y), values["stratified"])
        same(regression.difference(design, y, p, total), values["difference"])
        same(
            regression.difference(design, y, *regression.bounded_slope(design, y, p, total)),
            values["greg_bounded_slope"],
        )
        same(joint, values["greg_joint"], k)
        same(regression.greg(design, y, p, total), {**values["greg"], "se": values["greg"]["se_g_weighted"]})
        slope = regression.slope(design, y, p)
        same(
            regression.difference(design, y, slope * p, slope * total),
            {**values["greg"], "se": values["greg"]["se_plain_residual"]},
        )
        level = design.stratum_means(y - slope * p)
        by_stratum = pd.Series(level[:, 0]).groupby(sample["stratum"]).first()
        predicted = (
            (frame["stratum"].map(by_stratum) * frame["n_units"] + slope * frame[f"sum_p_{name}"])
            .groupby(frame["domain"])
            .sum()
        )
        direct, errors, residuals = (
            domain_totals(design, v, domain, len(names))[0] for v in (y, y - p, y - slope * p - level)
        )
        for d, code in enumerate(names):
            wanted = values["domains"][code]
            same(direct, wanted["stratified"], d)
            same(
                Estimates(errors.value + frame.query("domain == @code")[f"sum_p_{name}"].sum(), errors.variance),
                wanted["difference"],
                d,
            )
            same(Estimates(residuals.value + predicted[code], residuals.variance), wanted["modified_greg"], d)
            assert predicted[code] == close(wanted["synthetic"])


def test_panel_change():
    folder = HERE / "panel_change"
    expected = load(folder)[0]
    table = areas_from_files(folder / "sample.csv", folder / "strata.csv").set_index(["indicator", "category"])
    same(table.loc["changed", "total"], expected["any_change"])
    for before, flows in expected["flows_from_to"].items():
        for after, values in flows.items():
            flow = table.loc["flow", f"{before}>{after}"]
            if values["estimate"]:
                same(flow, values)
            else:  # R gives a standard error of 0
                assert (flow["value"], flow["se"]) == close((0, flow["ci_high"] / 1.959964**2 / 2**0.5), 1e-6)
            assert flow["ci_high"] > flow["ci_low"]
            assert flow["quality"] == "unreliable" or values["estimate"] > 0
    for name, values in expected["classes"].items():
        same(table.loc["area", name], values["t2"])
        for indicator in ("net_change", "gain", "loss", "relative_change"):
            same(table.loc[indicator, name], values[indicator])
        assert table.loc[("net_change", name), ["ci_low", "ci_high"]].tolist() == close(
            values["net_change_ci95_guarded"]
        )


@pytest.mark.parametrize("method", ["combined-ratio", "separate-ratio", "difference", "expansion"])
def test_tree_totals(method):
    folder = HERE / "ratio_trees"
    expected, sample, strata = load(folder, "sample", "strata")
    row = trees_from_files(folder / "sample.csv", folder / "strata.csv", method).iloc[0]
    same(row, expected[f"{method.replace('-', '_')}_total"])
    same(TreeSurvey(sample, strata).ratio, expected["combined_ratio"])
    # Student's quantile for 60 degrees of freedom.
    assert (row["ci_high"] - row["value"]) / row["se"] == pytest.approx(2.0003, abs=1e-4)


def test_fay_herriot(shared):
    expected, domains = load(shared / "statistics/reference/fay_herriot_milk", "domains")
    predictors = np.column_stack([np.ones(len(domains)), *(domains["major_area"] == area for area in (2, 3, 4))])
    fit = fay_herriot(Estimates(domains["direct"].to_numpy(), domains["variance"].to_numpy()), predictors)
    found = {
        "var_domain": fit.zone_variance,
        "beta_intercept_first": fit.slopes,
        "eblup": fit.estimates.value,
        "mse": fit.estimates.variance,
    }
    for name, value in found.items():
        assert value == close(expected["REML"][name], 1e-5)


@pytest.mark.parametrize("crop", ["corn_ha", "soy_ha"])
@pytest.mark.parametrize("case", ["without_outlier", "all_37_segments"])
def test_battese_harter_fuller(shared, case, crop):
    expected, sample, domains = load(shared / "statistics/reference/bhf_corn_soybean", "sample", "domains")
    expected = expected[case][crop]
    sample = sample[sample["outlier"] == 0] if case == "without_outlier" else sample
    domains = domains.set_index("domain").loc[expected["domain"]]
    inputs = (
        sample[crop].to_numpy(),
        np.insert(sample[["corn_pixels", "soy_pixels"]].to_numpy(float), 0, 1, axis=1),
        domains.index.get_indexer(sample["domain"]),
        np.insert(domains[["mean_corn_pixels", "mean_soy_pixels"]].to_numpy(), 0, 1, axis=1),
    )
    fit, finite = battese_harter_fuller(*inputs), battese_harter_fuller(*inputs, domains["n_units"].to_numpy())
    assert fit.slopes == close(expected["beta_intercept_first"], 1e-4)
    assert (fit.zone_variance, fit.unit_variance) == close((expected["var_domain"], expected["var_unit"]), 1e-4)
    assert fit.estimates.value == close(expected["eblup_mean_large_population"], 1e-4)
    assert finite.estimates.value == close(expected["eblup_mean_finite_population"], 1e-4)
    assert fit.estimates.variance == close(expected["mse_prasad_rao"], 1e-4)
    if case == "without_outlier":
        assert fit.estimates.variance == close(expected["mse_bootstrap_finite_population"], 0.15)


def test_teruti_classes_add_up_to_the_published_groups(shared):
    from eo_stats.core.nomenclatures import load_nomenclature

    folder = shared / "statistics/reference/teruti_published"
    expected, classes, groups = load(folder, "cover13", "cover3")
    group_of = {category.code: category.group for category in load_nomenclature("teruti13").classes}
    sums = (
        classes.query("territory_code == 'FM'")
        .groupby(["year", classes["class_code"].astype(str).map(group_of)])["area_ha"]
        .sum()
    )
    published = groups.query("territory_code == 'FM'").sort_values(["year", "class_code"])["area_ha"]
    assert sums.to_numpy() == pytest.approx(published.to_numpy(), abs=expected["tolerance_ha"])
