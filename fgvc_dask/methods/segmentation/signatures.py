"""An image summed up in a few parts of unit length, by which `noise` compares it with its group."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from fgvc_dask.methods.descriptors.sift import dense_sift
from fgvc_dask.methods.encoders import FisherEncoder
from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.segmentation.regions import (
    COARSE_BLUR,
    GRADIENT_NOISE,
    MEDIUM_BLUR,
    gradients,
    magnitude,
)
from fgvc_dask.methods.segmentation.superpixels import lab_planes
from fgvc_dask.methods.tokens import Tokens

TOKEN_PARTS = 3
PLAIN_PARTS = 5
PLAIN_LENGTH = 1024  # shorter parts end in zeros
COLOUR_BINS = (6, 13, 13)
TEXTURE_BINS = (8, 8, 8)  # fine gradient, coarse gradient, orientation
SIFT_STEP, SIFT_BIN = 5, 5  # in pixels


@dataclass(frozen=True)
class ShapeCodebook:
    """Makes Fisher vectors of any photograph's SIFT descriptors."""

    axes: np.ndarray  #: (384, d)
    encoder: FisherEncoder


def token_signature(tokens: Tokens) -> np.ndarray:
    """The mean of its object's tokens, the mean of all its tokens, and its class token."""
    patches = tokens.patches.reshape(tokens.attention.size, -1)
    of_object = tokens.objectness().ravel() @ patches
    return unit(np.array([of_object, patches.sum(axis=0), tokens.summary]))


def plain_signature(rgb: np.ndarray, prior: np.ndarray, codebook: ShapeCodebook) -> np.ndarray:
    """The shapes of its likely object, and the colours and textures of that and of the rest.

    Histograms give their square roots, so that a cosine is a Bhattacharyya coefficient. `prior`
    (h, w) is the probability of the object at each pixel of `rgb`.
    """
    inside = prior**2 / (prior**2 + (1 - prior) ** 2)
    descriptors, xy = shape_descriptors(rgb)
    x, y = xy.astype(int).T
    parts = [codebook.encoder.encode(descriptors @ codebook.axes, inside[y, x] + 1e-3)]

    lab = lab_planes(rgb)
    colours = _cells(_colour(lab[:, ::2, ::2]), COLOUR_BINS)
    textures = _cells(_texture(lab[0]), TEXTURE_BINS)
    for side in (inside[::2, ::2], 1 - inside[::2, ::2]):
        parts.append(_root_histogram(colours, COLOUR_BINS, side + 1e-3, blur=0.5))
        parts.append(_root_histogram(textures, TEXTURE_BINS, side + 1e-3, blur=0.3))
    return np.array([np.pad(part, (0, PLAIN_LENGTH - len(part))) for part in parts])


def shape_descriptors(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The square roots (n, 384) of an image's SIFT descriptors, and their centres (n, 2)."""
    descriptors, xy = dense_sift(rgb, SIFT_STEP, SIFT_BIN)
    return np.sqrt(descriptors, dtype=np.float32), xy


def _colour(lab: np.ndarray) -> list[np.ndarray]:
    """Lightness and chroma from 0 to 1, with finer steps near grey, where most pixels lie."""
    return [lab[0] / 100, *(np.arcsinh(lab[1:] / 6) / 6.4 + 0.5)]


def _texture(lightness: np.ndarray) -> list[np.ndarray]:
    """Log gradients at two scales, and the edges' tilt (the same if mirrored), from 0 to 1."""
    fine, medium, coarse = (
        [slope[::2, ::2] for slope in gradients(lightness, blur)]
        for blur in (0.5, MEDIUM_BLUR, COARSE_BLUR)
    )
    return [
        np.log1p(magnitude(*fine) / GRADIENT_NOISE) / 4.4,
        np.log1p(magnitude(*coarse) / GRADIENT_NOISE) / 3.6,
        np.arctan2(medium[1], np.abs(medium[0])) / np.pi + 0.5,
    ]


def _cells(values: list[np.ndarray], bins: tuple[int, ...]) -> np.ndarray:
    indices = [(v.ravel() * n).astype(np.intp) for v, n in zip(values, bins, strict=True)]
    return np.ravel_multi_index(indices, bins, mode="clip")


def _root_histogram(
    cells: np.ndarray, bins: tuple[int, ...], weights: np.ndarray, blur: float
) -> np.ndarray:
    counts = np.bincount(cells, weights.ravel(), math.prod(bins)).reshape(bins)
    counts = gaussian_filter(counts, blur, mode="nearest").ravel()
    return np.sqrt(counts / counts.sum())
