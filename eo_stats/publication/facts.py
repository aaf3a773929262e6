"""What the workbook and the quality report say of a vintage's making. They read its lineage only through this."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from eo_stats.publication.draft import Draft
from eo_stats.publication.records import AgreementRecord, AnchorRecord, ImageryLineage
from eo_stats.publication.vintages import now


@dataclass(frozen=True)
class Facts:
    """Whatever a lineage lacks, as those of earlier releases may, is None or empty.

    Attributes:
        name: The territory's.
        simulated: Whether the data is.
        credits: Those of the data.
        labelled: Whether the period has labels of its own.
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
        return cls(
            name=lineage["name"],
            simulated=lineage["simulated"],
            credits=lineage["credits"],
            labelled=lineage.get("sample") is not None,
            anchor=lineage.get("anchor"),
            imagery=lineage.get("imagery"),
            classes=lineage.get("classes", []),
            agreement=lineage.get("agreement"),
            unconfirmed=lineage.get("unconfirmed"),
            published=published,
            delay=(published - draft.period.last_day).days,
        )
