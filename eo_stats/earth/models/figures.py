"""The figures that a training logs to MLflow."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from eo_stats.core.nomenclatures import default_colour
from eo_stats.earth.models.image_card import ImageCard

#: How many examples a figure shows at most.
MOST = 6


def _colours(values: np.ndarray, card: ImageCard) -> np.ndarray:
    """Return the middle date of (dates x bands, rows, columns) as stretched RGB, of shape (rows, columns, 3)."""
    bands = values.reshape(card.dates, len(card.bands), *values.shape[1:])[card.dates // 2]
    names = ("red", "green", "blue")
    chosen = [card.bands.index(name) for name in names] if set(names) <= set(card.bands) else np.arange(3) % len(bands)
    mean, std = (np.array(numbers)[chosen] for numbers in (card.mean, card.std))
    return np.nan_to_num((bands[chosen].transpose(1, 2, 0) - mean) / (5 * std) + 0.45, nan=1).clip(0, 1)


def maps_figure(examples: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], card: ImageCard) -> Figure:
    """Draw validation blocks, with the image, the labels and the prediction of each.

    Args:
        examples: For each block, its (dates x bands, rows, columns), then its true and its predicted class numbers
            as (rows, columns).
        card: The model's.
    """
    figure = Figure(figsize=(2.4 * len(examples) + 1.2, 7.4), layout="constrained")
    count = len(card.classes)
    colours = [category.colour for category in card.categories] or [default_colour(index) for index in range(count)]
    palette = ListedColormap(colours).with_extremes(over="white")
    for column, (values, *maps) in zip(figure.subplots(3, len(examples), squeeze=False).T, examples, strict=True):
        column[0].imshow(_colours(values, card))
        for axes, classes in zip(column[1:], maps, strict=True):
            axes.imshow(classes, palette, vmin=-0.5, vmax=count - 0.5, interpolation="nearest")
        for axes, title in zip(column, ("Image", "Labels", "Model"), strict=True):
            axes.set(xticks=[], yticks=[], title=title)
    keys = [Patch(color=palette(index), label=code) for index, code in enumerate(card.codes)]
    figure.legend(handles=keys, loc="outside right center")
    return figure


def confusion_figure(confusion: np.ndarray, card: ImageCard) -> Figure:
    """Draw a confusion matrix that has the true classes in rows, with each row scaled to sum to 1."""
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    ticks = range(len(card.classes))
    figure.colorbar(axes.imshow(confusion / confusion.sum(1, keepdims=True).clip(1), "Blues", vmin=0, vmax=1))
    axes.set_xticks(ticks, card.codes, rotation=90)
    axes.set_yticks(ticks, card.codes)
    axes.set(xlabel="Model", ylabel="Labels")
    return figure


def trees_figure(examples: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], card: ImageCard) -> Figure:
    """Draw up to 400 x 400 pixels of some validation images, with their annotated and detected trees.

    Args:
        examples: For each image, its (bands, rows, columns), then its annotated and its detected trees, as rows
            that start with left, top, right and bottom in pixels.
        card: The model's.
    """
    figure = Figure(figsize=(4.5 * len(examples), 4.9), layout="constrained")
    for axes, (values, *trees) in zip(figure.subplots(1, len(examples), squeeze=False)[0], examples, strict=True):
        centre = trees[0][len(trees[0]) // 2, :2] if len(trees[0]) else np.array(values.shape[:0:-1]) / 2
        left, top = (centre - 200).clip(0).astype(int)
        axes.imshow(_colours(values[:, top : top + 400, left : left + 400], card))
        for boxes, colour in zip(trees, ("#22d3ee", "#ffd23f"), strict=True):
            drawn = [Rectangle(box[:2] - (left, top) - 0.5, *(box[2:4] - box[:2])) for box in boxes]
            axes.add_collection(
                PatchCollection(drawn, facecolor="none", edgecolor=colour, linewidth=0.8), autolim=False
            )
        axes.set_axis_off()
    figure.suptitle("Annotated (blue) and detected (yellow)")
    return figure
