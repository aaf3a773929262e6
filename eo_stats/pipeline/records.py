"""What the stages pass to one another through the store. Their keys are part of the stored format."""

from typing import Any, NotRequired, TypedDict

from eo_stats.publication.records import Lineage, SampleRecord


class FrozenSettings(TypedDict):
    """What a plan keeps of the workspace.

    Attributes:
        settings: As they are written, without secrets.
        tables: The `key` and the `checksum` of the copy of each small file that they name.
        layers: The `version` and the `content` of each larger one.
    """

    settings: dict[str, Any]
    tables: dict[str, dict[str, str]]
    layers: dict[str, dict[str, str]]


class PlanRecord(TypedDict):
    """What every plan holds. A product extends it with what its stages need.

    Attributes:
        product: Its key.
        period: The month.
        home: The workspace's folder when the run was planned.
        frozen: The settings then. Format 1 had none.
        batches: How many there are, if the plan does not work that out.
        sample: The version to use, or None for no sample, when a month is estimated again. It is never stored.
    """

    product: str
    period: str
    home: NotRequired[str]
    frozen: NotRequired[FrozenSettings]
    batches: NotRequired[int]
    sample: NotRequired[int | None]


class ModelRecord(TypedDict):
    """The metadata of a model's copy in the store.

    Attributes:
        label: As users name it: `land-cover/3`.
        run_id: The MLflow run that trained it.
        layer: For results from elsewhere, which have no weights, the settings that name them.
        inputs: A fingerprint of those results.
    """

    label: str
    run_id: str
    layer: NotRequired[dict[str, Any]]
    inputs: NotRequired[str]


class Merged(TypedDict):
    """The metadata of `Product.merge`'s output. `model` is the key of the stored model."""

    model: str


class Observations(TypedDict):
    """The metadata of `Product.observe`'s output.

    Attributes:
        sample: The sample, if the month has labels.
        exists: Without labels, whether the product has a sample all the same, so that figures are provisional.
        since: The month from which change is measured.
        unconfirmed: How many apparent changes since then await another reading.
        learnt: Whether units of the sample are in the model's training set.
        by_map: Whether the model's results are those that stratified the sample.
    """

    sample: SampleRecord | None
    exists: NotRequired[bool]
    since: NotRequired[str | None]
    unconfirmed: NotRequired[int]
    learnt: NotRequired[bool]
    by_map: NotRequired[bool]


class Results(TypedDict):
    """The metadata of `Product.estimate`'s output.

    Attributes:
        lineage: What its table was made from.
        substance: A content hash of the table and of those inputs.
        layers: The key of each table of confidential details.
    """

    lineage: Lineage
    substance: str
    layers: dict[str, str]
