"""Segmentation as a learning task."""

from typing import TYPE_CHECKING, Any, ClassVar

from eo_stats.earth.models.encoders import RESNET_18
from eo_stats.ml.card import NO_PRETRAINING
from eo_stats.ml.task import Architecture, Task

if TYPE_CHECKING:
    from eo_stats.earth.models.image_card import ImageCard
    from eo_stats.ml.inference import Runner

_HERE = "eo_stats.earth.models.segmentation"


class Segmentation(Task):
    """A class for each pixel."""

    name = "land_cover"
    command = "segment"
    # The steps take at most ten minutes on 2 cores without bfloat16.
    architectures: ClassVar = {
        "unet": Architecture(f"{_HERE}.networks:UNet", RESNET_18, 1200, {"depth": 4}),
        "deeplabv3": Architecture(f"{_HERE}.networks:DeepLabV3", RESNET_18, 1600),
        "fcn": Architecture(f"{_HERE}.networks:FCN", RESNET_18, 1600),
        "lraspp": Architecture(f"{_HERE}.networks:LRASPP", RESNET_18, 1600),
        "temporal": Architecture(f"{_HERE}.temporal:Temporal", NO_PRETRAINING, 2000, {"members": 3}),
        "random-forest": Architecture(f"{_HERE}.random_forest:Forest", NO_PRETRAINING, 1),
    }

    @property
    def card_class(self) -> type[ImageCard]:
        """The class of the model cards, which all models of images share."""
        from eo_stats.earth.models.image_card import ImageCard

        return ImageCard

    def predict(self, runner: Runner, inputs: Any) -> Any:
        """Return class values as (rows, columns) for (bands, rows, columns), or a batch of those for a batch."""
        import numpy as np

        from eo_stats.earth.models.arrays import as_region
        from eo_stats.earth.models.segmentation.inference_maps import classify

        if np.ndim(inputs) == 4:
            return np.stack([self.predict(runner, image) for image in inputs])
        region = as_region(inputs, runner.network.card)
        return classify(runner, region.read, region.box)


SEGMENTATION = Segmentation()
