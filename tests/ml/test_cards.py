import pytest

from eo_stats.core.errors import ModelError
from eo_stats.ml.card import FORMAT
from eo_stats.ml.serialisation import parse_card
from tests.earth.models.test_inference import card


@pytest.mark.parametrize(("number", "remedy"), [(1, "Train it again"), (FORMAT + 1, "Upgrade this one")])
def test_a_card_of_a_format_that_is_not_read_is_refused(number, remedy):
    text = card("trees", "compact", format=number).model_dump_json().encode()
    with pytest.raises(ModelError, match=f"trees/1 was trained .* {remedy}"):
        parse_card(text, "trees/1")
