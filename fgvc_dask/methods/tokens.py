"""What a pretrained network saw in an image."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tokens:
    """The last layer's view of one image."""

    summary: np.ndarray  #: (d,) the class token
    patches: np.ndarray  #: (h, w, d), each of unit length, or 0 if it was left out
    attention: np.ndarray  #: (h, w) of the class token on each patch, averaged over heads

    def objectness(self) -> np.ndarray:
        """(h, w) in 0..1: high where the class token looks, and the border looks different."""
        from skimage.filters import threshold_otsu  # slow to import

        patches = self.patches
        border = np.concatenate([patches[0], patches[-1], patches[1:-1, 0], patches[1:-1, -1]])
        nearest = np.sort(patches @ border.T)[..., -max(len(border) // 4, 1) :]
        contrast, looked_at = -nearest.mean(axis=-1), np.log(self.attention + 1e-9)
        unlike_border = (contrast - threshold_otsu(contrast.ravel())) / (contrast.std() + 1e-6)
        stands_out = looked_at - threshold_otsu(looked_at.ravel())
        return _logistic(3 * stands_out) * _logistic(4 * unlike_border)


def _logistic(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2
