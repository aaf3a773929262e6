"""The random forest on each pixel's own values: the baseline that statisticians know."""

from typing import Any

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree._tree import NODE_DTYPE, Tree
from torch.nn import functional

from eo_stats.core.errors import ModelError
from eo_stats.core.parallel import cores, prefetch_map
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.networks import Segmenter

_TREES = 100
_FIELDS = ("left_child", "right_child", "feature", "threshold")
_CHUNK = 32_768


class Forest(Segmenter):
    """scikit-learn's forest, kept as plain arrays rather than as a pickle.

    Only a private class rebuilds a tree from arrays, so pyproject.toml caps scikit-learn's release.

    Attributes:
        nodes: (nodes, 4), tree after tree: the left and right children (-1 at a leaf), the feature and the threshold.
        shares: (nodes, classes): the class probabilities at each node.
        sizes: (trees,): how many nodes each has.
    """

    per_pixel = True
    batch = 60_000
    size = 512
    halo = 0
    nodes: torch.Tensor
    shares: torch.Tensor
    sizes: torch.Tensor

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card)
        for name in ("nodes", "shares", "sizes"):
            self.register_buffer(name, torch.zeros(0))
        self._trees: list[Tree] = []

    def fit(self, images: np.ndarray, targets: np.ndarray, seed: int) -> bool:
        """Grow the trees on pixels given as (1, bands, pixels, 1), with the index of each one's class."""
        pixels = images[0, :, :, 0].T
        forest = RandomForestClassifier(_TREES, min_samples_leaf=2, n_jobs=cores(), random_state=seed)
        trees = [member.tree_ for member in forest.fit(pixels, targets.ravel()).estimators_]
        nodes = np.concatenate(
            [np.column_stack([tree.children_left, tree.children_right, tree.feature, tree.threshold]) for tree in trees]
        )
        shares = np.zeros((len(nodes), len(self.card.classes)), np.float16)
        shares[:, forest.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
        arrays = {
            "nodes": nodes.astype(np.float32),
            "shares": shares,
            "sizes": np.array([tree.node_count for tree in trees]),
        }
        self.load_state_dict({name: torch.from_numpy(values) for name, values in arrays.items()})
        return True

    def load_state_dict(self, state_dict: Any, *_: Any, **__: Any) -> Any:
        """Take the arrays, whatever their length, and rebuild the trees."""
        self.nodes = state_dict["nodes"]
        self.shares = state_dict["shares"]
        self.sizes = state_dict["sizes"]
        self._votes = self.shares.float().cpu()
        self._trees = [self._tree(nodes.numpy()) for nodes in self.nodes.cpu().split(self.sizes.tolist())]

    def _tree(self, columns: np.ndarray) -> Tree:
        nodes = np.zeros(len(columns), NODE_DTYPE)
        count = len(columns)
        for field, values in zip(_FIELDS, columns.T, strict=True):
            nodes[field] = values
        # scikit-learn follows these numbers without checking them.
        splits = np.flatnonzero(nodes["left_child"] != -1)
        inputs = self.mean.numel()
        children = np.stack([nodes[side][splits] for side in _FIELDS[:2]])
        out_of_range = (children <= splits) | (children >= count)
        if out_of_range.any() or not np.isin(nodes["feature"][splits], range(inputs)).all():
            raise ModelError("The file of this random forest is damaged. Restore it, or train the model again.")
        categories = np.full(inputs, -1, np.intp)  # no band is categorical
        tree = Tree(inputs, np.ones(1, np.intp), 1, categories)
        tree.__setstate__({"max_depth": count, "node_count": count, "nodes": nodes, "values": np.zeros((count, 1, 1))})
        return tree

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logarithms of the class probabilities, as (images, classes, rows, columns)."""
        pixels = images.cpu().nan_to_num().permute(0, 2, 3, 1).reshape(-1, images.shape[1]).contiguous().numpy()
        first = (self.sizes.cumsum(0) - self.sizes).cpu().numpy()

        def leaves(start: int) -> np.ndarray:
            return np.stack([tree.apply(pixels[start : start + _CHUNK]) for tree in self._trees], axis=1) + first

        votes = [
            functional.embedding_bag(torch.from_numpy(found), self._votes)
            for found in prefetch_map(leaves, range(0, len(pixels), _CHUNK), cores())
        ]
        logits = (torch.cat(votes) + 0.1 / len(self._trees)).log()
        return logits.view(len(images), *images.shape[2:], -1).permute(0, 3, 1, 2).to(images.device)
