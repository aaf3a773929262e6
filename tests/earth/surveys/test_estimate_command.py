import io
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import invoke

SAMPLE = "point_id,stratum,map_class,ref_class\n" + "".join(
    f"{number},{stratum},{stratum},{found}\n"
    for number, (stratum, found) in enumerate(
        [("01", "01")] * 5 + [("01", "Forêt")] * 2 + [("Forêt", "Forêt")] * 6 + [("Forêt", "01")], 1
    )
)
STRATA = "stratum,n_units,area_ha\n01,40000,1234.5\nForêt,60000,1851.75\n"


def estimate(tmp_path, sample=SAMPLE, strata=STRATA, *options, encoding="utf-8"):
    for name, text in (("sample.csv", sample), ("strata.csv", strata)):
        (tmp_path / name).write_bytes(text.encode(encoding))
    return invoke(
        "estimate", "areas", "--sample", tmp_path / "sample.csv", "--strata", tmp_path / "strata.csv", *options
    )


def test_the_table_goes_to_standard_output_with_codes_as_text(tmp_path):
    table = pd.read_csv(io.StringIO(estimate(tmp_path, SAMPLE, STRATA, "--out", "-").ok()), dtype={"category": str})
    assert table.query("indicator == 'area'").set_index("category")["value"]["01"] == pytest.approx(
        1234.5 * 5 / 7 + 1851.75 / 7
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_files_saved_by_french_excel_give_the_same_table(tmp_path, encoding):
    sample = (
        "Enquête 2024;;;\r\n;;;\r\n"
        + SAMPLE.replace(",", ";").replace("stratum", "Strate").replace("\n", "\r\n")
        + ";;;\r\n"
    )
    sample = sample.replace("3;01;01;01", "3;1;1;1").replace("9;Forêt;Forêt;Forêt", "9;FORET;forêt; Forêt ")
    strata = "Strate;N_Units;Area_ha\n01;40 000;1\u00a0234,5\nForêt;60 000;1\u00a0851,75\n"
    assert estimate(tmp_path, sample, strata, encoding=encoding).ok() == estimate(tmp_path).ok()


def test_thousands_separators_and_a_row_of_totals_change_nothing(tmp_path):
    strata = STRATA.replace("40000", '"40,000"') + 'Total,"100,000",3086.25\n'
    assert estimate(tmp_path, SAMPLE, strata).ok() == estimate(tmp_path).ok()


@pytest.mark.parametrize(
    ("sample", "strata", "words"),
    [
        (SAMPLE.replace("4,01,", "4,Marais,"), STRATA, ["sample.csv", "row 5", "Marais"]),
        (SAMPLE.replace("\n4,", "\n3,"), STRATA, ["row 5", "already on row 4"]),
        (SAMPLE.replace("ref_class", "found"), STRATA, ["sample.csv", "ref_class"]),
        (SAMPLE, STRATA + "Eau,500,15\n", ["Eau"]),
        (SAMPLE, STRATA.replace("40000", "3"), ["01", "only 3"]),
        (SAMPLE, STRATA.replace("40000", ""), ["strata.csv", "row 2", "n_units"]),
        (SAMPLE, 'stratum,n_units\n01,"40,000"\nForêt,600\n', ["row 2", "thousands"]),
        (SAMPLE, STRATA.replace("1234.5", "1234,5"), ["row 2", "more values"]),
        (SAMPLE, STRATA.replace("1234.5", "-4"), ["row 2", "-4"]),
    ],
)
def test_bad_files_are_refused_by_row(tmp_path, sample, strata, words):
    estimate(tmp_path, sample, strata, "--out", tmp_path / "out.csv").refused(*words)
    assert not (tmp_path / "out.csv").exists()


def areas_of(result):
    table = pd.read_csv(io.StringIO(result.ok()), dtype={"category": str})
    return table.query("indicator == 'area'").set_index("category")


@pytest.mark.parametrize(
    ("sample", "strata"), [("collected.csv", "area_rast.csv"), ("with_stratum_float_codes.csv", "strata_ha_only.csv")]
)
def test_sepals_tables_give_olofssons_estimates(shared, sample, strata):
    folder = shared / "inputs/sepal-sample"
    areas = areas_of(invoke("estimate", "areas", "--sample", folder / sample, "--strata", folder / strata))
    assert areas["value"].round().to_dict() == {"11": 80_200, "12": 9_733, "31": 10_067}
    assert areas["se"].round().tolist() == [3_771, 2_143, 3_257]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("CHG_00_10", [291_188, 16_034]), ("CHG_10_15", [198_123, 14_107]), ("CHG_15_20", [65_801, 8_908])],
)
def test_a_real_geopackage_gives_its_reference_deforestation(shared, column, expected):
    folder = shared / "data/samples/cote-divoire"
    files = ("--sample", folder / "points.gpkg", "--strata", folder / "strata.csv")
    areas = areas_of(invoke("estimate", "areas", *files, "--class-column", column, "--stratum-column", "str_dal_FA"))
    assert areas.loc["Deforestation", ["value", "se"]].tolist() == pytest.approx(expected, abs=1)


