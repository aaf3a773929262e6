"""Publishing a run's results."""

import time
from collections.abc import Callable

from eo_stats.core import progress
from eo_stats.core.parquet import read_frame
from eo_stats.pipeline.failures import FailedRuns
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Results
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.publisher import Publisher, Submission
from eo_stats.publication.records import VintageDetails
from eo_stats.publication.vintages import TABLE, Vintage, Vintages


def publish(
    product: Product,
    plan: Run,
    results_key: str,
    run_id: str = "",
    planned: float | None = None,
    confirm: Callable[[], None] = lambda: None,
) -> Vintage:
    """Publish the results, unless the current vintage has them or has later ones, and return the current vintage.

    Args:
        product: Whose results they are.
        plan: The run.
        results_key: Its results.
        run_id: Its name in Airflow.
        planned: When it began to choose its inputs, in seconds since 1970.
        confirm: Raises if the run has been cancelled.
    """
    results = plan.store.output(results_key, Results)
    vintage = Vintages(plan.store, plan.product).current(plan.period)
    samples = Samples(plan.store, plan.product)
    samples.require_whole(plan.period, vintage.record.get("label_records", {}) if vintage else {})
    record: VintageDetails = {
        "dag_run": run_id,
        "label_records": samples.records(plan.period),
        "layers": results.metadata["layers"],
    }
    submission = Submission(product.content_hash(plan, results), planned or time.time(), record, confirm)
    if vintage and (reason := Publisher(plan.store, product.presentation).reason_to_keep(vintage, submission)):
        said = f"{reason}: vintage {vintage.number} of {plan.period} stands."
    else:
        progress.doing(f"Publishing {plan.period}")
        draft = product.draft(plan, read_frame(plan.store, results.file(TABLE)), results)
        vintage = product.publish(plan, draft, submission)
        said = f"Published vintage {vintage.number} of {plan.period}."
    product.catalogue(plan.opened, vintage)
    FailedRuns(plan.store, plan.product).record(plan.period, None, run_id)
    progress.done(said)
    return vintage
