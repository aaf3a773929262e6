"""A product's stages as Airflow's tasks, and the two tasks that only a schedule needs."""

import inspect
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from eo_stats.core import progress
from eo_stats.core.periods import Month, Year
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.context import context, dag_run, run_folder, run_period, run_workspace
from eo_stats.orchestration.guard import guarded, require_running
from eo_stats.pipeline.flows import Stage
from eo_stats.pipeline.job import Job
from eo_stats.pipeline.product import Product, product_named

if TYPE_CHECKING:
    from eo_stats.publication.vintages import Vintage

_PLANNED = "planned"


class AirflowJob(Job):
    """The request of the running task's DAG run."""

    def workspace(self) -> Workspace:
        """Return the workspace, unless another one has the same store."""
        return run_workspace()

    def period(self) -> Month:
        """Return the month of the run's logical date, unless it is manual and asks for another."""
        return run_period()

    def note_planning(self, when: float) -> None:
        """Leave the time in an XCom."""
        context()["ti"].xcom_push(_PLANNED, when)

    def planned(self) -> float | None:
        """Take it from there."""
        return context()["ti"].xcom_pull(f"preprocessing.{task_id(self.product, 'plan_run')}", key=_PLANNED)

    def confirm(self) -> None:
        """Ask Airflow whether the run goes on."""
        require_running()

    def is_scheduled(self) -> bool:
        """Tell from the run's type."""
        return dag_run().run_type == "scheduled"

    def announce(self, vintage: Vintage, years: Sequence[Year]) -> None:
        """Describe the vintage in the event of the DAG's asset."""
        where = {"period": str(vintage.period), "vintage": vintage.number, "folder": vintage.store.href(vintage.key)}
        context()["outlet_events"][context()["outlets"][0]].extra = where | {"years": list(map(str, years))}


def task_id(product: Product, stage: str) -> str:
    """Return the name of a stage's task."""
    return product.task_ids.get(stage, stage)


def as_task(stage: Stage, name: str, product: Product | None) -> Callable[..., Any]:
    """Return a stage as a task's function. Without a product, it takes the one in the run's parameters."""

    def work(**results: Any) -> Any:
        parameters = context()["params"]
        own = product or product_named(parameters["product"])
        return stage(AirflowJob(own, run_folder(), parameters, dag_run().run_id), **results)

    # Airflow reads a task's arguments from its signature, and would hand its whole context to `**results`.
    arguments = list(inspect.signature(stage).parameters.values())[1:]
    work.__dict__["__signature__"] = inspect.Signature(arguments)
    work.__name__ = name
    work.__doc__ = stage.__doc__
    return guarded(work, product if stage is not find_revisions else None)


def wait_for_inputs(job: Job) -> bool:
    """Tell whether the providers have had their time to deliver the month's last inputs. Only the schedule waits."""
    if not job.is_scheduled():
        return True
    due = dag_run().data_interval_end + timedelta(days=job.workspace().settings.schedule.wait_days)
    progress.doing(f"Late inputs are awaited until {due:%Y-%m-%d %H:%M} UTC")
    return datetime.now(UTC) >= due


def find_revisions(job: Job) -> list[dict[str, str]]:
    """Return the parameters of a run for each recent month whose inputs have changed. Only the schedule revises."""
    if not job.is_scheduled():
        return []
    return [{"period": str(month)} for month in job.product.months_to_revise(job.workspace(), job.period())]
