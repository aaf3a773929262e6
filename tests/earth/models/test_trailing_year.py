"""The average of a pixel's class probabilities over the months."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.earth.models.segmentation.trailing_year import UNSEEN_MONTH, average_since_change

SEEN = {"F": [0.9, 0.05, 0.05], "B": [0.1, 0.8, 0.1], "g": [0.4, 0.1, 0.5], "-": [np.nan] * 3}


def averaged(months, weights=None):
    """Return the probabilities of one pixel, whose months are letters, the latest last: forest, bare, grass, cloud."""
    stack = np.array([SEEN[letter] for letter in reversed(months)], np.float32)[..., None]
    return average_since_change(stack, weights or [1] * len(months))[:, 0]


@pytest.mark.parametrize(
    ("months", "shown"),
    [
        ("F", "F"),
        ("FFFFFFFFFFBB", "F"),
        ("FFFFFFFFFBBB", "B"),
        ("FFFFFB--B-B-", "B"),
        ("FFFFFFFFF-BB", "F"),
        ("FFFBBBFFFFFF", "F"),
        ("F-----------", "F"),
    ],
)
def test_a_change_shows_from_its_third_clear_month(months, shown):
    assert averaged(months).argmax() == np.argmax(SEEN[shown])


def test_a_changed_pixel_forgets_what_it_was():
    assert averaged("FFFFFFFBBBBB") == pytest.approx(SEEN["B"])


def test_a_season_of_doubt_is_no_change():
    assert averaged("FFFFFFFFgggg").argmax() == 0


def test_months_that_the_model_never_saw_hardly_count_and_start_no_change():
    assert averaged("FFBBBBB", [UNSEEN_MONTH] * 5 + [1, 1]).argmax() == 0


def test_a_pixel_that_no_month_shows_has_no_class():
    assert np.isnan(averaged("-----")).all()


@given(st.integers(0, 2**16), st.integers(1, 12))
def test_probabilities_add_up_and_no_pixel_depends_on_another(seed, months):
    rng = np.random.default_rng(seed)
    stack = rng.dirichlet([0.1] * 4, (months, 30)).transpose(0, 2, 1).astype(np.float32)
    stack[1:] = np.where(rng.random((months - 1, 1, 30)) < 0.3, np.nan, stack[1:])
    mean = average_since_change(stack, [1] * months)
    assert mean.sum(0) == pytest.approx(1, abs=1e-5)
    assert average_since_change(stack[..., 7:8], [1] * months)[:, 0] == pytest.approx(mean[:, 7], abs=1e-6)
