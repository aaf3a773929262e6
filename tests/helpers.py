import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio
from affine import Affine

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline import flows, stages
from eo_stats.pipeline.job import Job
from eo_stats.pipeline.product import product_named


def edit(home, *pairs):
    """Replace texts in a workspace's settings."""
    path = Path(home) / "eo-stats.toml"
    text = path.read_text()
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


def in_process(home, product, **parameters):
    """Return what runs a DAG's stages without Airflow's start-up."""
    return flows.InProcess(Job(product_named(product), Path(home), parameters))


def preprocess(home, product, period):
    """Run a product's preprocessing, and return the plan and the key of the imagery."""
    executor = in_process(home, product, period=period)
    plan = executor.run(stages.plan_run)
    return executor.job.open(plan), flows.preprocessing(executor, plan)[1]


def produce(home, product, period, model=None):
    """Run the stages of a product's DAG, and return the current vintage."""
    from eo_stats.publication.vintages import Vintages

    flows.production(in_process(home, product, period=period, model=model))
    return Vintages(Workspace.open(home).store, product).get(Month.parse(period))


def flipped(content, random):
    """Return some bytes with one bit changed."""
    changed = bytearray(content)
    changed[random.integers(len(changed))] ^= 1 << int(random.integers(8))
    return bytes(changed)


def rows(table, indicator="area", level="territory"):
    return table[(table["indicator"] == indicator) & (table["level"] == level)]


@dataclass
class Result:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self.out

    def refused(self, *words):
        """Check for one clear message, without a traceback, that has these words."""
        assert self.status != 0
        assert "Traceback" not in self.err
        assert self.err.count("Error:") == 1, self.err
        for word in words:
            assert str(word) in self.err, self.err


def command(*arguments, home, **variables):
    """Run `eo-stats` as a user does."""
    done = subprocess.run(
        [sys.executable, "-m", "eo_stats", *map(str, arguments)],
        cwd=home,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def invoke(*arguments, home=None):
    """Run `eo-stats` in this process, which saves its imports."""
    from eo_stats.cli import main

    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["eo-stats", *map(str, arguments)]),
        mock.patch.dict(os.environ, {"EO_STATS_HOME": str(home)} if home else {}),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def write_raster(path, values, west=600_000, north=5_000_000, size=10, crs="EPSG:32631", names=None, **options):
    values = np.asarray(values)
    values = values[None] if values.ndim == 2 else values
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    transform = Affine(size, 0, west, 0, -size, north)
    with rasterio.open(path, "w", crs=crs, transform=transform, dtype=values.dtype, **shape, **options) as dataset:
        dataset.write(values)
        if names:
            dataset.descriptions = names
    return path


def physical(path):
    """Return a raster's values times their scale plus their offset, with NaN for no data."""
    with rasterio.open(path) as dataset:
        values = dataset.read(masked=True).astype(float).filled(np.nan)
        return values * np.array(dataset.scales)[:, None, None] + np.array(dataset.offsets)[:, None, None]


def train(home, product, **asked):
    """Run the stages of the train_model DAG, and return the version."""
    from eo_stats.ml.registry import Registry

    return Registry.of(Workspace.open(home)).resolve(flows.training(in_process(home, product, **asked)))


def compare(home, product, period, *models):
    """Run the stages of the compare_models DAG, and return the comparison's record."""
    from eo_stats.publication.comparison_records import Comparisons

    number = flows.comparison(in_process(home, product, period=period, models=models))
    return Comparisons(Workspace.open(home).store, product).get(number)


def frame_of(home, product):
    """Return the sampling frame of a product's latest vintage."""
    return product_named(product).sampling.frame(Workspace.open(home), None)
