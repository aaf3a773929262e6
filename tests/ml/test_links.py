import mlflow
import pytest

from eo_stats.core import progress
from eo_stats.core.settings import TrackingSettings
from eo_stats.ml.links import run_link
from eo_stats.ml.registry import Registry


@pytest.mark.parametrize(
    ("uri", "in_workspace", "expected"),
    [
        ("https://ann:hush@mlflow.test/", True, "https://mlflow.test/#/experiments/1/runs/abc"),
        ("sqlite:///a.db", True, "http://127.0.0.1:5000/#/experiments/1/runs/abc (while `eo-stats up` runs)"),
        ("sqlite:////a b/c.db", False, "(while `mlflow server --backend-store-uri 'sqlite:////a b/c.db'` runs)"),
        ("postgresql://ann:hush@db/mlflow", False, "postgresql://db/mlflow` runs)"),
    ],
)
def test_a_link_says_what_serves_it_and_holds_no_password(uri, in_workspace, expected):
    assert run_link(uri, "1", "abc", in_workspace).endswith(expected)


def test_a_run_prints_its_link_and_one_that_a_release_left_unfinished_resumes(home, monkeypatch):
    said = []
    monkeypatch.setattr(progress, "listeners", [lambda _, message: said.append(message)])
    monkeypatch.setenv("EO_STATS_MLFLOW_URL", "http://127.0.0.1:5001")
    registry = Registry(home, TrackingSettings())
    experiment = mlflow.get_experiment_by_name("eo-stats").experiment_id
    earlier = mlflow.MlflowClient().create_run(experiment, tags={"recipe": "same"}, run_name="cover").info.run_id
    for name in ("other", "cover"):
        with registry.run(name, "same"):
            assert (mlflow.active_run().info.run_id == earlier) == (name == "cover")
    assert said[-1] == f"MLflow run: http://127.0.0.1:5001/#/experiments/{experiment}/runs/{earlier}"
