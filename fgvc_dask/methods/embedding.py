"""One short vector for an image, from what it is taken for and from how it looks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fgvc_dask.methods.lengths import unit

SKETCH = 4096  #: values that an image's vectors are folded into, on the way to their main axes
_MOST_FOR_CLASSES, _FOR_LOOKS = 384, 128
LOOKS_WEIGHT = 0.5  #: ``fitting/embedding.py`` chooses it
_LEAST_DOUBT = 0.1


def sketch(channels: Sequence[np.ndarray], images: int) -> np.ndarray:
    """(images, `SKETCH`), with about the inner products of their vectors (images, D) joined."""
    total, start = np.zeros((images, SKETCH), np.float32), 0
    for vectors in channels:
        total += np.roll(_folded(vectors, SKETCH, start), start, axis=1)
        start += vectors.shape[1]
    return total


@dataclass(frozen=True)
class Embedder:
    mean: np.ndarray  #: (SKETCH,)
    axes: np.ndarray  #: (SKETCH, 128) the training images' principal axes, whitened

    @classmethod
    def fit(cls, sketches: np.ndarray) -> Self:
        mean = sketches.mean(axis=0)
        centred = sketches - mean
        variances, mixes = np.linalg.eigh(centred @ centred.T)
        leading = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1][:_FOR_LOOKS]
        axes = np.zeros((SKETCH, _FOR_LOOKS), np.float16)
        directions = centred.T @ mixes[:, leading] / np.sqrt(variances[leading])
        axes[:, : len(leading)] = directions * np.sqrt(variances[-1] / variances[leading])
        return cls(mean, axes)

    def embed(
        self, probabilities: np.ndarray, sketches: np.ndarray, looks_weight: float = LOOKS_WEIGHT
    ) -> np.ndarray:
        """(n, `length`) of unit length.

        Two images' product is about the chance that they are of one class, plus their likeness
        in looks. The less sure the classifier is of an image, the more its looks count.
        """
        sureness = np.linalg.norm(probabilities, axis=1, keepdims=True)
        classes = sureness * unit(np.square(probabilities))  # which favours the likeliest
        if classes.shape[1] > _MOST_FOR_CLASSES:
            classes = _folded(classes, _MOST_FOR_CLASSES)
        doubt = np.sqrt(np.maximum(1 - sureness**2, _LEAST_DOUBT))
        looks = unit((sketches - self.mean) @ self.axes.astype(np.float32))
        return unit(np.hstack([classes, looks_weight * doubt * looks]))


def length(n_classes: int) -> int:
    return min(n_classes, _MOST_FOR_CLASSES) + _FOR_LOOKS


def _folded(vectors: np.ndarray, size: int, seed: int = 0) -> np.ndarray:
    """Runs of ``size`` values, added with random signs, which keeps inner products on average."""
    places = np.arange(seed, seed + vectors.shape[1], dtype=np.uint64)
    for _ in range(2):  # a hash, since NumPy does not promise its generators' streams
        places = (places ^ places >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    signs = 1 - 2 * (places >> np.uint64(63)).astype(np.float32)
    folded = np.zeros((len(vectors), size), np.float32)
    for start in range(0, len(signs), size):
        run = vectors[:, start : start + size] * signs[start : start + size]
        folded[:, : run.shape[1]] += run
    return folded
