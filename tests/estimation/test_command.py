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


def test_an_input_is_never_overwritten(tmp_path):
    estimate(tmp_path, SAMPLE, STRATA, "--out", tmp_path / "sample.csv").refused("one of the inputs")


def test_a_plot_without_a_count_is_not_a_zero(tmp_path):
    folder = Path(__file__).parent / "reference/ratio_trees"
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
