import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.core.csv_output import to_csv
from eo_stats.core.errors import InputError
from eo_stats.core.nomenclatures import built_in, load_nomenclature
from eo_stats.core.tables import read_table


@given(
    st.lists(st.integers(0, 10**9), min_size=1, max_size=6),
    st.sampled_from(
        [(",", ".", ""), (";", ",", " "), (";", ",", "."), ("\t", ".", ","), ("\t", ",", "\u202f"), (";", ".", "'")]
    ),
    st.sampled_from(["", "A title\n\n"]),
)
def test_numbers_read_the_same_in_every_convention(cents, convention, title):
    delimiter, decimal, thousands = convention
    cells = [f"{value / 100:_.2f}".replace(".", decimal).replace("_", thousands) for value in cents]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        path.write_text(f"{title}Code{delimiter}Area (ha)\n" + "".join(f"x{delimiter}{cell}\n\n" for cell in cells))
        assert read_table(path, ["area_ha"]).numbers("area_ha").tolist() == [value / 100 for value in cents]


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"notes": ["read me"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame({"Code": ["01", 2], "Area": [1.234, 5]}).to_excel(book, sheet_name="Data", startrow=3, index=False)
    table = read_table(tmp_path / "book.xlsx", ["code", "area"])
    assert table.texts("code").to_dict() == {5: "01", 6: "2"}
    assert table.numbers("area").tolist() == [1.234, 5]


def test_three_decimals_after_a_lone_comma_are_ambiguous(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\nx;1,234\n")
    with pytest.raises(InputError, match=r"row 2.*1,234"):
        read_table(tmp_path / "t.csv", ["b"]).numbers("b")


def test_formulas_are_written_as_text_and_negative_numbers_as_numbers():
    assert (
        to_csv(pd.DataFrame({"name": ["=1+1", "@x", "ok"], "value": [-1.5, None, 0]}))
        == b"name,value\n'=1+1,-1.5\n'@x,\nok,0\n"
    )


@pytest.mark.parametrize("name", built_in())
def test_built_in_nomenclatures_have_distinct_values(name):
    classes = load_nomenclature(name).classes
    assert len({category.value for category in classes}) == len(classes) > 5


def test_a_users_nomenclature_keeps_its_codes_as_text(tmp_path):
    (tmp_path / "own.csv").write_text("Code;Libellé;Role\n01;Bâti;Artificial\n02;Bois;\n")
    first, second = load_nomenclature(str(tmp_path / "own.csv")).classes
    assert (first.code, first.value, first.label_fr, first.role, second.role) == ("01", 1, "Bâti", "artificial", "")
