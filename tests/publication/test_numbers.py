import math

import pytest

from eo_stats.publication.numbers import number, plain_number


@pytest.mark.parametrize(
    ("value", "unit", "plain", "french"),
    [
        (12345.6, "ha", "12,346", "12\u202f346"),
        (-12.34, "ha", "-12.3", "\u221212,3"),
        (0.012, "ha", "0.012", "0,012"),
        (-1e-9, "ha", "0.0", "0,0"),
        (12.3, "trees", "12", "12"),
        (0.1234, "ratio", "12.3 %", "12,3\u202f%"),
        (-1e-9, "1/year", "0.0 %", "0,0\u202f%"),
    ],
)
def test_a_figure_has_the_digits_that_it_deserves(value, unit, plain, french):
    assert (plain_number(value, unit), number(value, unit, language="fr")) == (plain, french)


def test_an_unknown_figure_is_a_dash():
    assert number(None) == number(math.nan) == "\u2013"
