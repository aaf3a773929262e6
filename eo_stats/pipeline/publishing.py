"""Publishing a run's results."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from eo_stats.core import progress
from eo_stats.core.parquet import read_frame
from eo_stats.pipeline.failures import FailedRuns
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Results
from eo_stats.pipeline.revision_causes import label_records, revision_causes
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.agreement import recorded_agreement
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.publisher import Publisher, Submission
from eo_stats.publication.records import authored
from eo_stats.publication.vintages import TABLE, Vintage, Vintages


def publish(
    product: Product,
    plan: Run,
    results_key: str,
    run_id: str = "",
    planned: float | None = None,
    confirm: Callable[[], None] = lambda: None,
    reason: str | None = None,
) -> Vintage:
    """Publish the results, unless the current vintage has them or has later ones, and return the current vintage.

    Args:
        product: Whose results they are.
        plan: The run.
        results_key: Its results.
        run_id: Its name in Airflow.
        planned: When it began to choose its inputs, in seconds since 1970.
        confirm: Raises if the run has been cancelled.
        reason: Why it was run, to be published with a new vintage.
    """
    results = plan.store.output(results_key, Results)
    vintage = Vintages(plan.store, plan.product).current(plan.period)
    samples = Samples(plan.store, plan.product)
    samples.require_whole(plan.period, vintage.record.get("label_records", {}) if vintage else {})
    lineage = results.metadata["lineage"]
    record = authored(run_id, reason) | label_records(plan, lineage) | {"layers": results.metadata["layers"]}
    causes = partial(revision_causes, product, plan, results)
    submission = Submission(product.content_hash(plan, results), planned or time.time(), record, confirm, causes)
    if vintage and (kept := Publisher(plan.store, product.presentation).reason_to_keep(vintage, submission)):
        said = f"{kept}: vintage {vintage.number} of {plan.period} stands."
        said += " The reason is not published." * bool(reason)
    else:
        progress.doing(f"Publishing {plan.period}")
        table = read_frame(plan.store, results.file(TABLE))
        product.require_plausible(plan, table, lineage)
        draft = replace(product.draft(plan, table, results), reason=record.get("reason"))
        if product.sampling and (sample := draft.lineage["sample"]):
            agreement = recorded_agreement(plan.workspace, product.sampling, sample["number"], plan.period)
            draft = replace(draft, lineage=draft.lineage | {"agreement": agreement})
        vintage = product.publish(plan, draft, submission)
        said = f"Published vintage {vintage.number} of {plan.period}."
    product.catalogue(plan.opened, vintage)
    FailedRuns(plan.store, plan.product).record(plan.period, None, run_id)
    progress.done(said)
    return vintage
