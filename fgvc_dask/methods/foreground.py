"""The foreground model of release 0.1's stores, which judges an image's superpixels.

Nothing fits one any more: new models carry an ``ObjectFinder``.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, logit

from fgvc_dask.methods.object_finder import MAP_SIZE
from fgvc_dask.methods.segmentation.regions import Regions, find_regions, smoother

_SHARPNESS = 1.5  # smoothing pulls log-odds towards 0; this undoes it


@dataclass(frozen=True)
class SuperpixelFinder:
    """A network of one hidden layer. The last row of each layer holds its biases."""

    hidden: np.ndarray  #: (inputs + 1, units)
    output: np.ndarray  #: (units + 1,)

    def map(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""
        regions = find_regions(rgb)
        units = np.maximum(_inputs(regions) @ self.hidden[:-1] + self.hidden[-1], 0)
        odds = smoother(regions)(np.clip(units @ self.output[:-1] + self.output[-1], -6, 6))
        pixels = np.rint(255 * expit(_SHARPNESS * odds)).astype(np.uint8)[regions.labels]
        return cv2.resize(pixels, (MAP_SIZE, MAP_SIZE), interpolation=cv2.INTER_AREA)


def _inputs(regions: Regions) -> np.ndarray:
    """Each superpixel's look and saliency, and its contrast to the likely object and background."""
    features, prior = regions.features, regions.prior
    sides = np.array([prior, 1 - prior]) * regions.areas + 1e-9
    contrasts = [np.abs(features - side @ features / side.sum()) for side in sides]
    off_centre, odds = np.abs(regions.centres - 0.5), logit(prior.clip(0.01, 0.99))
    columns = [features, *contrasts, regions.cues, off_centre, odds]
    return np.column_stack(columns).astype(np.float32)
