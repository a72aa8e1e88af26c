"""A model of what this data set's objects look like, which finds the object in any one image.

Cosegmenting each class's training images labels their superpixels as object or background. A small
network then learns those labels from each image alone, so it needs no class to label a new one.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, logit

from fgvc_dask.methods.segmentation.group import fit_group, foreground
from fgvc_dask.methods.segmentation.regions import Regions, describe, smoother

MAP_SIZE = 64
EXAMPLES_PER_IMAGE = 100
_HIDDEN_UNITS = 64
_SHARPNESS = 1.5  # smoothing pulls log-odds towards 0; this undoes it


@dataclass(frozen=True)
class ForegroundModel:
    """A network of one hidden layer. The last row of each layer holds its biases."""

    hidden: np.ndarray  #: (inputs + 1, units)
    output: np.ndarray  #: (units + 1,)

    def map(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""
        regions = describe(rgb)
        units = np.maximum(_inputs(regions) @ self.hidden[:-1] + self.hidden[-1], 0)
        odds = smoother(regions)(np.clip(units @ self.output[:-1] + self.output[-1], -6, 6))
        pixels = np.rint(255 * expit(_SHARPNESS * odds)).astype(np.uint8)[regions.labels]
        return cv2.resize(pixels, (MAP_SIZE, MAP_SIZE), interpolation=cv2.INTER_AREA)


def examples(group: Sequence[Regions], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Superpixels of one class's images: their inputs (n, d), and whether each is the object."""
    model, inputs, labels = fit_group(group), [], []
    for regions in group:
        chosen = rng.permutation(len(regions.areas))[:EXAMPLES_PER_IMAGE]
        inputs.append(_inputs(regions)[chosen])
        labels.append(foreground(regions, model)[chosen] > 0.5)
    return np.concatenate(inputs), np.concatenate(labels)


def fit_foreground(inputs: np.ndarray, is_object: np.ndarray) -> ForegroundModel:
    from sklearn.neural_network import MLPClassifier  # slow to import, and needless to predict

    if is_object.all() or not is_object.any():  # nothing stands out: all of it counts
        return ForegroundModel(np.zeros((inputs.shape[1] + 1, 1)), np.array([0.0, 6.0]))
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    network = MLPClassifier(
        [_HIDDEN_UNITS],
        batch_size=max(len(inputs) // 400, min(len(inputs), 32)),
        learning_rate_init=3e-3,
        alpha=0.01,
        max_iter=8,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):  # stopping early keeps it from copying mistakes
        network.fit((inputs - mean) / spread, is_object)
    weights = network.coefs_[0] / spread[:, None]
    hidden = np.vstack([weights, network.intercepts_[0] - mean @ weights])
    return ForegroundModel(hidden, np.append(network.coefs_[1], network.intercepts_[1]))


def _inputs(regions: Regions) -> np.ndarray:
    """Each superpixel's look and saliency, and its contrast to the likely object and background."""
    features, prior = regions.features, regions.prior
    sides = np.array([prior, 1 - prior]) * regions.areas + 1e-9
    contrasts = [np.abs(features - side @ features / side.sum()) for side in sides]
    off_centre, odds = np.abs(regions.centres - 0.5), logit(prior.clip(0.01, 0.99))
    columns = [features, *contrasts, regions.cues, off_centre, odds]
    return np.column_stack(columns).astype(np.float32)
