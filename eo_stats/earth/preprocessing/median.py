"""The median through time of 16-bit images in which 0 means no data."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

# Pixels at a time: few enough for a month's dates to stay in the CPU's cache.
_STRIP = 1 << 16


@lru_cache
def _sorting_network(size: int) -> list[tuple[int, int]]:
    """Return the pairs to put in order, one after another, to sort `size` values (Batcher's merge exchange)."""
    pairs: list[tuple[int, int]] = []
    top = 1 << max((size - 1).bit_length() - 1, 0)
    span = top
    while span:
        limit = top
        parity = 0
        distance = span
        while True:
            pairs += [(i, i + distance) for i in range(size - distance) if i & span == parity]
            if limit == span:
                break
            distance = limit - span
            limit = limit // 2
            parity = span
        span //= 2
    return pairs


def median(layers: Sequence[np.ndarray], count: np.ndarray) -> np.ndarray:
    """Return the median of each pixel's non-zero values, or 0 where it has none.

    A sorting network needs only `minimum` and `maximum` on whole rows, which numpy runs in vector
    instructions, so it is far faster than sorting each pixel.

    Args:
        layers: Contiguous uint16 arrays of (bands, rows, columns). They are overwritten.
        count: For each pixel, the number of layers that are non-zero there, in every band alike.

    Returns:
        Shape (bands, rows, columns), as uint16. The mean of two middle values is rounded up.
    """
    size = len(layers)
    bands = len(layers[0])
    result = np.empty_like(layers[0])
    if size == 1:
        return layers[0]
    flat = [layer.reshape(bands, -1) for layer in layers]
    counts = count.reshape(-1)
    out = result.reshape(bands, -1)
    for start in range(0, counts.size, _STRIP):
        strip = slice(start, start + _STRIP)
        observations = counts[strip].astype(np.int16)
        # Zeros sort first, so the two middle values have these ranks.
        lower = _selectors(size - 1 - (observations >> 1))
        upper = _selectors(size - ((observations + 1) >> 1).clip(1))
        spare = np.empty(len(observations), np.uint16)
        for band in range(bands):
            rows = [layer[band, strip] for layer in flat]
            for i, j in _sorting_network(size):
                np.minimum(rows[i], rows[j], out=spare)
                np.maximum(rows[i], rows[j], out=rows[j])
                rows[i], spare = spare, rows[i]
            low = _select(rows, lower)
            high = _select(rows, upper)
            out[band, strip] = high - ((high - low) >> 1)
    return result


def _selectors(ranks: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each rank that occurs, with a mask of all ones on the pixels that want it."""
    wanted = range(int(ranks.min()), int(ranks.max()) + 1)
    return [(rank, np.negative(ranks == rank, dtype=np.int16).view(np.uint16)) for rank in wanted]


def _select(rows: list[np.ndarray], selectors: list[tuple[int, np.ndarray]]) -> np.ndarray:
    chosen = rows[selectors[0][0]] & selectors[0][1]
    for rank, mask in selectors[1:]:
        chosen |= rows[rank] & mask
    return chosen
