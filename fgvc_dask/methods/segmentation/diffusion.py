"""Spreading values along a graph's edges, by solving with its Laplacian."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded


class Diffusion:
    """Solves `(diag(anchors) + L) x = values`, where `L` is the Laplacian of weighted `edges`.

    With anchors of one, `x` is `values` smoothed along strong edges. Superpixels are numbered in
    raster order, so the matrix is banded, and a solve takes microseconds once it is factored.
    """

    def __init__(self, edges: np.ndarray, weights: np.ndarray, anchors: np.ndarray) -> None:
        low, high = edges.T
        bands = np.zeros(((high - low).max(initial=0) + 1, len(anchors)))
        bands[0] = anchors + np.bincount(edges.ravel(), np.repeat(weights, 2), len(anchors))
        bands[high - low, low] = -weights
        self._factor = cholesky_banded(bands, lower=True, check_finite=False)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return cho_solve_banded((self._factor, True), values, check_finite=False)


def gaussian_kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Compute `exp(-|x - y|²)` between the rows of (n, d) and (m, d), as float32 (n, m)."""
    centre = y.mean(axis=0)
    x, y = (x - centre).astype(np.float32), (y - centre).astype(np.float32)
    exponent = x @ (2 * y.T)
    exponent -= np.square(x).sum(axis=1)[:, None]
    exponent -= np.square(y).sum(axis=1)
    # Smaller values would become denormal numbers, which slow every later product.
    return np.exp(np.clip(exponent, -30, 0, out=exponent), out=exponent)
