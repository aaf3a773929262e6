"""What a training has read, and what it has left out and why, for the user to check before it starts."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from eo_stats.core import progress
from eo_stats.earth.preprocessing.training_labels import Labels


def tell_read(images: int, unit: str, by_class: Mapping[str, int]) -> None:
    """Report how many images were read, and the total of each class in `unit`, such as "trees"."""
    total = sum(by_class.values())
    progress.done(f"Read {images:,} image{'s' * (images != 1)}, with {total:,} {unit}.")
    for name, count in by_class.items():
        progress.done(f"  {name}: {count:,} ({count / max(total, 1):.1%})")


def tell_left_out(counts: Mapping[str, int]) -> None:
    """Report how many items were left out, from a count for each reason."""
    for reason, count in counts.items():
        if count > 0:
            progress.done(f"Left out, {reason}: {count:,}.")


def tell_unused_labels(layers: Sequence[Labels]) -> None:
    """Report what share of each label layer gave no class, and why. Layers of one name are added up."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for layer in dict.fromkeys(layers):
        tallies[layer.name].update(layer.tally())
    for name, tally in tallies.items():
        for reason, count in tally.items():
            if reason and count:
                progress.done(f"Left out of {name}: {count:,} ({count / tally.total():.1%}) {reason}.")
