import numpy as np
import pandas as pd
import pytest

from eo_stats.core.errors import InputError
from eo_stats.earth.land_use.population import population_growth

REGION = {"territory": pd.Series(["84"]), "departement": pd.Series(["01", "26"])}
AIN_DROME = "01,2020,600\n01,2024,660\n26,2020,500\n26,2024,500\n"
VAUCLUSE = "84,2020,560\n84,2024,700\n"


def growth(tmp_path, text, codes=REGION):
    (tmp_path / "people.csv").write_text(text)
    found = population_growth(tmp_path / "people.csv", codes, 2020, 2024)
    return {level: np.exp(4 * own).round(6).tolist() for level, own in found.items()}


def at(level, rows):
    return "".join(f"{level},{row}\n" for row in rows.split())


def test_a_region_does_not_take_the_growth_of_the_departement_of_its_number(tmp_path):
    national = "NIVGEO,CODGEO,Année,Population\n" + at("DEP", AIN_DROME + VAUCLUSE)
    assert growth(tmp_path, national) == {"territory": [round(1160 / 1100, 6)], "departement": [1.1, 1]}
    assert growth(tmp_path, national + at("Territoire", "84,2020,1000 84,2024,1020"))["territory"] == [1.02]


@pytest.mark.parametrize(
    ("text", "codes", "words"),
    [
        (AIN_DROME + VAUCLUSE, REGION, "more people than the territory"),
        (AIN_DROME + VAUCLUSE, {"territory": pd.Series(["84"])}, "a région and of a département"),
        (
            VAUCLUSE,
            {"territory": pd.Series(["FR"]), "region": pd.Series(["84", "93"]), "dep": pd.Series(["84", "13"])},
            "both",
        ),
        (VAUCLUSE * 2, REGION, "twice"),
    ],
)
def test_a_code_that_could_be_another_zones_needs_its_level(tmp_path, text, codes, words):
    with pytest.raises(InputError, match=f"people.csv.*{words}.*'level'"):
        growth(tmp_path, "code,year,population\n" + text, codes)


def test_a_table_without_levels_serves_where_its_codes_are_plain(tmp_path):
    codes = {"territory": pd.Series(["26"]), "commune": pd.Series(["26001", "26002"])}
    text = "code,year,population\n" + AIN_DROME + "26001,2020,10\n26001,2024,12\n"
    assert growth(tmp_path, text, codes) == {"territory": [1], "commune": [1.2, pytest.approx(np.nan, nan_ok=True)]}


def test_a_territory_listed_under_another_level_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="level 'territory'"):
        growth(tmp_path, "level,code,year,population\n" + at("DEP", VAUCLUSE), {"territory": pd.Series(["84"])})
