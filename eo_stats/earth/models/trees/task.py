"""Tree detection as a learning task."""

from typing import TYPE_CHECKING, Any, ClassVar

from eo_stats.earth.models.encoders import RESNET_18, RESNET_50
from eo_stats.ml.task import Architecture, Pretrained, Task

if TYPE_CHECKING:
    from eo_stats.earth.models.image_card import ImageCard
    from eo_stats.ml.inference import Runner

_HERE = "eo_stats.earth.models.trees"


class TreeDetection(Task):
    """A box for each tree's crown."""

    name = "trees"
    command = "detect"
    # The steps take at most ten minutes on 2 cores without bfloat16.
    architectures: ClassVar = {
        "compact": Architecture(f"{_HERE}.centernet:CenterNet", RESNET_18, 2200, {"blocks": 1, "blank": 4}),
        "deepforest": Architecture(f"{_HERE}.anchor_based:DeepForest", RESNET_50, 380),
        "faster-rcnn": Architecture(f"{_HERE}.anchor_based:FasterRCNN", RESNET_18, 1000),
        "ssd": Architecture(f"{_HERE}.anchor_based:SSD", RESNET_18, 1200),
    }

    @property
    def card_class(self) -> type[ImageCard]:
        """That of every model of images."""
        from eo_stats.earth.models.image_card import ImageCard

        return ImageCard

    def predict(self, runner: Runner, inputs: Any) -> Any:
        """Detect the trees of an image.

        Args:
            runner: Holds the model.
            inputs: (bands, rows, columns) at the model's resolution and on its scale, or a batch of those.

        Returns:
            (trees, 6): left, top, right and bottom in pixels, the class's index and the score. A list for a batch.
        """
        import numpy as np

        from eo_stats.earth.models.arrays import as_region
        from eo_stats.earth.models.trees.find import find_trees

        if np.ndim(inputs) == 4:
            return [self.predict(runner, image) for image in inputs]
        region = as_region(inputs, runner.network.card)
        return find_trees(runner, region.read, region.box)

    def pretrained(self, reference: str) -> Pretrained | None:
        """Return a DeepForest model, on the hub or in a folder."""
        from eo_stats.earth.models.trees.deepforest_hub import DeepForestModel

        return DeepForestModel.find(reference)


TREE_DETECTION = TreeDetection()
