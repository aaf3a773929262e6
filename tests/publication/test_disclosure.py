import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.estimation.table import counted, figures, finish
from eo_stats.publication.disclosure import suppress

NESTING = pd.DataFrame({"territory": "T", "epci": list("AAABBBCC"), "commune": list("abcdefgh")})


@given(
    st.lists(
        st.dictionaries(st.sampled_from("123456"), st.sampled_from([1, 2, 3, 40]), max_size=5), min_size=8, max_size=8
    )
)
def test_no_revealing_figure_is_published_or_can_be_worked_out(communes):
    owners = [
        (number, holding)
        for number, trees in enumerate(communes)
        for holding, count in trees.items()
        for _ in range(count)
    ]
    units = NESTING.iloc[[number for number, _ in owners]].assign(holding=[holding for _, holding in owners])
    parts = [
        figures(
            codes := NESTING[level].unique(),
            ["total"],
            counted(units[level].value_counts().reindex(codes, fill_value=0).to_numpy(float)[:, None]),
            level=level,
        )
        for level in NESTING
    ]
    table = suppress(finish(parts), units, NESTING)
    members = np.array([NESTING[row.level] == row.territory for row in table.itertuples()], float)
    shown = members[table["value"].notna()]
    for row, member in zip(table.itertuples(), members, strict=True):
        shares = units[units[row.level] == row.territory]["holding"].value_counts(normalize=True)
        if len(shares) and (len(shares) < 3 or shares.max() > 0.85):
            assert row.quality == "suppressed"
            assert np.linalg.matrix_rank(np.vstack([shown, member])) > (
                np.linalg.matrix_rank(shown) if len(shown) else 0
            )


def test_nothing_is_hidden_without_need():
    units = NESTING.loc[NESTING.index.repeat(3)].assign(holding=list("123") * 8)
    table = finish([figures(NESTING["commune"], ["total"], counted(np.full((8, 1), 3.0)), level="commune")])
    assert suppress(table, units, NESTING)["value"].notna().all()
