"""A small network that finds the object in any one picture, from its cues.

It ships with the package, as ``fitting/object_finder.py`` made it.
"""

import cv2
import numpy as np

from fgvc_dask.methods.convolutions import Layer, MapNetwork
from fgvc_dask.methods.cues import CUES, cues

MAP_SIZE = 64


class ObjectFinder(MapNetwork):
    shipped_file = "object_finder.npy"
    layers = (
        Layer(CUES, 24, size=1),
        Layer(24, 32, stride=2),
        Layer(32, 48, stride=2),
        Layer(48, 48),
        Layer(48, 64, stride=2),
        Layer(64, 64),
        Layer(64, 48),
        Layer(48, 48),
        Layer(48, 32),
        Layer(32, 24),
        Layer(24, 24, size=1),
        Layer(24, 1),
    )

    def map(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""
        odds = cv2.resize(self.log_odds(cues(rgb)), (MAP_SIZE, MAP_SIZE))
        return np.rint(127.5 + 127.5 * np.tanh(odds / 2)).astype(np.uint8)