def test_real_collect_earth_exports_need_a_design_and_show_their_agreement(shared, tmp_path):
    first, second = sorted((shared / "data/samples/collect-earth").glob("*.csv"))
    invoke("estimate", "areas", "--sample", first).refused("how it was drawn")
    (tmp_path / "one.csv").write_text("stratum,area_ha\nall,544\n")
    command = ("estimate", "areas", "--strata", tmp_path / "one.csv", "--sample")
    assert areas_of(invoke(*command, first))["value"]["Crop"] == pytest.approx(544 * 148 / 542)
    assert areas_of(invoke(*command, second))["value"]["Crop"] == pytest.approx(137)
    assert "more than once: 542. The readings agree on 487" in invoke(*command, first, "--sample", second).err


def test_collect_earths_plots_are_clusters_and_its_readers_vote(tmp_path):
    answers = [(plot, point, "crop" if plot < 2 else "bush") for plot in range(4) for point in range(1 + plot)]
    answers = [(0, 0, "bush"), *answers, (0, 0, "Crop")]
    sample = "plotid,sampleid,email,pl_stratum,Cover?,Sure?\n" + "".join(f"{a},{b},,A,{c},yes\n" for a, b, c in answers)
    strata = "stratum,area_ha\nA,100\n"
    estimate(tmp_path, sample, strata).refused("cover, sure", "--class-column")
    areas = areas_of(estimate(tmp_path, sample, strata, "--class-column", "Cover?"))
    assert areas.loc["crop", ["value", "se"]].tolist() == pytest.approx([50, 100 * (0.25 / 3) ** 0.5])


def test_files_of_other_points_under_the_same_numbers_are_not_two_readings(tmp_path):
    sample = "id,lon,lat,ref_class\n1,5,44,a\n2,5,45,b\n"
    (tmp_path / "more.csv").write_text(sample.replace("45", "46"))
    estimate(tmp_path, sample, "stratum,area_ha\nA,9\n", "--sample", tmp_path / "more.csv").refused("2 lies at two")


def test_areas_alone_give_no_finite_population_correction_and_unsaved_plots_no_class(tmp_path):
    sample = "map_code,ref_code,actively_saved\n" + "1,1.0,true\n1,2.0,true\n" * 2 + "1,1,false\n2,2,true\n2,2,true\n"
    areas = areas_of(estimate(tmp_path, sample, "map_code,map_area\n1,4\n2,3\n"))
    assert areas.loc["1", ["value", "se"]].tolist() == pytest.approx([2, 4 * (0.25 / 3) ** 0.5])


def test_an_input_is_never_overwritten(tmp_path):
    estimate(tmp_path, SAMPLE, STRATA, "--out", tmp_path / "sample.csv").refused("one of the inputs")


def test_a_plot_without_a_count_is_not_a_zero(tmp_path):
    folder = Path(__file__).parents[2] / "estimation/reference/ratio_trees"
    sample = pd.read_csv(folder / "sample.csv")
    sample.assign(counted=sample["counted"].mask(sample.index == 2)).to_csv(tmp_path / "blank.csv", index=False)
    sample.drop(2).to_csv(tmp_path / "without.csv", index=False)
    blank, without = (
        pd.read_csv(
            io.StringIO(
                invoke("estimate", "trees", "--sample", tmp_path / name, "--strata", folder / "strata.csv").ok()
            )
        )
        for name in ("blank.csv", "without.csv")
    )
    assert blank["value"][0] == without["value"][0]
    assert blank["response_rate"][0] < 1
