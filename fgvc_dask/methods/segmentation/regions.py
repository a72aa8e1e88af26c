"""One image as a graph of superpixels, with their appearance and a first guess at the object.

Classifiers' stored foreground models read these results, so they must never change.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from fgvc_dask.methods.kernels import exact_kernel
from fgvc_dask.methods.segmentation import saliency
from fgvc_dask.methods.segmentation.diffusion import Diffusion, gaussian_kernel
from fgvc_dask.methods.segmentation.superpixels import (
    Superpixels,
    lab_planes,
    region_means,
    superpixels,
)
from fgvc_dask.methods.views import shrink

FEATURES = (
    "lightness",
    "green-red",
    "blue-yellow",
    "fine gradient",  # the log of the mean magnitude, as are the next two
    "medium gradient",
    "coarse gradient",
    "uprightness",  # from -1 where all edges lie flat to 1 where all stand
    "roughness",  # the mean of the log magnitude: high only if the whole superpixel is textured
    "surrounding roughness",
    "height in the image",
)
MEDIUM_BLUR, COARSE_BLUR = 1.2, 3.0  # in pixels
GRADIENT_NOISE = 0.3  # the gradient that compression leaves on a flat surface

# The log of two neighbours' affinity is linear in these terms.
AFFINITY_WEIGHTS = {
    "constant": 6.66,
    "relative colour step": -0.475,
    "log colour step": -1.45,
    "log boundary gradient": -0.941,
    "log hue step": -0.4,
    "roughness step": -1.63,
    "log contact": 2.91,
}
ALIKE_SCALES = np.array([0.09, 0.403, 0.403, 0.1, 0.043, 0.415, 0.511, 0.161, 0.043, 1.69])
ALIKE_FLOORS = 0.027, 0.139  # look-alikes assumed in the foreground and in the background


@dataclass(frozen=True)
class Regions(Superpixels):
    """Superpixels, and all that the group model needs to know about them."""

    features: np.ndarray  # (n, len(FEATURES))
    affinity: np.ndarray  # (m,) how strongly each edge's two ends belong together
    cues: np.ndarray  # (n, len(saliency.CUE_WEIGHTS))
    prior: np.ndarray  # (n,) the probability of foreground, from this image alone


class LookAlikes:
    """Lets the superpixels of one image that resemble each other vote on each other's labels."""

    def __init__(self, regions: Regions) -> None:
        scaled = regions.features * ALIKE_SCALES
        self._kernel = gaussian_kernel(scaled, scaled)
        np.fill_diagonal(self._kernel, 0)

    def log_odds(self, sides: np.ndarray) -> np.ndarray:
        """Count the votes, given (2, n) probabilities of foreground and of background."""
        inside, outside = sides @ self._kernel
        return np.log((inside + ALIKE_FLOORS[0]) / (outside + ALIKE_FLOORS[1]))


def smoother(regions: Regions, strength: float = 1.0) -> Diffusion:
    """Evens values out between neighbours that belong together."""
    return Diffusion(regions.edges, strength * regions.affinity, np.ones(len(regions.areas)))


def find_regions(rgb: np.ndarray, *, size: int = 256, count: int = 400) -> Regions:
    """Describe a uint8 (H, W, 3) image by about `count` superpixels, at most `size` pixels wide."""
    lab = lab_planes(shrink(rgb, size))
    graph = superpixels(lab, count)
    features = _features(lab, graph)
    affinity = _affinity(lab, graph, features)
    cues = saliency.cues(graph, features[:, :3], features[:, 3:6], features[:, 6])
    smooth = Diffusion(graph.edges, affinity, np.ones(len(cues)))
    prior = expit(smooth(saliency.log_odds(cues))).astype(np.float32)
    return Regions(**vars(graph), features=features, affinity=affinity, cues=cues, prior=prior)


def gradients(plane: np.ndarray, blur: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Differentiate a float32 plane along x and y, after a Gaussian blur of `blur` pixels."""
    if blur:
        plane = cv2.GaussianBlur(plane, (0, 0), blur)
    return cv2.Sobel(plane, -1, 1, 0, scale=1 / 8), cv2.Sobel(plane, -1, 0, 1, scale=1 / 8)


def magnitude(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """OpenCV's own rounds differently wherever in memory the arrays happen to start."""
    return np.sqrt(dx * dx + dy * dy)


def _features(lab: np.ndarray, graph: Superpixels) -> np.ndarray:
    fine = magnitude(*gradients(lab[0]))
    dx, dy = gradients(lab[0], MEDIUM_BLUR)
    medium = magnitude(dx, dy)
    coarse = magnitude(*gradients(lab[0], COARSE_BLUR))
    upright = (dx * dx - dy * dy) / (medium + GRADIENT_NOISE / 3)
    planes = np.array([*lab, fine, medium, coarse, upright, np.log(fine + GRADIENT_NOISE)])
    means = region_means(graph.labels, planes)
    means[:, 6] /= means[:, 4] + GRADIENT_NOISE
    means[:, 3:6] = np.log(means[:, 3:6] + GRADIENT_NOISE)
    surroundings = _neighbour_mean(graph, means[:, 7])
    return np.column_stack([means, surroundings, graph.centres[:, 1]]).astype(np.float32)


def _neighbour_mean(graph: Superpixels, values: np.ndarray) -> np.ndarray:
    ends, contact = graph.edges.ravel(), np.repeat(graph.contact, 2)
    sums = np.bincount(ends, contact * values[graph.edges[:, ::-1].ravel()], len(values))
    return sums / np.maximum(np.bincount(ends, contact, len(values)), 1e-6)


def _affinity(lab: np.ndarray, graph: Superpixels, features: np.ndarray) -> np.ndarray:
    u, v = graph.edges.T
    steps = np.abs(features[u] - features[v])
    colour = np.linalg.norm(steps[:, :3], axis=1)
    gradient = np.sqrt(sum(d * d for plane in lab for d in gradients(plane)))
    sums, lengths = np.zeros((2, len(features), len(features)), np.float32)
    _sum_along_boundaries(graph.labels, gradient, sums, lengths)
    terms = {
        "constant": np.ones_like(colour),
        "relative colour step": colour / (colour.sum() / max(len(colour), 1) + 0.5),
        "log colour step": np.log1p(colour),
        "log boundary gradient": np.log(sums[u, v] / lengths[u, v] + 0.5),
        "log hue step": np.log1p(np.hypot(steps[:, 1], steps[:, 2])),
        "roughness step": steps[:, 7],
        "log contact": np.log(graph.contact),
    }
    return np.exp(sum(weight * terms[name] for name, weight in AFFINITY_WEIGHTS.items()))


@exact_kernel
def _sum_along_boundaries(
    labels: np.ndarray, values: np.ndarray, sums: np.ndarray, lengths: np.ndarray
) -> None:
    """For each pair of labels, add up the larger of the two `values` that face each other."""
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            for v, u in ((y, min(x + 1, width - 1)), (min(y + 1, height - 1), x)):
                if labels[y, x] != labels[v, u]:
                    pair = min(labels[y, x], labels[v, u]), max(labels[y, x], labels[v, u])
                    sums[pair] += max(values[y, x], values[v, u])
                    lengths[pair] += 1
