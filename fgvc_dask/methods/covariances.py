"""Second-order pooling: many tokens as the square root of their matrix of products.

It describes textures and parts as a Fisher vector does, but has nothing to fit. The matrix root is
from Lin and Maji (BMVC 2017), and keeps what is frequent from drowning what is rare.
"""

import functools

import numpy as np

from fgvc_dask.methods.lengths import unit

_DIMENSIONS = 96  # that tokens are projected to


def pooled_length(width: int) -> int:
    side = min(width, _DIMENSIONS)
    return side * (side + 1) // 2


class Covariance:
    """Of tokens (n, width). Each ``seed`` projects them on other axes."""

    def __init__(self, tokens: np.ndarray, seed: int) -> None:
        centred = tokens - tokens.mean(axis=1, keepdims=True)
        standard = centred / (centred.std(axis=1, keepdims=True) + np.float32(1e-12))
        self._points = standard @ _random_axes(tokens.shape[1], seed)
        variances, self._axes = np.linalg.eigh(self._points.T @ self._points)
        self._roots = np.sqrt(np.where(variances > 1e-6 * variances[-1], variances, 0))
        self._upper = np.tri(len(variances), dtype=bool).T
        self._root = ((self._axes * self._roots) @ self._axes.T)[self._upper]

    def vector(self) -> np.ndarray:
        """The root's upper triangle, of unit length."""
        return unit(self._root)

    def evidence(self, direction: np.ndarray) -> np.ndarray:
        """(n,): each token's share of ``direction @ vector()``."""
        pull = np.zeros(self._upper.shape, np.float32)
        pull[self._upper] = direction / max(np.linalg.norm(self._root), 1e-30)
        inverse_roots = np.divide(1, self._roots, np.zeros_like(self._roots), where=self._roots > 0)
        whitened = (self._points @ self._axes * inverse_roots) @ self._axes.T
        return (self._points @ pull * whitened).sum(axis=1)


@functools.cache
def _random_axes(width: int, seed: int) -> np.ndarray:
    """Orthonormal columns. Saved models rely on them, and NumPy never changes `RandomState`."""
    normal = np.random.RandomState(seed).standard_normal((width, min(width, _DIMENSIONS)))
    axes, triangle = np.linalg.qr(normal)
    return (axes * np.sign(np.diag(triangle))).astype(np.float32)
