"""What the store's records of samples and vintages hold. Their keys are part of the stored format."""

from typing import Any, NotRequired, TypedDict

from eo_stats.core.errors import InputError

_LONGEST_REASON = 1000


class SceneRecord(TypedDict):
    """An image that was read. `acquired` is an ISO date, and `href` is confidential."""

    id: str
    source: str
    sensor: str
    acquired: str
    href: NotRequired[str]
    note: str


class ImageryLineage(TypedDict):
    """The imagery behind some figures.

    Attributes:
        scenes: Those that were read, the oldest first.
        coverage: The share of the territory that they show, from 0 to 1.
        month_coverage: Likewise, without the earlier months that fill gaps.
        left_out: The `id`, `source` and `acquired` of each scene that could not be used, and the `reason`.
    """

    scenes: list[SceneRecord]
    coverage: float
    month_coverage: float
    left_out: NotRequired[list[dict[str, str]]]


class ModelLineage(TypedDict):
    """The model behind some figures: its version, its MLflow run, the `key` of its copy, and part of its card."""

    label: str
    run_id: str
    key: str
    architecture: str
    encoder: str
    scores: dict[str, float]
    origin: NotRequired[str]


class AlertsRecord(TypedDict):
    """What a draw of alerts was added to.

    Attributes:
        panel: The version of the product's sample.
        since: The month in which that was last labelled.
        pixels: The key of the draw's strata, tile by tile.
        covered: The stratum of each of the panel's units that lies in one.
    """

    panel: int
    since: str
    pixels: str
    covered: dict[str, str]


class SampleOrigin(TypedDict):
    """Where a sample comes from.

    Attributes:
        origin: `run`, `command`, `survey` or `alerts`.
        period: The month whose results it was drawn on.
        design: Its settings, with the seed.
        crs: That of its units' coordinates, if they have some.
        territory: The identity of the territory that it was drawn in.
        map: The key and the digest of each tile of the map that stratified it. Format 1 has the key alone.
        alerts: For a draw of alerts.
    """

    origin: str
    period: NotRequired[str]
    design: NotRequired[dict[str, Any]]
    crs: NotRequired[str]
    territory: NotRequired[str]
    map: NotRequired[dict[str, list[str]] | dict[str, str] | None]
    alerts: NotRequired[AlertsRecord]


class SampleRecord(SampleOrigin):
    """One version of a sample. `key` is the folder of its units and strata, and `drawn` a time."""

    number: int
    key: str
    has_strata: bool
    drawn: str


class DisclosureRecord(TypedDict):
    """What disclosure control was applied.

    Attributes:
        unit: What a figure must not single out, such as a holding.
        holdings: A digest of the layer of holdings, if there is one.
        checked: Whether the table was audited.
        all_identified: Whether nearly all the area has a known unit.
        unidentified_share: The share that has none, which is confidential.
    """

    unit: str
    holdings: str | None
    checked: bool
    all_identified: bool
    unidentified_share: NotRequired[float]


class AnchorRecord(TypedDict):
    """The labelled month that a nowcast starts from.

    Attributes:
        period: The month.
        vintage: The number of its vintage.
        sample: That of its sample.
        slope: The share of the mapped change that is added; None if another model made that month's map.
    """

    period: str
    vintage: int
    sample: int
    slope: float | None


class SourceRecord(TypedDict):
    """A vintage that another is made from: its `period`, its `vintage` number, and its public `folder` then."""

    period: str
    vintage: int
    folder: str


class PartRecord(SourceRecord):
    """One of the territories that were added up.

    Attributes:
        code: Its code in the table.
        name: Its name.
        month: The month that its figures describe.
        kind: `estimate`, `nowcast` or `map count`.
        model: Its model's version.
        reason: Why its vintage was made, if that was said.
    """

    code: str
    name: str
    month: str
    kind: str
    model: str
    reason: str | None


class CombinationRecord(TypedDict):
    """What a table of several territories was made from.

    Attributes:
        parts: The territories.
        level: What they are called in the table.
        levels: The levels of their own zones that it also has.
        left_out: The indicators that could not be added up.
    """

    parts: list[PartRecord]
    level: str
    levels: list[str]
    left_out: list[str]


