"""Masks of clouds, shadows, snow and missing coverage."""

import cv2
import numpy as np

_CLEAR = 1
_CLOUD = 2
# By SCL class. Dark areas (2) are kept, or north slopes would never be clear; snow (11) hides the cover.
_SCL = np.zeros(256, np.uint8)
_SCL[[2, 4, 5, 6, 7]] = _CLEAR
_SCL[[3, 8, 9, 10]] = _CLOUD
# QA_PIXEL's bits: 0 fill, 1 dilated cloud, 2 cirrus, 3 cloud, 4 shadow, 5 snow.
_QA_UNUSABLE = 0b111111
_QA_CLOUD = 0b011110

# Theia's FLG: 1 cloud, 2 snow, 3 water, 4 land, 5 shadow.
_FLG = np.zeros(256, np.uint8)
_FLG[[3, 4]] = _CLEAR
_FLG[[1, 5]] = _CLOUD
# Theia's MG2, of which bit 2 is snow. Its CLM has clouds and shadows in every bit, and EDG marks missing data.
_MG2 = np.where(np.arange(256) & 0b100, 0, _CLEAR).astype(np.uint8)
_CLM = np.where(np.arange(256), _CLOUD, _CLEAR).astype(np.uint8)
_EDG = np.where(np.arange(256), 0, _CLEAR).astype(np.uint8)
_TABLES = {"scl": _SCL, "flg": _FLG, "mg2": _MG2, "clm": _CLM, "edg": _EDG}

# JPEG noise keeps white from being exactly 255.
_WHITE = 248
_WHITE_AREA_M2 = 2500
_WHITE_EDGE_M = 40


def clear_sky(mask: np.ndarray, kind: str, margin: int) -> np.ndarray:
    """Decode a provider's quality band into a mask of clear pixels.

    Args:
        mask: The quality band, as (rows, columns).
        kind: `scl` for Sentinel-2; `flg`, `mg2`, `clm` or `edg` for Theia; anything else is Landsat's QA_PIXEL.
        margin: How many pixels around clouds and shadows to mask too.

    Returns:
        Shape (rows, columns), as uint8: 1 where the pixel is clear, and 0 elsewhere.
    """
    if mask.dtype.kind == "f":  # as in an export whose bands all have one type
        mask = np.nan_to_num(mask)
    if kind in _TABLES:
        classes = cv2.LUT(mask.astype(np.uint8, copy=False), _TABLES[kind])
        clear = classes == _CLEAR
        cloud = classes == _CLOUD
    else:
        bits = mask.astype(np.uint16, copy=False)
        # 0 is never a real QA value: it is what some tools pad with.
        clear = ((bits & _QA_UNUSABLE) == 0) & (bits != 0)
        cloud = (bits & _QA_CLOUD) != 0
    if margin and cloud.any():
        square = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
        clear &= cv2.dilate(cloud.view(np.uint8), square) == 0
    return clear.view(np.uint8)


def uncovered(image: np.ndarray, resolution: float) -> np.ndarray:
    """Find the pixels that an aerial image of IGN leaves white for lack of coverage.

    A white roof is small. Missing coverage is large, or runs along the image's edge.

    Args:
        image: Shape (bands, rows, columns), in 8 bits.
        resolution: The side of a pixel, in metres.

    Returns:
        Shape (rows, columns), true where there is no coverage.
    """
    white = image.min(axis=0) >= _WHITE
    if white.all() or not white.any():
        return white
    count, patches, stats, _ = cv2.connectedComponentsWithStats(white.view(np.uint8))
    edge = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    on_edge = np.bincount(edge, minlength=count) >= min(_WHITE_EDGE_M / resolution, *white.shape)
    is_gap = (stats[:, cv2.CC_STAT_AREA] * resolution**2 >= _WHITE_AREA_M2) | on_edge
    is_gap[0] = False
    return is_gap[patches] if is_gap.any() else np.zeros_like(white)
