"""A small network that finds an object's most telling part, such as an animal's head.

It ships with the package. ``fitting/part_finder.py`` taught it to guess where DINOv2 would look.
"""

import cv2
import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.convolutions import Layer, MapNetwork

SIDE = 64  #: at which the object is seen, whatever its shape


class PartFinder(MapNetwork):
    shipped_file = "part_finder.npy"
    layers = (
        Layer(4, 16, stride=2),
        Layer(16, 32, stride=2),
        Layer(32, 32),
        Layer(32, 48, stride=2),
        Layer(48, 48),
        Layer(48, 64, stride=2),
        Layer(64, 64),
        Layer(64, 48),
        Layer(48, 32),
        Layer(32, 32),
        Layer(32, 1),
    )

    def map(self, rgb: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(16, 16) log-odds over an object's crop, given a map in 0..1 of the object there."""
        return self.log_odds(planes_of(rgb, weights))


def planes_of(rgb: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """float32 (SIDE, SIDE, 4): the colours and the map, each of about unit size."""
    colours = (views.stretched(rgb, SIDE) - np.float32(128)) / 64
    return np.dstack([colours, cv2.resize(weights, (SIDE, SIDE))])
