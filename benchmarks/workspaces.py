"""The workspaces on real imagery, run by `eo-stats run`, with their estimates beside the truth."""

import shutil

from benchmarks.common import ROOT, WORK, real_data, show, timed
from eo_stats.core.workspace import Workspace
from eo_stats.publication.vintages import Vintage, Vintages
from tests.helpers import rows
from tests.test_real_workspaces import flair_truth, puglia_truth

RUNS = {
    "flair-herault": ("land_use", "2021-07"),
    "s2-monthly-bouconne": ("land_use", "2018-08"),
    "puglia-olive": ("orchards", "2019-07"),
}


def run(name: str) -> tuple[Workspace, Vintage]:
    """Run a workspace, which does no work again if it has run before."""
    real_data()
    home, (product, period) = (
        shutil.copytree(ROOT / "tests/workspaces" / name, WORK / name, dirs_exist_ok=True),
        RUNS[name],
    )
    seconds, _, _ = timed("-m", "eo_stats", "run", product, "--period", period, cwd=home)
    print(f"{name}: {seconds:.0f} s")
    workspace = Workspace.open(home)
    return workspace, Vintages(workspace.store, product).get()


def main() -> None:
    for name, (product, _) in RUNS.items():
        table = rows(run(name)[1].table(), "area" if product == "land_use" else "trees")
        truth = {
            "flair-herault": table["category"].map(flair_truth(real_data())),
            "puglia-olive": puglia_truth(real_data()),
        }
        show(
            table[["label_en", "map_count", "value", "se", "ci_low", "ci_high", "quality"]].assign(
                truth=truth.get(name)
            )
        )
