"""What surrounds every task: its messages and its failure are reported, and a cancellation stops it."""

import functools
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, EoStatsError, redact
from eo_stats.core.languages import Names, both
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.parallel import bound_library_threads
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration import overrides
from eo_stats.orchestration.context import context, dag_run, run_folder, run_period, run_workspace
from eo_stats.orchestration.local import COMMAND_PREFIX
from eo_stats.orchestration.notifications import CAUSE, DOING, DONE
from eo_stats.pipeline.product import Product

# Each report of progress is a write to Airflow's database.
_PROGRESS_SECONDS = 3


def guarded[**Arguments, Result](
    work: Callable[Arguments, Result], product: Product | None
) -> Callable[Arguments, Result]:
    """Report a failure to whoever listens, and spare Airflow the retries that cannot help.

    Args:
        work: The task's function.
        product: The one whose run a failure is recorded against, if there is one.
    """

    @functools.wraps(work)
    def task(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        reuse_freed_memory()
        bound_library_threads()
        # Airflow's own handler would let the task of a cancelled run work on until it is killed.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _require_commands_settings()
        try:
            with _relaying():
                return work(*args, **kwargs)
        except AirflowFailException, AirflowSkipException:
            raise
        except EoStatsError as error:
            progress.tell("error", str(error))
            _report(error.messages, product)
            if not error.transient:
                raise AirflowFailException(str(error)) from None
            _announce_retry()
            raise
        except Exception as error:
            progress.tell("crash", f"{work.__name__} stopped on {type(error).__name__}: {error}")
            reason = both(
                "{task} stopped on {error}. The task's log has the details.",
                "{task} s'est arrêtée sur l'erreur {error}. Le journal de la tâche en donne le détail.",
                task=work.__name__,
                error=type(error).__name__,
            )
            _report(reason, product)
            _announce_retry()
            raise

    return task


def require_running() -> None:
    """Stop if the run has been cancelled. Airflow itself notices only at the task's next heartbeat."""
    run = dag_run()
    if context()["ti"].get_dagrun_state(run.dag_id, run.run_id) != "running":
        raise AirflowFailException("The run has been cancelled.")


def _require_commands_settings() -> None:
    expected = (dag_run().conf or {}).get(overrides.PARAMETER)
    if expected and not context()["task"].upstream_task_ids:
        try:
            overrides.require_same(run_workspace(), expected)
        except ConfigError as error:
            context()["ti"].xcom_push(CAUSE, str(error))
            raise AirflowFailException(str(error)) from None


@contextmanager
def _relaying() -> Iterator[None]:
    """Leave the task's messages in XComs, if a command is following its run."""
    instance = context()["ti"]
    done: list[str] = []
    last = time.monotonic()

    def relay(kind: str, message: str) -> None:
        nonlocal last
        if kind == "done":
            done.append(redact(message))
            instance.xcom_push(DONE, done)
        elif kind == "doing" and time.monotonic() - last > _PROGRESS_SECONDS:
            last = time.monotonic()
            instance.xcom_push(DOING, redact(message))

    if not dag_run().run_id.startswith(COMMAND_PREFIX):
        yield
        return
    progress.listeners.append(relay)
    try:
        yield
    finally:
        progress.listeners.remove(relay)


def _announce_retry() -> None:
    instance = context()["ti"]
    if instance.try_number <= instance.max_tries:
        progress.tell("retry", "The task will be tried again.")


def _report(reason: Names, product: Product | None) -> None:
    """Leave the reason for the notification and, unless the month or the store is at fault, for the calendar."""
    from eo_stats.pipeline.failures import FailedRuns

    instance = context()["ti"]
    instance.xcom_push(CAUSE, reason[0])
    with suppress(EoStatsError):
        if product:
            FailedRuns(Workspace.locate(run_folder()).store, product.key).record(run_period(), reason, dag_run().run_id)
