"""Small convolutional networks that make a map from a square grid of values.

Each narrows the grid and widens it again, adding at each step what it saw at that size on the way
down.
"""

import functools
from dataclasses import dataclass
from importlib import resources
from typing import ClassVar, NamedTuple, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Layer(NamedTuple):
    """A convolution. One with fewer outputs than inputs is followed by a doubling of the grid."""

    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1


@dataclass(frozen=True)
class MapNetwork:
    parameters: np.ndarray  #: each layer's weights (size, size, inputs, outputs), then its biases
    layers: ClassVar[tuple[Layer, ...]]
    shipped_file: ClassVar[str]

    @classmethod
    def shipped(cls) -> Self:
        with (resources.files(__package__) / cls.shipped_file).open("rb") as file:
            return cls(np.load(file))

    def log_odds(self, planes: np.ndarray) -> np.ndarray:
        """A square map, from float32 (side, side, inputs)."""
        *hidden, last = self._fitted_layers
        finer = []
        for layer, weights, biases in hidden:
            if layer.stride > 1:
                finer.append(planes)
            planes = np.maximum(_convolve(planes, layer, weights, biases), 0)
            if layer.outputs < layer.inputs:
                planes = finer.pop() + cv2.resize(planes, None, fx=2, fy=2)
        return _convolve(planes, *last)[..., 0]

    @functools.cached_property
    def _fitted_layers(self) -> list[tuple[Layer, np.ndarray, np.ndarray]]:
        rest, layers = self.parameters.astype(np.float32), []
        for layer in self.layers:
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
