"""Accuracy of the temporal network beside a random forest and TempCNN, in 5 folds by block or by field."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold
from torch import nn

from benchmarks import land_cover
from benchmarks.common import emptied, real_data, show
from tests.helpers import write_raster

#: The column that groups the pixels, the first column of values, and the bands.
SETS = {
    "s2-series-chile": ("block_id", 7, ["B04", "B08", "B11", "NDVI"]),
    "s2-series-victoria": ("object_id", 4, ["B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12"]),
}


def forest(values: np.ndarray, labels: np.ndarray, test: np.ndarray, bands: list[str]) -> np.ndarray:
    return RandomForestClassifier(300, n_jobs=-1, random_state=0).fit(values, labels).predict(test)


def temp_cnn(values: np.ndarray, labels: np.ndarray, test: np.ndarray, bands: list[str]) -> np.ndarray:
    """Pelletier, Webb and Petitjean's (2019) network and training, as their paper gives them."""
    torch.manual_seed(0)
    low, high = np.percentile(values.reshape(-1, len(bands)), [2, 98], axis=0)
    known, unknown = (
        torch.tensor((part.reshape(len(part), -1, len(bands)) - low) / (high - low)).float().transpose(1, 2)
        for part in (values, test)
    )
    layers = []
    for layer in (nn.Conv1d(width, 64, 5, padding=2) for width in (len(bands), 64, 64)):
        layers += [layer, nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.5)]
    layers += [nn.Flatten(), nn.Linear(64 * known.shape[2], 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(0.5)]
    network = nn.Sequential(*layers, nn.Linear(256, labels.max() + 1))
    wanted = torch.tensor(labels)
    optimiser = torch.optim.Adam(network.parameters(), weight_decay=1e-6, fused=True)
    for _ in range(20):
        for batch in torch.randperm(len(known)).split(32)[:-1]:
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(known[batch]), wanted[batch]).backward()
            optimiser.step()
    return network.eval()(unknown).argmax(1).numpy()


def temporal(values: np.ndarray, labels: np.ndarray, test: np.ndarray, bands: list[str]) -> np.ndarray:
    """Go through the commands. The pixels have no image, so they are laid row by row in a made-up one."""
    folder = emptied("series")
    names = [f"{band}_t{date}" for date in range(values.shape[1] // len(bands)) for band in bands]

    def laid(name: str, columns: np.ndarray, fill: float, **options: object) -> Path:
        side = int(np.ceil(np.sqrt(len(columns))))
        padded = np.pad(columns, ((0, side**2 - len(columns)), (0, 0)), constant_values=fill)
        return write_raster(folder / name, padded.T.reshape(-1, side, side), nodata=fill, **options)

    known = laid("known.tif", values, np.nan, names=names), laid("labels.tif", labels[:, None].astype(np.uint8), 0)
    unknown = laid("test.tif", test, np.nan, names=names), laid("all.tif", np.ones((len(test), 1), np.uint8), 0)
    land_cover.train("series", [known])
    return land_cover.predictions("series", [unknown])[1]


def main() -> None:
    rows = []
    for name, (group, first, bands) in SETS.items():
        table = pd.read_parquet(real_data() / f"data/land-cover/{name}/series.parquet").sort_values(group)
        values = table.iloc[:, first:].to_numpy(np.float32)
        labels = pd.factorize(table["label"], sort=True)[0] + 1
        for model in (forest, temp_cnn, temporal):
            found = np.zeros_like(labels)
            for known, test in GroupKFold(5).split(values, groups=table[group]):
                found[test] = model(values[known], labels[known], values[test], bands)
            scores = {"accuracy": (found == labels).mean(), "macro F1": f1_score(labels, found, average="macro")}
            rows.append({"set": name, "model": model.__name__, **scores})
        show(rows[-3:])