class AgreementRecord(TypedDict):
    """How many units two interpreters read and, if those are enough, how well they agree."""

    twice: int
    agreement: NotRequired[float]
    kappa: NotRequired[float | None]


class LineageDetails(TypedDict, total=False):
    """What a product adds to the lineage.

    Attributes:
        imagery: The scenes, if it reads any.
        classes: The fields of each class of its nomenclature.
        confusion: The estimated shares of the area, by true class (rows) and mapped class (columns).
        lonely_strata: How many strata have a single labelled unit.
        real_change: The share of the mapped change that the panel showed to be real.
        unconfirmed: How many apparent changes await another reading.
        anchor: In a month without labels, the one that its figures are carried from.
        worth: The regression coefficient of each auxiliary variable.
        disclosure: The control applied, if its subject is protected.
        reference: For a year, the vintage of the month that its levels describe.
        combination: For several territories, their vintages.
        agreement: That of the interpreters, if the period has labels.
    """

    imagery: ImageryLineage
    classes: list[dict[str, Any]]
    confusion: list[list[float]]
    lonely_strata: int
    real_change: float
    unconfirmed: int
    anchor: AnchorRecord
    worth: dict[str, float]
    disclosure: DisclosureRecord | None
    reference: SourceRecord
    combination: CombinationRecord
    agreement: AgreementRecord


class Lineage(LineageDetails):
    """All that some figures were made from.

    Attributes:
        name: The workspace's.
        simulated: Whether its data is simulated.
        credits: Those of its data.
        eo_stats: The release that made the figures.
        plan: The key of the run's plan.
        map: The key of the model's merged results.
        model: That model.
        sample: The sample, if the period had labels.
        since: The month from which change is measured.
        settings: The product's, which are confidential.
    """

    name: str
    simulated: bool
    credits: list[str]
    eo_stats: str
    plan: str
    map: str
    model: ModelLineage
    sample: SampleRecord | None
    since: str | None
    settings: NotRequired[dict[str, Any]]


class ConfidentialFiles(TypedDict):
    """A vintage's confidential folder, and the names of its files."""

    folder: str
    files: list[str]


class VintageDetails(TypedDict, total=False):
    """What a run and its product add to a vintage's record.

    Attributes:
        dag_run: The run's name in Airflow.
        label_records: For each version of the sample, the number of its last record of the month's labels.
        earlier_label_records: The same for the month from which change is measured.
        layers: The key of each table of confidential details.
        territory: The key of the zones' outlines.
        levels: The levels of those zones.
        reason: Why the vintage was made, in the user's words.
    """

    dag_run: str
    label_records: dict[str, int]
    earlier_label_records: dict[str, int]
    layers: dict[str, str]
    territory: str
    levels: list[str]
    reason: str


def checked_reason(text: str | None) -> str | None:
    """Return a reason on one line, or None if it is blank."""
    reason = " ".join("".join(own if own.isprintable() else " " for own in text or "").split())
    if len(reason) > _LONGEST_REASON:
        raise InputError(f"The reason has {len(reason):,} characters. Shorten it to {_LONGEST_REASON:,}.")
    return reason or None


def authored(run_id: str, reason: str | None) -> VintageDetails:
    """Return the part of a vintage's record that says what made it, and why."""
    reason = checked_reason(reason)
    return {"dag_run": run_id, "reason": reason} if reason else {"dag_run": run_id}


class VintageRecord(VintageDetails):
    """One publication.

    Attributes:
        product: Its key.
        period: The month, or the year.
        number: 1 for the period's first publication.
        folder: Its public folder.
        files: The size of each file there, in bytes.
        confidential: Its confidential side. Format 1 had none.
        substance: A content hash of all that decided it.
        published: The time.
        planned: When its run began to choose its inputs, in seconds since 1970.
        lineage: What may be public of its lineage.
        withdrawn: When figures or files were last withdrawn from it.
        replaced: The public folder that it had until then.
    """

    product: str
    period: str
    number: int
    folder: str
    files: dict[str, int]
    confidential: NotRequired[ConfidentialFiles]
    substance: str
    published: str
    planned: NotRequired[float]
    lineage: Lineage
    withdrawn: NotRequired[str]
    replaced: NotRequired[str]
