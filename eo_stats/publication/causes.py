"""The causes of a revision, as columns beside it."""

from collections.abc import Sequence

import pandas as pd

from eo_stats.core.parquet import read_frame
from eo_stats.estimation.table import KEYS
from eo_stats.publication import revisions
from eo_stats.publication.vintages import Vintage, Vintages

LABELS = "from_labels"
IMAGERY = "from_imagery"
MODEL = "from_model"
SETTINGS = "from_settings"
CODE = "from_code"
SEVERAL = "from_several"
CAUSES = list(revisions.CAUSES)
#: In a vintage's confidential folder: the causes of every figure's revision, hidden or not.
FILE = "causes.parquet"
# Areas are raked until they agree to about this, in hectares.
_ROUNDING = 1e-7


def differences(before: pd.Series, steps: Sequence[tuple[str, pd.Series]], after: pd.Series) -> pd.DataFrame:
    """Return the `KEYS` and the `CAUSES` of the figures that have moved.

    Args:
        before: The earlier figures, indexed by `KEYS`.
        steps: Each cause, with the figures once it and those before it have had their effect.
        after: The revised figures.
    """
    parts = pd.DataFrame(0.0, after.index, CAUSES)
    reached = before.reindex(after.index)
    for cause, values in steps:
        values = values.reindex(after.index)
        parts[cause] += (values - reached).fillna(0)
        reached = values
    return parts[(parts.abs() > _ROUNDING).any(axis=1)].reset_index()


def stored_causes(vintage: Vintage) -> pd.DataFrame | None:
    """Return the causes of a vintage's revisions, if they were found."""
    has_file = FILE in vintage.confidential_files
    return read_frame(vintage.store, f"{vintage.confidential_key}/{FILE}") if has_file else None


def causes_since(vintage: Vintage, number: int) -> pd.DataFrame:
    """Return the causes of all the revisions from an earlier vintage of the same period up to this one."""
    vintages = Vintages(vintage.store, vintage.product)
    each = [stored_causes(vintages.get(vintage.covers, later)) for later in range(number + 1, vintage.number + 1)]
    found = [own for own in each if own is not None and len(own)]
    if not found:
        return pd.DataFrame(columns=[*KEYS, *CAUSES]).astype(dict.fromkeys(CAUSES, float))
    return pd.concat(found).groupby(KEYS, as_index=False, sort=False).sum()


def with_causes(changes: pd.DataFrame, causes: pd.DataFrame | None) -> pd.DataFrame:
    """Add the `CAUSES` to a table of revisions. They add up to each revision, and are empty where that is."""
    parts = pd.DataFrame(0.0, changes.index, CAUSES)
    if causes is not None and len(causes):
        parts = changes[KEYS].merge(causes, "left", KEYS)[CAUSES].fillna(0.0).set_axis(changes.index)
    parts[SEVERAL] += changes["revision"] - parts.sum(axis=1)
    return changes.join(parts.where(parts.abs() > _ROUNDING, 0.0).where(changes["revision"].notna(), axis=0))
