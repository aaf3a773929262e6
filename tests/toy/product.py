"""A product with no territory, which shows what adding one takes: the complaints among a month's letters."""

from functools import cached_property

from eo_stats.core.settings import Location, ProductSettings, TrainingSettings
from eo_stats.ml.task import Architecture, Task
from eo_stats.pipeline.product import Product


class LetterTraining(TrainingSettings):
    labels: Location


class ComplaintSettings(ProductSettings):
    model: str = "letters"
    inbox: Location
    training: LetterTraining | None = None


class LetterClassification(Task):
    name = "letters"
    command = "run complaints"
    architectures = {"bag-of-words": Architecture("tests.toy.network:BagOfWords", "none", 150)}  # noqa: RUF012

    @property
    def card_class(self):
        from eo_stats.ml.card import Card

        return Card

    def predict(self, runner, inputs):
        from tests.toy.network import probabilities, word_counts

        return probabilities(runner, word_counts(inputs))


def _stages():
    from tests.toy import stages

    return stages


class Complaints(Product):
    key = "complaints"
    description = "The number of complaints among the letters received"
    settings_class = ComplaintSettings
    task = LetterClassification()
    intermediate_folders = ("words", "classified")

    @cached_property
    def presentation(self):
        from eo_stats.publication.draft import Subject
        from eo_stats.publication.presentation import Presentation

        names = ("Complaints", "Réclamations")
        return Presentation(Subject(self.key, "Complaints", names, {"complaints": names}, ("complaints",), ()))

    @cached_property
    def sampling(self):
        return _stages().LetterSampling(self.key)

    def plan(self, workspace, period):
        return _stages().plan(workspace, period)

    def plan_training(self, workspace, period):
        return self.plan(workspace, period)

    def prepare(self, plan, batch):
        return _stages().prepare(plan, batch)

    def check(self, plan, batches):
        return plan.keep({"batches": list(batches)})

    def predict(self, plan, inputs, model, batch):
        return _stages().predict(plan, inputs, model, batch)

    def merge(self, plan, inputs, model, batches):
        return _stages().merge(plan, model, batches)

    def observe(self, plan, merged, *, strict=True):
        return _stages().observe(plan, merged)

    def estimate(self, plan, merged, observed):
        return _stages().estimate(plan, merged, observed, self.presentation.subject)

    def train(self, plan, registry, name, batches, hyperparameters):
        return _stages().train(plan, registry, name, batches, hyperparameters, self.task)
