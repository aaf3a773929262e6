"""Models in DeepForest's own format, made without its published weights."""

from unittest import mock

import torch
import torchvision


def without_downloads():
    """DeepForest's constructor downloads a backbone, which the weights of a model then replace."""
    random = lambda *_, **__: torchvision.models.resnet50().state_dict()  # noqa: E731
    return mock.patch.object(torchvision.models.ResNet50_Weights, "get_state_dict", random)


def save_as_deepforest(network, folder):
    """Have DeepForest itself save the weights of a network of that architecture."""
    from deepforest.models.retinanet import RetinaNetHub

    card, weights = network.card, network.detector.state_dict()
    with without_downloads():
        labels = {name: number for number, name in enumerate(card.classes)}
        theirs = RetinaNetHub(num_classes=len(labels), score_thresh=0.1, label_dict=labels)
    # DeepForest normalises as ImageNet did: move the difference into the first layer.
    mean, std = (255 * torch.tensor(values) for values in (theirs.transform.image_mean, theirs.transform.image_std))
    first = weights["backbone.body.conv1.weight"] / torch.tensor(card.std).view(3, 1, 1)
    weights["backbone.body.conv1.weight"] = first * std.view(3, 1, 1)
    shift = (first * (mean - torch.tensor(card.mean)).view(3, 1, 1)).sum((1, 2, 3))
    weights["backbone.body.bn1.running_mean"] = weights["backbone.body.bn1.running_mean"] - shift
    theirs.load_state_dict(weights)
    theirs.save_pretrained(folder)
    return folder
