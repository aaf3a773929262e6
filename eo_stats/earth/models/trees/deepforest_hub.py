"""DeepForest's own models, from the Hugging Face hub or from a folder that its `save_pretrained` wrote."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core import progress
from eo_stats.core.errors import ModelError, first_cause
from eo_stats.earth.models.encoders import RESNET_50
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.ml import serialisation

if TYPE_CHECKING:
    from eo_stats.ml.network import Network

#: What a user without annotations starts from. It learnt from NEON's pictures at 10 cm.
DEFAULT = "weecology/deepforest-tree"
_RESOLUTIONS = {DEFAULT: 0.1}
_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
#: OWNER/NAME or OWNER/NAME@REVISION, unlike the registry's NAME/3.
HUB_NAME = re.compile(r"(?P<repository>[\w.-]+/(?!(?:\d+|latest)(?:@|$))[\w.-]+)(?:@(?P<revision>[\w./-]+))?")
# torchvision's detectors normalise as ImageNet did. DeepForest keeps scores from 0.1, whatever a model's file says.
_MEAN = (0.485, 0.456, 0.406)
_STD = (0.229, 0.224, 0.225)
_THRESHOLD = 0.1


@dataclass(frozen=True)
class DeepForestModel:
    """A model's files, on this machine.

    Attributes:
        name: To register it under.
        origin: Its repository and commit, or its folder's name and the digest of its weights.
        folder: Where the files are.
    """

    name: str
    origin: str
    folder: Path

    @classmethod
    def find(cls, reference: str) -> "DeepForestModel | None":
        """Return the model that a folder, `OWNER/NAME` or `OWNER/NAME@REVISION` means; None for another reference."""
        folder = Path(reference).expanduser()
        if (folder / _CONFIG).is_file():
            if not (folder / _WEIGHTS).is_file():
                raise ModelError(f"{folder} has no {_WEIGHTS}. Save the model with DeepForest's `save_pretrained`.")
            with (folder / _WEIGHTS).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            name = re.sub(r"[^A-Za-z0-9]+", "-", folder.resolve().name).strip("-") or "deepforest"
            return cls(name, f"{name}@sha256:{digest}", folder)
        parts = HUB_NAME.fullmatch(reference)
        if parts is None or folder.exists():
            return None
        from huggingface_hub import hf_hub_download

        repository = parts["repository"]
        progress.doing(f"Fetching {repository}")
        try:
            # The hub's cache names the folder after the commit, which both files must share.
            folder = Path(hf_hub_download(repository, _CONFIG, revision=parts["revision"])).parent
            hf_hub_download(repository, _WEIGHTS, revision=folder.name)
        except Exception as error:  # the hub's client raises many kinds
            raise ModelError(
                f"{reference} could not be fetched from huggingface.co: {first_cause(error)}. Check the name, or copy "
                f"its {_CONFIG} and {_WEIGHTS} into a folder and name that, or train a model on your own annotations."
            ) from None
        return cls(repository.partition("/")[2], f"{repository}@{folder.name}", folder)

    def network(self) -> "Network":
        """Load the weights, which hold no code, into the same network."""
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            config = json.loads((self.folder / _CONFIG).read_bytes())
            labels = config.get("label_dict") or {"Tree": 0}
            card = ImageCard(
                task="trees",
                architecture="deepforest",
                encoder=RESNET_50,
                bands=["red", "green", "blue"],
                eight_bit=True,
                mean=[255 * value for value in _MEAN],
                std=[255 * value for value in _STD],
                resolution=config.get("resolution") or _RESOLUTIONS.get(self.origin.partition("@")[0]),
                classes=sorted(labels, key=labels.__getitem__),
                threshold=_THRESHOLD,
                origin=self.origin,
            )
            network = serialisation.build(card)
            weights = load_file(self.folder / _WEIGHTS)
            # Older releases saved the network inside their training module.
            network.load_state_dict({f"detector.{key.removeprefix('model.')}": value for key, value in weights.items()})
        except (ValueError, RuntimeError, AttributeError, SafetensorError) as error:
            raise ModelError(
                f"{self.origin} is not a RetinaNet saved by DeepForest: {first_cause(error)}. Name another model."
            ) from None
        return network.eval()
