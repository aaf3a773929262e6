"""The commands that train and apply models on plain files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eo_stats.cli.display import showing_progress
from eo_stats.core.errors import InputError

if TYPE_CHECKING:
    from eo_stats.models.registry import Registry, Version

app = typer.Typer()
train = typer.Typer(no_args_is_help=True, help="Train a model, and register it in MLflow.")
app.add_typer(train, name="train")

Name = Annotated[str, typer.Option(help="The name to register it under.")]
Encoder = Annotated[str | None, typer.Option(help="A timm ImageNet network, or 'none' to download nothing.")]
Steps = Annotated[int | None, typer.Option(min=1, help="By default, chosen from the amount of data.")]
Seed = Annotated[int, typer.Option(min=0, help="On one machine, a seed gives the same model again.")]
Model = Annotated[str, typer.Option(help="NAME, NAME@alias, NAME/version or an MLflow URI.")]
Images = Annotated[list[Path], typer.Argument(help="Rasters with the model's bands.")]


def _report(registry: "Registry", version: "Version") -> None:
    from eo_stats.models.card import Card

    with registry.files(version) as folder:
        scores = ", ".join(f"{name} {value:.3f}" for name, value in Card.load(folder).scores.items())
    typer.echo(f"Registered {version.label}. On validation ground: {scores or 'too little ground to score'}.")


@train.command("land-cover")
def land_cover(
    image: Annotated[list[Path], typer.Option(help="A raster to learn from. Repeat it with --labels.")],
    labels: Annotated[list[Path], typer.Option(help="Its classes: a raster, polygons or points.")],
    name: Name,
    architecture: Annotated[str | None, typer.Option(help="By default, unet.")] = None,
    nomenclature: Annotated[str | None, typer.Option(help="The classes to learn: a built-in name, or a file.")] = None,
    column: Annotated[str, typer.Option(help="The column of classes in vector labels.")] = "class",
    crosswalk: Annotated[
        str | None, typer.Option(help="Converts the labels' codes: a built-in name, or a file.")
    ] = None,
    margin: Annotated[float, typer.Option(min=0, max=1000, help="Metres to ignore along the classes' edges.")] = 0,
    encoder: Encoder = None,
    steps: Steps = None,
    seed: Seed = 0,
) -> None:
    """Train a land-cover model on images and their labels."""
    if len(image) != len(labels):
        raise InputError(f"There are {len(image)} --image but {len(labels)} --labels. Give one for each image.")
    with showing_progress():
        from eo_stats.core.crosswalks import load_crosswalk
        from eo_stats.core.nomenclatures import load_nomenclature
        from eo_stats.models.file_training import Legend, train_land_cover_files
        from eo_stats.models.registry import Registry
        from eo_stats.models.training import Choices

        classes = load_nomenclature(nomenclature or "teruti13") if nomenclature or crosswalk else None
        legend = Legend(classes, load_crosswalk(crosswalk, classes) if crosswalk and classes else None, column, margin)
        registry, pairs = Registry.of(), list(zip(image, labels, strict=True))
        version = train_land_cover_files(registry, name, pairs, Choices(architecture, encoder, steps, seed), legend)
    _report(registry, version)


@train.command()
def trees(
    images: Annotated[Path, typer.Option(help="The folder of images.")],
    annotations: Annotated[Path, typer.Option(help="Their trees: a DeepForest CSV, or a vector file.")],
    name: Name,
    architecture: Annotated[str | None, typer.Option(help="compact (the default) or deepforest.")] = None,
    encoder: Encoder = None,
    steps: Steps = None,
    seed: Seed = 0,
) -> None:
    """Train a tree detector on annotated images."""
    with showing_progress():
        from eo_stats.models.file_training import train_tree_files
        from eo_stats.models.registry import Registry
        from eo_stats.models.training import Choices

        registry = Registry.of()
        version = train_tree_files(registry, name, images, annotations, Choices(architecture, encoder, steps, seed))
    _report(registry, version)


@app.command()
def segment(images: Images, model: Model, out: Annotated[Path, typer.Option(help="The folder for the maps.")]) -> None:
    """Write the class map of each image."""
    with showing_progress():
        from eo_stats.models.file_prediction import segment_files
        from eo_stats.models.registry import Registry

        written = segment_files(Registry.of(), model, images, out)
    typer.echo("\n".join(map(str, written)))


@app.command()
def detect(images: Images, model: Model, out: Annotated[Path, typer.Option(help="The GeoPackage to write.")]) -> None:
    """Write the trees of some images, one row a tree."""
    with showing_progress():
        from eo_stats.models.file_prediction import detect_files
        from eo_stats.models.registry import Registry

        found = detect_files(Registry.of(), model, images, out)
    typer.echo(f"Wrote {len(found):,} trees to {out}.")
