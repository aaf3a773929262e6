"""A detector's validation scores, against cases worked by hand and against torchmetrics."""

import numpy as np
import pytest
import torch
from torchmetrics.detection import MeanAveragePrecision

from eo_stats.ml.detection.boxes import MATCH_IOU
from eo_stats.ml.detection.metrics import detection_scores


def row(*trees):
    """Boxes along a line, each given as its place, its class and perhaps its score."""
    return np.array([[20 * place, 0, 20 * place + 10, 10, *rest] for place, *rest in trees], float)


def test_precision_and_recall_are_scored_at_a_threshold_from_the_other_parcels():
    truths = [row((0, 0), (1, 0)), row((0, 0), (1, 0), (2, 0))]
    found = [row((0, 0, 0.9), (1, 0, 0.8), (7, 0, 0.6)), row((0, 0, 0.95), (1, 0, 0.5), (2, 0, 0.4), (7, 0, 0.2))]
    # The first parcel is cut at 0.3 and keeps 3, of which 2 are right. The second is cut at 0.7 and keeps 1.
    expected = {"precision": 3 / 4, "recall": 3 / 5, "f1": 2 / 3, "count_error": 3 / 5, "map": (3 + 2 * 5 / 6) / 5}
    # Five of all the detections pass the threshold for production, as there are five trees.
    assert detection_scores(found, truths, ["Tree"]) == pytest.approx(expected | {"threshold": 0.45})


def test_a_single_parcel_is_scored_half_by_half():
    found = row((0, 0, 0.9), (1, 0, 0.8), (8, 0, 0.4), (9, 0, 0.3))
    scores = detection_scores([found], [found[:, :5]], ["Tree"])
    assert (scores["precision"], scores["recall"]) == (1, 0.5)  # the eastern half is cut at 0.425, and keeps none


def test_a_tree_given_the_wrong_class_is_a_miss_and_an_absent_class_has_no_score():
    truths = [row((0, 0), (1, 0), (2, 0), (3, 1))] * 2
    found = [row((0, 0, 0.9), (1, 0, 0.9), (2, 0, 0.9), (3, 0, 0.8))] * 2
    scores = detection_scores(found, truths, ["Olive", "Oak (holm)", "Fig"])
    assert {name: value for name, value in scores.items() if "ap" in name} == {
        "map": 0.5,
        "ap_Olive": 1,
        "ap_Oak_holm_": 0,
    }
    assert scores["recall"] == 0.75


def test_a_detector_that_finds_nothing_scores_zero():
    scores = detection_scores([np.zeros((0, 6))] * 2, [row((0, 0)), np.zeros((0, 5))], ["Tree"])
    assert (scores["f1"], scores["map"], scores["count_error"]) == (0, 0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_by_class_agrees_with_torchmetrics(seed):
    rng = np.random.default_rng(seed)
    found, truths = [], []
    for _ in range(4):
        corners = rng.uniform(0, 150, (30, 2))
        truth = np.column_stack([corners, corners + 20, rng.choice(3, 30, p=[0.6, 0.3, 0.1])])
        own = truth[rng.integers(0, 30, 45)]
        own[:, :4] += np.tile(rng.normal(0, 3, (45, 2)), 2)
        own[:8, 4] = rng.integers(0, 3, 8)
        found.append(np.column_stack([own, rng.random(45)]))
        truths.append(truth)

    def tensors(trees):
        scores = {"scores": torch.tensor(trees[:, 5])} if trees.shape[1] > 5 else {}
        return {"boxes": torch.tensor(trees[:, :4]), "labels": torch.tensor(trees[:, 4]).long(), **scores}

    # COCO samples the curve at 101 recalls; with many more it gives the area.
    recalls = np.linspace(0, 1, 5001).tolist()
    metric = MeanAveragePrecision(
        iou_thresholds=[MATCH_IOU], rec_thresholds=recalls, class_metrics=True, backend="faster_coco_eval"
    )
    theirs = metric(list(map(tensors, found)), list(map(tensors, truths)))
    ours = detection_scores(found, truths, ["a", "b", "c"])
    assert [ours[f"ap_{name}"] for name in "abc"] == pytest.approx(theirs["map_per_class"].tolist(), abs=1e-3)
    assert ours["map"] == pytest.approx(float(theirs["map"]), abs=1e-3)
