import pandas as pd
import pytest

from tests.earth.models.pictures import QUICK, fields, grove
from tests.helpers import invoke, write_raster


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A folder that is no workspace, with the models `cover` and `groves` and what they learnt from."""
    folder = tmp_path_factory.mktemp("plain")
    image, labels = fields(0)
    labels[:40] = 0
    write_raster(folder / "a.tif", image, names=["B04", "B08"])
    write_raster(folder / "a_labels.tif", labels.repeat(2, 0).repeat(2, 1), size=5)
    invoke(
        "train",
        "land-cover",
        "--image",
        folder / "a.tif",
        "--labels",
        folder / "a_labels.tif",
        "--name",
        "cover",
        *QUICK,
        60,
        home=folder,
    ).ok()
    tables = []
    for seed in range(3):
        image, boxes = grove(seed)
        write_raster(folder / f"groves/{seed}.tif", image, west=600_000 + 100 * seed, size=0.2)
        tables.append(
            pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"]).assign(image_path=f"{seed}.tif", label="Tree")
        )
    pd.concat(tables).to_csv(folder / "boxes.csv", index=False)
    invoke(
        "train",
        "trees",
        "--images",
        folder / "groves",
        "--annotations",
        folder / "boxes.csv",
        "--name",
        "groves",
        *QUICK,
        60,
        home=folder,
    ).ok()
    return folder
