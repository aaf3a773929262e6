"""What a model version carries beside its weights."""

import re
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

FORMAT = 3
#: That of release 0.3.0.
OLDEST_FORMAT = 2
CARD_FILE = "card.json"
WEIGHTS_FILE = "weights.safetensors"
#: The encoder that means random starting weights.
NO_PRETRAINING = "none"


@dataclass(frozen=True)
class Version:
    """One model, which never changes.

    Attributes:
        label: As users name it: `land-cover/3`.
        uri: As MLflow names it.
        run_id: The MLflow run that trained it.
    """

    label: str
    uri: str
    run_id: str = ""


class Card(BaseModel):
    """A model's description. Each learning task extends it with what its input must be.

    Attributes:
        format: The version of this format.
        task: The name of its learning task.
        architecture: Its network's name.
        encoder: The ImageNet network that it is built on.
        shape: The hyperparameters of its architecture.
        classes: What each of its outputs stands for.
        scores: Measured on its validation set.
        origin: Where pretrained weights came from, with their revision.
        base: The version that it was fine-tuned from.
    """

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    task: str
    architecture: str
    encoder: str = ""
    shape: dict[str, int] = {}
    classes: list[str]
    scores: dict[str, float] = {}
    origin: str = ""
    base: str = ""

    def summary(self, label: str) -> str:
        """Return what to tell the user of a version that has just been trained."""
        after, before = (
            ", ".join(
                f"{name.removesuffix('_before')} {value:.3f}"
                for name, value in self.scores.items()
                if name.endswith("_before") == earlier
            )
            for earlier in (False, True)
        )
        first = f"{self.base}, before fine-tuning: {before}.\n" if before else ""
        return f"{first}Registered {label}. On the validation set: {after or 'too small to score'}."


def metric_names(metric: str, classes: list[str]) -> list[str]:
    """Return a name for each class's score, such as `iou_311`, in the characters that MLflow accepts."""
    names = [re.sub(r"[^\w.-]+|\.{2,}", "_", name)[:100] for name in classes]
    return [f"{metric}_{name}" + f"_{place}" * (names.count(name) > 1) for place, name in enumerate(names, 1)]
