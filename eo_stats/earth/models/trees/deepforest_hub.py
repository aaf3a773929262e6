"""DeepForest's own models, from the Hugging Face hub or from a folder that its `save_pretrained` wrote."""

import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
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

#: What a user without annotations starts from. It learnt from NEON's images at 10 cm.
DEFAULT = "weecology/deepforest-tree"
_RESOLUTIONS = {DEFAULT: 0.1}
_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
#: OWNER/NAME or OWNER/NAME@REVISION, unlike the registry's NAME/3.
HUB_NAME = re.compile(r"(?P<repository>[\w.-]+/(?!(?:\d+|latest)(?:@|$))[\w.-]+)(?:@(?P<revision>[\w./-]+))?")
# DeepForest keeps scores from 0.1, whatever a model's file says.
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
    def find(cls, reference: str) -> DeepForestModel | None:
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

    def network(self) -> Network:
        """Have DeepForest load the model, and return the same network with its weights, classes and normalisation."""
        from deepforest.models.retinanet import RetinaNetHub
        from safetensors import SafetensorError

        try:
            config = json.loads((self.folder / _CONFIG).read_bytes())
            # From a folder it reads only safetensors, which hold no code. Unless strict, it skips a missing layer.
            with _without_backbone_download(), redirect_stdout(io.StringIO()):
                published = RetinaNetHub.from_pretrained(self.folder, strict=True, backbone_weights=None)
            labels = published.label_dict or {"Tree": 0}
            card = ImageCard(
                task="trees",
                architecture="deepforest",
                encoder=RESNET_50,
                bands=["red", "green", "blue"],
                eight_bit=True,
                mean=[255 * value for value in published.transform.image_mean],
                std=[255 * value for value in published.transform.image_std],
                resolution=config.get("resolution") or _RESOLUTIONS.get(self.origin.partition("@")[0]),
                classes=sorted(labels, key=labels.__getitem__),
                threshold=_THRESHOLD,
                origin=self.origin,
            )
            network = serialisation.build(card)
            network.get_submodule("detector").load_state_dict(published.state_dict())
        except (ValueError, TypeError, RuntimeError, AttributeError, SafetensorError) as error:
            raise ModelError(
                f"{self.origin} is not a RetinaNet saved by DeepForest: {first_cause(error)}. Name another model."
            ) from None
        return network.eval()


@contextmanager
def _without_backbone_download() -> Iterator[None]:
    """Give torch a cache that holds a blank ResNet-50.

    DeepForest's constructor would otherwise download ImageNet's weights, only to replace them with the model's own.
    """
    import torch
    from torchvision.models import ResNet50_Weights, resnet50

    with torch.device("meta"):
        layers = resnet50().state_dict()
    # One zero seen as a whole layer, so that the file is small.
    blank = {name: torch.zeros((), dtype=layer.dtype).expand(layer.shape) for name, layer in layers.items()}
    usual_cache = torch.hub.get_dir()
    with tempfile.TemporaryDirectory() as cache:
        path = Path(cache, "checkpoints", Path(ResNet50_Weights.IMAGENET1K_V1.url).name)
        path.parent.mkdir()
        torch.save(blank, path)
        torch.hub.set_dir(cache)
        try:
            yield
        finally:
            torch.hub.set_dir(usual_cache)
