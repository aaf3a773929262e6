"""What a product is. DAGs, commands and the workbench are handed one, and never ask which it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from eo_stats.core import families
from eo_stats.core.errors import ConfigError, InputError, ModelError, listing, suggest
from eo_stats.core.periods import Month
from eo_stats.core.settings import ProductSettings, Settings
from eo_stats.core.workspace import Workspace
from eo_stats.ml.task import Task
from eo_stats.pipeline.checks import Finding
from eo_stats.pipeline.records import Results
from eo_stats.pipeline.resources import Pools

if TYPE_CHECKING:
    import pandas as pd

    from eo_stats.core.store import Output
    from eo_stats.ml.card import Card, Version
    from eo_stats.ml.hyperparameters import Hyperparameters
    from eo_stats.ml.registry import Registry
    from eo_stats.pipeline.costs import RunCost
    from eo_stats.pipeline.run import Run
    from eo_stats.pipeline.samples.sampling import Sampling
    from eo_stats.pipeline.scoring import Scoring
    from eo_stats.pipeline.stored_model import StoredModel
    from eo_stats.publication.draft import Draft
    from eo_stats.publication.presentation import Presentation
    from eo_stats.publication.publisher import Submission
    from eo_stats.publication.records import Lineage
    from eo_stats.publication.summation import Summation
    from eo_stats.publication.vintages import Vintage


class Product(ABC):
    """One statistical product. Its stages take and return keys of the store; `stages.py` has their order.

    Airflow parses the DAGs every half minute, so a product's own module imports its work inside its methods.
    A method's `plan` is of the product's `run_class`.
    """

    #: Names its table in the settings, its DAG and its folders.
    key: ClassVar[str]
    #: For Airflow's pages.
    description: ClassVar[str]
    #: Its own table of the settings, and the tables at the top of the file that its family adds.
    settings_class: ClassVar[type[ProductSettings]]
    family_settings: ClassVar[type[Settings]] = Settings
    task: ClassVar[Task]
    #: The name of a stage's task in Airflow, where it is not the stage's own.
    task_ids: ClassVar[Mapping[str, str]] = {}
    #: Whether it has a `scoring`. DAGs need to know without loading it.
    comparable: ClassVar[bool] = False
    #: The store's folders that `clean` may empty, and those whose records say what it must keep.
    intermediate_folders: ClassVar[tuple[str, ...]] = ()
    kept_folders: ClassVar[tuple[str, ...]] = ()
    #: The slots that its pools start with, where those are not the usual number.
    pool_slots: ClassVar[Mapping[str, int]] = {}
    #: The modules of its stages, which a worker imports once for all its tasks.
    preloaded: ClassVar[tuple[str, ...]] = ()

    @property
    def name(self) -> str:
        """Its name in commands."""
        return self.key.replace("_", "-")

    @property
    def run_class(self) -> type[Run]:
        """The class of its plans."""
        from eo_stats.pipeline.run import Run

        return Run

    @property
    @abstractmethod
    def presentation(self) -> Presentation:
        """Its side of its vintages."""

    @property
    def summation(self) -> Summation:
        """How the figures of several workspaces add up."""
        from eo_stats.publication.summation import Summation

        return Summation()

    @property
    def sampling(self) -> Sampling | None:
        """Its way of sampling, if it has a sample."""
        return None

    @property
    def scoring(self) -> Scoring | None:
        """How it compares models on that sample."""
        return None

    def sampled(self) -> Sampling:
        """Return its `sampling`, which it must have."""
        if self.sampling is None:
            hyperparameters = listing(product.name for product in all_products() if product.sampling)
            raise InputError(f"The {self.name} product has no sample. Give one of: {hyperparameters}.")
        return self.sampling

    def scored(self) -> Scoring:
        """Return its `scoring`, which it must have."""
        if self.scoring is None:
            hyperparameters = listing(product.name for product in all_products() if product.comparable)
            raise InputError(
                f"The {self.name} product has no sample to compare models on. Give one of: {hyperparameters}."
            )
        return self.scoring

    # The stages of a run.

    @abstractmethod
    def plan(self, workspace: Workspace, period: Month) -> Run:
        """Find a period's inputs, deal them into batches, and store the plan with `Run.create`."""

    @abstractmethod
    def prepare(self, plan: Any, batch: int) -> str:
        """Make a batch of inputs ready for a model.

        Returns:
            The key of the prepared batch.
        """

    @abstractmethod
    def check(self, plan: Any, batches: Sequence[str]) -> str:
        """List all the prepared inputs, or stop the run if they are too few.

        Args:
            plan: The run.
            batches: What `prepare` returned for each batch.

        Returns:
            The key of a record of all the inputs.
        """

    @abstractmethod
    def predict(self, plan: Any, inputs: str, model: str, batch: int) -> str:
        """Run a stored model over a batch of those inputs.

        Args:
            plan: The run.
            inputs: What `check` returned.
            model: The key of a `StoredModel`.
            batch: The batch's number, from 0.

        Returns:
            The key of the batch's results.
        """

    @abstractmethod
    def merge(self, plan: Any, inputs: str, model: str, batches: Sequence[str]) -> str:
        """Put the batches' results together, in an output whose metadata is `Merged`.

        Args:
            plan: The run.
            inputs: What `check` returned.
            model: The key of a `StoredModel`.
            batches: What `predict` returned for each batch.
        """

    @abstractmethod
    def observe(self, plan: Any, merged: str, *, strict: bool = True) -> str:
        """Set the results against what is known of the truth, in an output whose metadata is `Observations`.

        A model whose training set holds units of the sample is refused or, unless `strict`, marked as `learnt`.
        """

    @abstractmethod
    def estimate(self, plan: Any, merged: str, observed: str) -> str:
        """Compute the indicator table, and store it with `keep_results`.

        Args:
            plan: The run.
            merged: What `merge` returned.
            observed: What `observe` returned.

        Returns:
            The key of an output whose metadata is `Results`.
        """

    # Publishing.

    def require_plausible(self, plan: Any, table: pd.DataFrame, lineage: Lineage) -> None:  # noqa: B027
        """Hold a month whose results cannot be right."""

    def mapped_again(self, plan: Any, source: Lineage, model: str) -> str | None:
        """Return what `merge` gives for a stored model on the inputs of a lineage, to explain a revision.

        By default it returns None, since a model may take hours.
        """
        return None

    def changes_since(self, vintage: Vintage, workspace: Workspace, since: Month) -> pd.DataFrame | None:
        """Return a labelled month's table with its change measured from any earlier one, if it has a panel."""
        return None

    def content_hash(self, plan: Any, results: Output[Results]) -> str:
        """Return a content hash of all that decides a vintage."""
        return results.metadata["substance"]

    def draft(self, plan: Any, table: pd.DataFrame, results: Output[Results]) -> Draft:
        """Return what a vintage is written from."""
        from eo_stats.publication.draft import Draft
        from eo_stats.publication.presentation import zones_in

        return Draft(self.presentation.subject, plan.period, table, zones_in(table), results.metadata["lineage"])

    def publish(self, plan: Any, draft: Draft, submission: Submission) -> Vintage:
        """Write a vintage. A product whose subject is protected applies its disclosure control first."""
        from eo_stats.publication.publisher import Publisher

        return Publisher(plan.store, self.presentation).publish(draft, submission)

    def catalogue(self, workspace: Workspace, vintage: Vintage) -> None:  # noqa: B027
        """List a vintage where other programs look for it. Every run asks, so a lost entry comes back."""

    def withdraw(self, workspace: Workspace, vintage: Vintage) -> str:
        """Take what may not be public out of a vintage that is `due`, and say what was done."""
        from eo_stats.publication.reissues import Reissues

        Reissues(workspace.store, self.presentation).withdraw_lineage(vintage)
        return "its settings, paths and sample design are now in confidential/."

    def levels(self, workspace: Workspace) -> list[str]:
        """Return the levels of zones of its tables."""
        from eo_stats.estimation.table import TERRITORY

        return [TERRITORY]

    def on_zones_of(self, plan: Any, year: int, merged: str) -> tuple[Run, str] | None:
        """Return a published plan with a year's zones and the key of its inputs; None if those are its own zones."""
        return None

    def restated(self, plan: Any, table: pd.DataFrame, results: Output[Results], vintage: Vintage) -> pd.DataFrame:
        """Return a vintage's table on other zones, with why each row is hidden if some must be."""
        return table

    # Its models.

    @abstractmethod
    def plan_training(self, workspace: Workspace, period: Month) -> Run:
        """Plan the inputs of a training, which `prepare` then makes ready."""

    @abstractmethod
    def train(
        self, plan: Any, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
    ) -> Version:
        """Train a model on prepared batches, and register it under a name.

        Args:
            plan: What `plan_training` returned.
            registry: Where the model is registered.
            name: The name that it is a new version of.
            batches: What `prepare` returned for each batch.
            hyperparameters: Those of the settings, or those that the user asked for.
        """

    def pretrained_model(self, settings: ProductSettings) -> str | None:
        """Return the model on the hub that it starts from, if it has none of its own and trains none."""
        return None

    def require_suitable(self, workspace: Workspace, card: Card, label: str) -> None:
        """Refuse a model that it cannot run."""
        if card.task != self.task.name:
            raise ModelError(f"{label} is a model of {card.task.replace('_', ' ')}. Name another for {self.key}.")

    def require_promotable(self, workspace: Workspace, card: Card, version: Version) -> None:
        """Refuse a champion that the next run would refuse."""
        self.require_suitable(workspace, card, version.label)

    def adapted(self, plan: Any, model: StoredModel) -> StoredModel:
        """Return a suitable model as a run uses it."""
        return model

    # Operations.

    def pools(self, workspace: Workspace) -> Pools:
        """Return the pools in which its stages wait for outside services."""
        return Pools()

    def check_pools(self, workspace: Workspace, slots: Mapping[str, int]) -> None:  # noqa: B027
        """Refuse pools whose slots would break a service's limits."""

    @staticmethod
    def check_sources(workspace: Workspace, products: Sequence[Product], period: Month | None) -> Iterable[Finding]:
        """Check, for `doctor`, the sources of the products that share this function."""
        return ()

    def check_backfill(self, workspace: Workspace, first: Month) -> None:  # noqa: B027
        """Refuse to produce the months from a first one, if their inputs can no longer be had."""

    def backfill_order(self, workspace: Workspace, months: Sequence[Month]) -> list[Month]:
        """Return the months of a backfill in the order in which to produce them; by default, from the earliest."""
        return list(months)

    def months_to_revise(self, workspace: Workspace, period: Month) -> list[Month]:
        """Return the months before a period that the schedule should run again."""
        return []

    def estimate_costs(self, workspace: Workspace, months: Sequence[Month], model: str | None) -> Iterable[RunCost]:
        """Return what the runs of some months would take, without storing anything."""
        raise InputError(f"The {self.name} product has no dry run. Leave out --dry-run.")


def all_products() -> list[Product]:
    """Return every product that is installed."""
    return list(families.products().values())


def set_up(workspace: Workspace) -> list[Product]:
    """Return the products that a workspace's settings have."""
    return [product for product in all_products() if product.key in workspace.settings.products]


def product_named(name: str) -> Product:
    """Return a product, given its name as a command or the settings spell it."""
    product = families.products().get(name.lower().replace("-", "_"))
    if product is None:
        raise ConfigError(f"There is no product '{name}'. {suggest(name, [own.name for own in all_products()])}")
    return product
