"""The order of the stages, written once: Airflow builds its DAGs from it, and one process can follow it directly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from eo_stats.pipeline import stages
from eo_stats.pipeline.job import Job

#: Takes a job, then the results of earlier stages by name.
Stage = Callable[..., Any]


class Executor(Protocol):
    """Runs stages, or declares them as tasks. A result is a key of the store, or what stands for one in a DAG."""

    def run(self, stage: Stage, *, after: Any = None, **results: Any) -> Any:
        """Run a stage once. `after` is a result that it does not take, but must wait for."""

    def run_each(self, stage: Stage, batches: Any, /, **results: Any) -> Any:
        """Run a stage for each `batch`, and return all their results."""


@dataclass(frozen=True)
class InProcess:
    """Runs each stage at once, in this process."""

    job: Job

    def run(self, stage: Stage, *, after: Any = None, **results: Any) -> Any:
        """Run a stage once."""
        return stage(self.job, **results)

    def run_each(self, stage: Stage, batches: Any, /, **results: Any) -> Any:
        """Run a stage for each batch in turn."""
        return [stage(self.job, batch=batch, **results) for batch in batches]


def production(executor: Executor) -> Any:
    """Produce and publish a month, and return the key of its current vintage."""
    plan = executor.run(stages.plan_run)
    batches, inputs = preprocessing(executor, plan)
    model = executor.run(stages.resolve_model, after=inputs, plan=plan)
    return executor.run(stages.publish, plan=plan, results=estimation(executor, plan, batches, inputs, model))


def preprocessing(executor: Executor, plan: Any, after: Any = None) -> tuple[Any, Any]:
    """Prepare and check a plan's inputs, and return its batches and the key of those inputs."""
    batches, prepared = _prepared(executor, plan, after)
    return batches, executor.run(stages.check, plan=plan, batches=prepared)


def estimation(executor: Executor, plan: Any, batches: Any, inputs: Any, model: Any) -> Any:
    """Go from inputs and a model to the key of an indicator table."""
    predicted = executor.run_each(stages.predict, batches, plan=plan, inputs=inputs, model=model)
    merged = executor.run(stages.merge, plan=plan, inputs=inputs, model=model, batches=predicted)
    observed = executor.run(stages.observe, plan=plan, merged=merged)
    return executor.run(stages.estimate, plan=plan, merged=merged, observed=observed)


def training(executor: Executor) -> Any:
    """Train and register a model, and return its version."""
    plan = executor.run(stages.plan_training)
    return executor.run(stages.train, plan=plan, batches=_prepared(executor, plan)[1])


def comparison(executor: Executor) -> Any:
    """Compare models on a month's sample, and return the comparison's number."""
    plan = executor.run(stages.plan_comparison)
    models = executor.run(stages.resolve_candidates, plan=plan)
    # A misspelt name fails before any input is read.
    batches, inputs = preprocessing(executor, plan, after=models)
    predicted = executor.run_each(stages.predict_each, batches, plan=plan, inputs=inputs, models=models)
    return executor.run(stages.compare, plan=plan, inputs=inputs, models=models, batches=predicted)


def _prepared(executor: Executor, plan: Any, after: Any = None) -> tuple[Any, Any]:
    batches = executor.run(stages.list_batches, after=after, plan=plan)
    return batches, executor.run_each(stages.prepare, batches, plan=plan)
