"""What each cell of a coarse grid says about where a picture's object lies.

A network that learns from under two thousand masks cannot discover these cues, so it is given them.
Their offsets and scales only bring each to about unit size. The shipped network was fitted to these
very values: changing one means fitting it again, and keeping the old cues for stored models.
"""

import cv2
import numpy as np

from fgvc_dask.methods.kernels import kernel
from fgvc_dask.methods.views import stretched

SIDE = 32  #: cells along each side of the picture, whatever its shape
CUES = 19
_DETAIL = 8 * SIDE  # the side at which sharpness is judged
_COLOUR_SCALES = np.array([0.6, 1.3, 1.3], np.float32)  # shading changes lightness, but not hue
_ALIKE = 14  # cells nearer than this in appearance look alike
_BORDER_VARIANCE = 9  # added to a border's own, which is nil for a clear sky
_X, _Y = np.meshgrid(*[np.linspace(1 / SIDE - 1, 1 - 1 / SIDE, SIDE, dtype=np.float32)] * 2)
f32 = np.float32


def cues(rgb: np.ndarray) -> np.ndarray:
    """float32 (SIDE, SIDE, CUES), of a uint8 picture (H, W, 3)."""
    detailed = stretched(rgb, _DETAIL)
    lab = cv2.cvtColor(_halved(detailed), cv2.COLOR_RGB2Lab)
    lightness, green_red, blue_yellow = cv2.split(lab)
    coarse = _halved(lab.astype(f32))
    colour = (_pooled(coarse) - 128) * np.array([0.4, 1, 1], f32)

    fine = _halved(_steepness(cv2.cvtColor(detailed, cv2.COLOR_RGB2GRAY)))
    slopes = fine, _steepness(lightness), _steepness(coarse[..., 0])
    texture = np.log(np.dstack([_pooled(slope) for slope in slopes]) + 1.5)
    hue_slope = _pooled(_steepness(green_red) + _steepness(blue_yellow))
    roughness = _pooled(np.log(fine + 1.5))  # high only where the whole cell is textured

    appearance = np.dstack([colour * _COLOUR_SCALES, 6 * texture])
    colour_contrast = _contrast_to_border(colour)
    barriers = [_halved(_barrier_to_border(plane)) for plane in cv2.split(coarse)]
    planes = [
        colour / 20,
        texture - 2.3,
        np.log1p(hue_slope) - 1.3,
        roughness - 2,
        *_grain(lightness),
        2 * colour_contrast / (colour_contrast.max() + 1) - 0.7,
        2 * np.log1p(_contrast_to_border(appearance)) - 4,
        *_look_alikes(appearance / _ALIKE),
        np.log(barriers[0] + 8) - 3.3,
        np.log(barriers[1] + barriers[2] + 3) - 2.3,
        2 * np.abs(_X) - 1,
        _Y,
    ]
    return np.dstack(planes)


def _halved(planes: np.ndarray) -> np.ndarray:
    return cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _pooled(planes: np.ndarray) -> np.ndarray:
    """The mean over each cell."""
    while len(planes) > SIDE:
        planes = _halved(planes)
    return planes


def _differences(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(plane, cv2.CV_32F, 1, 0, ksize=1), cv2.Sobel(plane, cv2.CV_32F, 0, 1, ksize=1)


def _steepness(plane: np.ndarray) -> np.ndarray:
    dx, dy = _differences(plane)
    return np.sqrt(dx * dx + dy * dy)


def _grain(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How upright each cell's edges are, and how far they all run one way."""
    dx, dy = _differences(plane)
    xx, yy, xy = _pooled(dx * dx), _pooled(dy * dy), _pooled(dx * dy)
    energy = xx + yy + 10
    upright, slanted = (xx - yy) / energy, 2 * xy / energy
    return 2 * upright, 3 * np.sqrt(upright**2 + slanted**2) - 1.5


def _contrast_to_border(values: np.ndarray) -> np.ndarray:
    """The sum of the Mahalanobis distances from three sides of the picture.

    The farthest side is left out, since the sky differs from the ground without being an object.
    """
    cells, distances = values.reshape(SIDE * SIDE, -1), []
    for side in (values[:2], values[-2:], values[:, :2], values[:, -2:]):
        members = side.reshape(2 * SIDE, -1)
        mean = members.mean(axis=0)
        covariance = (members - mean).T @ (members - mean) / len(members)
        precision = np.linalg.inv(covariance + _BORDER_VARIANCE * np.eye(len(mean), dtype=f32))
        offsets = cells - mean
        distances.append(np.sqrt(np.einsum("ij,ij->i", offsets @ precision, offsets)))
    return (np.sum(distances, axis=0) - np.max(distances, axis=0)).reshape(SIDE, SIDE)


def _look_alikes(appearance: np.ndarray) -> list[np.ndarray]:
    """How many cells look like each, how far off centre those lie, and how often at the edge."""
    cells = appearance.reshape(SIDE * SIDE, -1)
    others = _halved(appearance).reshape(-1, cells.shape[1])
    # Minus the squared distance is one product, of rows that also hold their squared norms.
    left = np.column_stack([cells, np.square(cells).sum(axis=1), np.ones(len(cells), f32)])
    right = np.vstack([2 * others.T, -np.ones(len(others), f32), -np.square(others).sum(axis=1)])
    alike = left @ right
    np.exp(np.maximum(alike, -30, out=alike), out=alike)  # smaller values would be slow denormals

    at_edge = np.maximum(np.abs(_X), np.abs(_Y)) > 1 - 4 / SIDE
    places = _halved(np.dstack([np.ones_like(_X), _X**2 + _Y**2, at_edge])).reshape(-1, 3)
    count, off_centre, on_edge = (alike @ places).T.reshape(3, SIDE, SIDE)
    count = count + 0.05
    return [np.log(count) / 2 - 1, 3 * off_centre / count - 1.5, np.log(on_edge / count + 0.02) + 2]


@kernel
def _barrier_to_border(plane: np.ndarray) -> np.ndarray:
    """The least range of values on a path to the border (Zhang and others, ICCV 2015)."""
    side = len(plane)
    barrier, highest, lowest = np.zeros_like(plane), plane.copy(), plane.copy()
    barrier[1:-1, 1:-1] = 1000
    for way in (1, -1, 1):
        first = 1 if way > 0 else side - 2
        for row in range(side - 2):
            for column in range(side - 2):
                y, x = first + way * row, first + way * column
                for v, u in ((y - way, x), (y, x - way)):
                    high, low = max(highest[v, u], plane[y, x]), min(lowest[v, u], plane[y, x])
                    if high - low < barrier[y, x]:
                        barrier[y, x], highest[y, x], lowest[y, x] = high - low, high, low
    return barrier
