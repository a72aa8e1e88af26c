"""Cues to where the object is in one image: it differs from the border, and keeps away from it."""

import numpy as np

from fgvc_dask.methods.segmentation.diffusion import Diffusion, gaussian_kernel
from fgvc_dask.methods.segmentation.superpixels import Superpixels

# The log-odds of foreground are linear in the cues. Like `regions`, they must never change.
BIAS = -2.76
CUE_WEIGHTS = {
    "colour contrast to the border": 2.04,
    "log appearance contrast to the border": 3.18,
    "distance from the centre": -4.13,
    "look-alikes' distance from the centre": -6.11,
    "log share of look-alikes on the border": 0.884,
    "uprightness": 1.93,
    "time to walk to the border": 2.31,
    "touches the border": -1.36,
}
# Lightness counts for less than hue, since shading changes it.
APPEARANCE_SCALES = np.array([0.6, 1.3, 1.3, 6, 6, 6], np.float32)
LOOK_ALIKE = 14.0  # superpixels nearer than this in appearance look alike
BORDER_VARIANCE = 9.0  # added to a border's own, which is nil for a clear sky
ABSORPTION = 0.3  # how readily the border ends a random walk


def cues(
    graph: Superpixels, colour: np.ndarray, texture: np.ndarray, uprightness: np.ndarray
) -> np.ndarray:
    """Compute the (n, k) cues of `CUE_WEIGHTS` from (n, 3) Lab colours and log gradients."""
    labels = graph.labels
    sides = [np.unique(side) for side in (labels[0], labels[-1], labels[:, 0], labels[:, -1])]
    on_border = np.zeros(len(colour), np.float32)
    on_border[np.concatenate(sides)] = 1
    off_centre = 4 * np.square(graph.centres - 0.5).sum(axis=1)
    appearance = np.hstack([colour, texture]) * APPEARANCE_SCALES
    alike = gaussian_kernel(appearance / LOOK_ALIKE, appearance / LOOK_ALIKE)
    alike_area = alike @ graph.areas
    by_colour = _side_distances(colour, sides)
    by_colour /= by_colour.max(axis=1, keepdims=True) + 1e-6
    columns = [
        _unit_range(_sum_but_largest(by_colour)),
        np.log1p(_sum_but_largest(_side_distances(appearance, sides))),
        off_centre,
        alike @ (graph.areas * off_centre) / alike_area,
        np.log(alike @ (graph.areas * on_border) / alike_area + 0.02),
        uprightness,
        _unit_range(np.log(_walking_time(graph.edges, colour, on_border))),
        on_border,
    ]
    return np.column_stack(columns).astype(np.float32)


def log_odds(cues: np.ndarray) -> np.ndarray:
    """Weigh (n, k) cues into each superpixel's log-odds of foreground."""
    return BIAS + cues @ np.array(list(CUE_WEIGHTS.values()))


def _side_distances(values: np.ndarray, sides: list[np.ndarray]) -> np.ndarray:
    """The (4, n) Mahalanobis distances from each side of the image."""
    distances = []
    for side in sides:
        offsets = values - values[side].mean(axis=0, dtype=float)
        covariance = offsets[side].T @ offsets[side] / len(side)
        precision = np.linalg.inv(covariance + BORDER_VARIANCE * np.eye(len(covariance)))
        distances.append(np.sqrt((offsets @ precision * offsets).sum(axis=1)))
    return np.array(distances)


def _sum_but_largest(distances: np.ndarray) -> np.ndarray:
    """Add up the sides but one, since the sky differs from the ground without being an object."""
    return distances.sum(axis=0) - distances.max(axis=0)


def _walking_time(edges: np.ndarray, colour: np.ndarray, on_border: np.ndarray) -> np.ndarray:
    """How long a random walk that shuns changes of colour takes to leave the image."""
    steps = np.linalg.norm(colour[edges[:, 0]] - colour[edges[:, 1]], axis=1)
    ease = np.exp(-steps / (0.5 * steps.sum() / max(len(steps), 1) + 1e-3)) + 1e-3
    return Diffusion(edges, ease, ABSORPTION * on_border)(np.ones(len(colour)))


def _unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) + 1e-6)
