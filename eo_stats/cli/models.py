"""The commands that train and apply models on plain files."""

from pathlib import Path
from typing import Annotated

import typer

from eo_stats.cli import image_options
from eo_stats.cli.display import showing_progress
from eo_stats.core.errors import InputError

app = typer.Typer()
train = typer.Typer(no_args_is_help=True, help="Train a model, and register it in MLflow.")
app.add_typer(train, name="train")

Name = Annotated[str, typer.Option(help="The name to register it under.")]
Encoder = Annotated[str | None, typer.Option(help="A timm ImageNet network, or 'none' to download nothing.")]
Steps = Annotated[int | None, typer.Option(min=1, help="By default, chosen from the amount of data.")]
Seed = Annotated[int, typer.Option(min=0, help="On one machine, a seed gives the same model again.")]
ModelOption = Annotated[str, typer.Option(help="NAME, NAME@alias, NAME/version, an MLflow URI, or a DeepForest model.")]
Images = Annotated[
    list[Path], typer.Argument(help="Rasters, products or archives with the model's bands, or folders of them.")
]
BaseOption = Annotated[
    str | None, typer.Option("--from", help="A model to fine-tune, which may have other bands or classes.")
]


@train.command("land-cover")
def land_cover(
    image: Annotated[list[Path], typer.Option(help="A raster or a product to learn from. Repeat it with --labels.")],
    labels: Annotated[list[Path], typer.Option(help="Its classes: a raster of codes or colours, polygons or points.")],
    name: Name,
    architecture: Annotated[
        str | None, typer.Option(help="unet (the default), deeplabv3, fcn, lraspp, temporal or random-forest.")
    ] = None,
    base: BaseOption = None,
    bands: Annotated[str, typer.Option(help="Those to use, as in red,nir. By default, all.")] = "",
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
    """Train a land-cover model on images and their labels. With --from, score a model before and after fine-tuning."""
    if len(image) != len(labels):
        raise InputError(f"There are {len(image)} --image but {len(labels)} --labels. Give one for each image.")
    with showing_progress():
        from eo_stats.core.crosswalks import load_crosswalk
        from eo_stats.core.nomenclatures import load_nomenclature
        from eo_stats.earth.geo.bands import band_name

        # A wrong table is refused before torch is loaded.
        classes = load_nomenclature(nomenclature) if nomenclature else None
        if crosswalk and classes:
            load_crosswalk(crosswalk, classes)
        from eo_stats.core.workspace import FILE_NAME, Workspace, home
        from eo_stats.earth.land_use.class_codes import recover_base_codes
        from eo_stats.earth.models.preparation import base_card
        from eo_stats.earth.models.segmentation.label_files import Legend
        from eo_stats.earth.models.segmentation.legends import inherited_nomenclature
        from eo_stats.earth.models.segmentation.task import SEGMENTATION
        from eo_stats.earth.models.segmentation.train_files import train_land_cover_files
        from eo_stats.ml.hyperparameters import Hyperparameters
        from eo_stats.ml.registry import Registry

        registry = Registry.of()
        pairs = list(zip(image, labels, strict=True))
        hyperparameters = Hyperparameters.checked(
            registry, name, SEGMENTATION, base, architecture=architecture, encoder=encoder, steps=steps, seed=seed
        )
        store = Workspace.open().store if hyperparameters.base and (home() / FILE_NAME).exists() else None
        recover_base_codes(store, hyperparameters.base, classes)
        classes = classes or inherited_nomenclature(base_card(hyperparameters))
        if crosswalk and classes is None:
            classes = load_nomenclature("teruti13")
        legend = Legend(classes, load_crosswalk(crosswalk, classes) if crosswalk and classes else None, column, margin)
        wanted = [band_name(band) for band in bands.split(",") if band.strip()]
        version = train_land_cover_files(registry, name, pairs, hyperparameters, legend, wanted)
    typer.echo(registry.card(version).summary(version.label))


@train.command()
def trees(
    images: Annotated[Path, typer.Option(help="The folder of images.")],
    name: Name,
    annotations: Annotated[
        Path | None,
        typer.Option(
            help="A file or a folder: DeepForest CSV, Pascal VOC, COCO, YOLO, Label Studio, labelme or vectors."
        ),
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(help="Instead of annotations: a model whose detections to learn.")
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(help="compact (the default), deepforest, faster-rcnn or ssd.")
    ] = None,
    base: BaseOption = None,
    column: Annotated[str, typer.Option(help="The column of classes in a vector file.")] = "label",
    encoder: Encoder = None,
    steps: Steps = None,
    seed: Seed = 0,
) -> None:
    """Train a tree detector on annotated images."""
    if (annotations is None) == (teacher is None):
        raise InputError("Give either --annotations or --teacher.")
    with showing_progress():
        from eo_stats.earth.models.trees.annotations import read_annotations

        annotated = read_annotations(annotations, column) if annotations else None
        if annotated and not annotated.labels:
            unused = "".join(f" Left out, {reason}: {count:,}." for reason, count in annotated.left_out.items())
            raise InputError(f"{annotations} holds no tree.{unused} Check that it is the right file.")
        from eo_stats.earth.models.trees.task import TREE_DETECTION
        from eo_stats.earth.models.trees.train_files import train_tree_files, train_trees_from_teacher
        from eo_stats.ml.hyperparameters import Hyperparameters
        from eo_stats.ml.registry import Registry

        registry = Registry.of()
        hyperparameters = Hyperparameters.checked(
            registry, name, TREE_DETECTION, base, architecture=architecture, encoder=encoder, steps=steps, seed=seed
        )
        if annotated:
            version = train_tree_files(registry, name, images, annotated, hyperparameters)
        else:
            version = train_trees_from_teacher(registry, name, images, str(teacher), hyperparameters)
    typer.echo(registry.card(version).summary(version.label))


@train.command()
def product(
    product: Annotated[str, typer.Argument(help="land-use, orchards or cadastre.")],
    period: Annotated[str | None, typer.Option(help="The month of the imagery. By default, training.period.")] = None,
    name: Annotated[str | None, typer.Option(help="By default, the product's model.")] = None,
    architecture: Annotated[str | None, typer.Option(help="By default, training.architecture.")] = None,
    base: BaseOption = None,
    steps: Steps = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
) -> None:
    """Run the train_model DAG: train on a product's `training` settings. The champion stays as it is."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.orchestration.running import run_dags
    from eo_stats.pipeline.product import product_named

    chosen = {"period": period, "name": name, "architecture": architecture, "base": base, "steps": steps, "seed": seed}
    with showing_progress():
        run_dags(Workspace.open().home, [("train_model", {"product": product_named(product).key, **chosen})])


@app.command()
def add_codes(
    model: Annotated[str, typer.Argument(help="A land-cover model that does not record its class codes.")],
    nomenclature: Annotated[str, typer.Option(help="The file of classes, as it was when the model was trained.")],
) -> None:
    """Register a land-cover model again, with the same weights and with the code of each of its classes."""
    with showing_progress():
        from eo_stats.core.nomenclatures import load_nomenclature

        classes = load_nomenclature(nomenclature)
        from eo_stats.earth.models.image_card import ImageCard
        from eo_stats.earth.models.segmentation.legends import with_codes_of
        from eo_stats.ml.registry import Registry, name_in

        registry = Registry.of()
        version = registry.resolve(model)
        name = name_in(version.label)
        network = registry.load(version)
        if not isinstance(network.card, ImageCard):
            raise InputError(f"{version.label} is not a land-cover model. Name one that is.")
        earlier = network.card.classes
        card = with_codes_of(network.card, version.label, classes)
        network.card = card
        # The copy replaces the version in use only if it is a copy of that one.
        if registry.resolve(name).run_id != version.run_id:
            registry.pin_champion(name)
        with registry.run(name) as run:
            run.describe({"copy_of": version.label, "classes": card.codes})
            registered = run.register(network)
    typer.echo(f"Registered {registered.label}, with the weights of {version.label}.")
    for value, category in zip(earlier, card.categories, strict=True):
        typer.echo(f"{value} is {category.code} ({category.label_en})")


@app.command()
def segment(
    images: Images,
    model: ModelOption,
    out: Annotated[Path, typer.Option(help="The folder for the maps.")],
    smoothing: Annotated[
        int, typer.Option(min=0, max=32, help="Average the probabilities over this many pixels around.")
    ] = 0,
    parcels: Annotated[Path | None, typer.Option(help="Polygons that each take their commonest class.")] = None,
    band_names: image_options.BandNames = "",
    scale: image_options.Scale = None,
    offset: image_options.Offset = 0,
    nodata: image_options.Nodata = None,
    crs: image_options.Crs = None,
) -> None:
    """Write the class map of each image."""
    with showing_progress():
        from eo_stats.earth.models.segmentation.segment_files import segment_files
        from eo_stats.ml.registry import Registry

        stated = image_options.stated(band_names, scale, offset, nodata, crs)
        written = segment_files(Registry.of(), model, images, out, smoothing, parcels, stated)
    typer.echo("\n".join(map(str, written)))


@app.command()
def detect(
    images: Images,
    model: ModelOption,
    out: Annotated[Path, typer.Option(help="FILE.gpkg; or .csv for DeepForest, or .json for Label Studio.")],
    orchards: Annotated[Path | None, typer.Option(help="A GeoPackage for the orchards that the trees form.")] = None,
    parcels: Annotated[Path | None, typer.Option(help="Declared orchards, such as the RPG.")] = None,
    band_names: image_options.BandNames = "",
    scale: image_options.Scale = None,
    offset: image_options.Offset = 0,
    nodata: image_options.Nodata = None,
    crs: image_options.Crs = None,
) -> None:
    """Write the trees of some images, one row a tree."""
    with showing_progress():
        from eo_stats.earth.orchards.detect_files import detect_files
        from eo_stats.ml.registry import Registry

        stated = image_options.stated(band_names, scale, offset, nodata, crs)
        count, outlined = detect_files(Registry.of(), model, images, out, orchards, parcels, stated)
    typer.echo(f"Wrote {count:,} trees to {out}.")
    if outlined is not None:
        typer.echo(f"Wrote {len(outlined):,} orchards, of {outlined['net_area_ha'].sum():,.1f} ha, to {orchards}.")
        if hedgerows := (outlined["canopy"] == "hedgerow").sum():
            typer.echo(f"In {hedgerows:,} of them the crowns merge into hedgerows, so their trees are not counted.")
