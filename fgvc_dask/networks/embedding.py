"""From pixels to the tokens that enter a network's first layer."""

import functools
import math

import cv2
import numpy as np
from PIL import Image

from fgvc_dask.networks.architecture import Architecture
from fgvc_dask.networks.weights import Weights


class Embedding:
    def __init__(
        self, weights: Weights, architecture: Architecture, mean: np.ndarray, spread: np.ndarray
    ) -> None:
        width, self._side = architecture.width, architecture.patch_size
        mean, spread = np.tile(mean, self._side**2), np.tile(spread, self._side**2)
        self._patch = weights.patch_embedding().after(1 / spread, -mean / spread)

        positions = weights.array("embeddings.position_embeddings", 1, -1, width)[0]
        trained_side = math.isqrt(len(positions) - 1)
        if not trained_side or trained_side**2 != len(positions) - 1:
            raise weights.damaged("its positions do not form a square")
        self._trained_positions = positions[1:].reshape(trained_side, trained_side, width)
        self._resampling = (
            _antialiased if architecture.family == "dinov2_with_registers" else _cubic
        )
        self._positions = functools.lru_cache(maxsize=16)(self._resampled_positions)

        leading = [weights.array("embeddings.cls_token", 1, 1, width)[0] + positions[0]]
        if count := architecture.registers:
            leading.append(weights.array("embeddings.register_tokens", 1, count, width)[0])
        self._leading = np.concatenate(leading)

    def grid(self, rgb: np.ndarray) -> tuple[int, int]:
        """The rows and columns of whole patches."""
        return rgb.shape[0] // self._side, rgb.shape[1] // self._side

    def tokens(self, rgb: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The class token, any registers, and the patches at these flat indices in the grid."""
        (rows, columns), side = self.grid(rgb), self._side
        blocks = rgb[: rows * side, : columns * side].reshape(rows, side, columns, side * 3)
        pixels = blocks[places // columns, :, places % columns].reshape(len(places), -1)
        patches = pixels.astype(np.float32) @ self._patch.weight.T
        patches += self._patch.bias
        patches += self._positions(rows, columns)[places]
        return np.concatenate([self._leading, patches])

    def _resampled_positions(self, rows: int, columns: int) -> np.ndarray:
        trained = self._trained_positions
        down, across = (self._resampling(len(trained), length) for length in (rows, columns))
        positions = across @ np.tensordot(down, trained, 1)
        return positions.reshape(rows * columns, -1)


def _cubic(old: int, new: int) -> np.ndarray:
    """The matrix (new, old) that resamples a line as torch's bicubic interpolation does."""
    return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_CUBIC)


def _antialiased(old: int, new: int) -> np.ndarray:
    """The same with torch's ``antialias``, which follows Pillow."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((old, new), Image.Resampling.BICUBIC))
