"""The work of the complaints product."""

from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core.errors import InputError
from eo_stats.core.parquet import read_frame
from eo_stats.core.records import fingerprint
from eo_stats.estimation.design import Design
from eo_stats.estimation.intervals import quantile_for
from eo_stats.estimation.regression import difference
from eo_stats.estimation.table import MAP_COUNT, TOTAL, counted, figures, finish
from eo_stats.ml import serialisation, trainer
from eo_stats.ml.card import Card
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.results import OBSERVED, Provenance, keep_results, no_observations
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.sampling import Allocation, Sampling
from eo_stats.pipeline.samples.versions import Sample, Samples, labelled_sample
from eo_stats.pipeline.stored_model import StoredModel
from eo_stats.publication.indicator_names import with_labels
from eo_stats.publication.vintages import Vintages
from tests.toy.network import probabilities, word_counts

BATCHES = 2
TABLE = "letters.parquet"


def _step(plan, folder, inputs, make, metadata=None):
    def build(local):
        make().to_parquet(local / TABLE)
        return metadata

    return plan.store.step(folder, inputs, build, revision=1).key


def _read(store, *keys):
    return pd.concat([read_frame(store, f"{key}/{TABLE}") for key in keys]).sort_index()


def plan(workspace, period):
    folder = Path(workspace.product("complaints").inbox, str(period))
    letters = {path.stem: path.read_text() for path in sorted(folder.glob("*.txt"))}
    if not letters:
        raise InputError(f"{folder} has no letter. Choose another month.")
    return Run.create(workspace, "complaints", period, {"letters": letters, "batches": BATCHES})


def prepare(plan, batch):
    letters = dict(list(plan.record["letters"].items())[batch::BATCHES])
    counts = pd.DataFrame(word_counts(letters.values()), list(letters)).rename(columns=str)
    return _step(plan, "words", {"letters": fingerprint(letters)}, lambda: counts)


def train(plan, registry, name, batches, hyperparameters, task):
    counts = _read(plan.store, *batches)
    truth = pd.read_csv(plan.settings.training.labels, index_col="letter")["complaint"][counts.index]
    counts = counts.to_numpy()
    truth = truth.to_numpy(np.float32)
    architecture, usual = task.architecture(hyperparameters.architecture)
    network = serialisation.build(Card(task=task.name, architecture=architecture, classes=["complaint"]))

    def batch(rng):
        chosen = rng.integers(len(truth), size=network.batch)
        return counts[chosen], truth[chosen]

    given = {"steps": hyperparameters.steps or usual.steps, "seed": hyperparameters.seed, "data": list(batches)}
    with registry.run(name, fingerprint(given)) as run:
        run.describe(given)
        trainer.train(network, trainer.DataModule(batch, dict, None), given["steps"], given["seed"], run)
        return run.register(network)


def predict(plan, inputs, model, batch):
    key = plan.store.read(inputs)["batches"][batch]

    def classify():
        counts = _read(plan.store, key)
        found = probabilities(StoredModel(plan.store, model).runner, counts.to_numpy().copy())
        return pd.DataFrame({"probability": found}, counts.index)

    return _step(plan, "classified", {"words": key, "model": model}, classify)


def merge(plan, model, batches):
    return _step(plan, "classified", {"all": list(batches)}, lambda: _read(plan.store, *batches), {"model": model})


def observe(plan, merged):
    sample = labelled_sample(plan.store, plan.product, plan.period)
    if sample is None:
        return no_observations(plan)
    units = sample.units.join([sample.labels(plan.period), _read(plan.store, merged)]).dropna()

    def build(folder):
        units.to_parquet(folder / OBSERVED)
        return {"sample": sample.record}

    inputs = {"sample": sample.record["key"], "units": fingerprint(units.to_csv())}
    return plan.store.step("observations", inputs, build, revision=1).key


def estimate(plan, merged, observed_key, subject):
    observed = plan.store.output(observed_key, Observations).metadata
    letters = _read(plan.store, merged)
    predicted = np.array([[letters["probability"].sum()]])
    named = {"indicator": "complaints", "unit": "letters", "map_count": predicted}
    if observed["sample"] is None:
        rows = figures([TOTAL], [TOTAL], counted(predicted), method="map count", quality=MAP_COUNT, **named)
    else:
        units = read_frame(plan.store, f"{observed_key}/{OBSERVED}")
        design = Design.of(units, Sample(plan.store, "", observed["sample"]).strata)
        columns = (units[[name]].to_numpy(float) for name in ("complaint", "probability"))
        total = difference(design, *columns, predicted[0]).reshape(1, 1)
        margin = quantile_for(design) * total.se
        named |= {"method": "difference", "n": len(units), "n_category": units["complaint"].sum()}
        rows = figures([TOTAL], [TOTAL], total, (total.value - margin, total.value + margin), **named)
    name = plan.workspace.settings.name
    table = finish([rows], period=str(plan.period), data="simulated", territory_name=name)
    table = with_labels(table, subject.indicators, lambda _, category: (category, category))
    return keep_results(plan, merged, observed, table, Provenance(list(letters.index)))


class LetterSampling(Sampling):
    id_column = "letter"
    label_column = "complaint"

    def allocate(self, workspace, period, size, cv):
        vintage = Vintages(workspace.store, self.product).get(period)
        letters = _read(workspace.store, vintage.lineage["map"])
        size = size or 40
        strata = pd.DataFrame({"stratum": ["all"], "n_units": len(letters), "drawn": size})
        units = letters.sample(size, random_state=workspace.product(self.product).sample.seed)[[]].assign(stratum="all")
        origin = {"origin": "command", "period": str(vintage.period)}
        return Allocation(strata, lambda: Samples(workspace.store, self.product).add(units, strata, origin))
