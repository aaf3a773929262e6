"""What the workbook and the quality report say of a vintage's making. They read its lineage only through this."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from eo_stats.core.languages import Names, both
from eo_stats.estimation.table import MAP_COUNT, NOWCAST, REFERENCE_MONTH
from eo_stats.publication.dates import period_names
from eo_stats.publication.draft import Draft
from eo_stats.publication.records import AgreementRecord, AnchorRecord, ImageryLineage
from eo_stats.publication.vintages import kinds_of, now


@dataclass(frozen=True)
class Facts:
    """Whatever a lineage lacks, as those of earlier releases may, is None or empty.

    Attributes:
        name: The territory's.
        simulated: Whether the data is.
        credits: Those of the data.
        labelled: Whether the period has labels of its own.
        caveat: Otherwise, the quality flag that says what its figures are.
        reference: For a year, a sentence on the month or the months that its levels describe.
        anchor: The labelled month that its figures are carried from, if it has none.
        imagery: The scenes and their coverage.
        classes: The nomenclature.
        agreement: That of the interpreters.
        unconfirmed: How many apparent changes await another reading.
        published: The day of publication.
        delay: The days from the end of the period until then.
    """

    name: str
    simulated: bool
    credits: list[str]
    labelled: bool
    caveat: str | None
    reference: Names | None
    anchor: AnchorRecord | None
    imagery: ImageryLineage | None
    classes: list[dict[str, Any]]
    agreement: AgreementRecord | None
    unconfirmed: int | None
    published: date
    delay: int

    @classmethod
    def of(cls, draft: Draft) -> Facts:
        """Read them from a draft."""
        lineage = draft.lineage
        published = date.fromisoformat((draft.published or now())[:10])
        kinds = kinds_of(lineage)
        return cls(
            name=lineage["name"],
            simulated=lineage["simulated"],
            credits=lineage["credits"],
            labelled=kinds == {"estimate"},
            caveat=MAP_COUNT if "map count" in kinds else NOWCAST if "nowcast" in kinds else None,
            reference=_reference(draft),
            anchor=lineage.get("anchor"),
            imagery=lineage.get("imagery"),
            classes=lineage.get("classes", []),
            agreement=lineage.get("agreement"),
            unconfirmed=lineage.get("unconfirmed"),
            published=published,
            delay=(published - draft.covers.last_day).days,
        )


def _reference(draft: Draft) -> Names | None:
    if REFERENCE_MONTH not in draft.table:
        return None
    first, _, last = draft.table[REFERENCE_MONTH].iloc[0].partition("/")
    if not last:
        return both("Reference month: {month}", "Mois de référence : {month}", month=period_names(first))
    months = {"month": period_names(first), "last": period_names(last)}
    return both("Reference months: from {month} to {last}", "Mois de référence : de {month} à {last}", **months)
