"""A small convolutional network that finds the object in any one picture, from its cues.

It ships with the package, as ``fitting/object_finder.py`` made it. It narrows the grid of cues
three times, and widens it again, adding at each step what it saw at that size on the way down.
"""

import functools
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fgvc_dask.methods.cues import CUES, cues

MAP_SIZE = 64


class Layer(NamedTuple):
    """A convolution. One with fewer outputs than inputs is followed by a doubling of the grid."""

    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1


LAYERS = (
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


@dataclass(frozen=True)
class ObjectFinder:
    parameters: np.ndarray  #: each layer's weights (size, size, inputs, outputs), then its biases

    @classmethod
    def shipped(cls) -> Self:
        with (resources.files(__package__) / "object_finder.npy").open("rb") as file:
            return cls(np.load(file))

    def map(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""
        odds = cv2.resize(self.log_odds(cues(rgb)), (MAP_SIZE, MAP_SIZE))
        return np.rint(127.5 + 127.5 * np.tanh(odds / 2)).astype(np.uint8)

    def log_odds(self, planes: np.ndarray) -> np.ndarray:
        """(side, side), from cues (side, side, CUES)."""
        *hidden, last = self._layers
        finer = []
        for layer, weights, biases in hidden:
            if layer.stride > 1:
                finer.append(planes)
            planes = np.maximum(_convolve(planes, layer, weights, biases), 0)
            if layer.outputs < layer.inputs:
                planes = finer.pop() + cv2.resize(planes, None, fx=2, fy=2)
        return _convolve(planes, *last)[..., 0]

    @functools.cached_property
    def _layers(self) -> list[tuple[Layer, np.ndarray, np.ndarray]]:
        rest, layers = self.parameters.astype(np.float32), []
        for layer in LAYERS:
            length = (layer.size**2 * layer.inputs + 1) * layer.outputs
            matrix, rest = rest[:length].reshape(-1, layer.outputs), rest[length:]
            layers.append((layer, matrix[:-1], matrix[-1]))
        return layers


def _convolve(
    planes: np.ndarray, layer: Layer, weights: np.ndarray, biases: np.ndarray
) -> np.ndarray:
    margin, side = layer.size // 2, len(planes) // layer.stride
    padded = cv2.copyMakeBorder(planes, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
    windows = sliding_window_view(padded, (layer.size, layer.size, layer.inputs))
    rows = windows[:: layer.stride, :: layer.stride].reshape(side * side, -1)
    return (rows @ weights + biases).reshape(side, side, -1)
