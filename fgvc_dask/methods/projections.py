"""PCA, CCA and probabilistic CCA of descriptors against their images' labels.

Symbols follow Tsuda and Nakayama, and Bach and Jordan (2005): ``u = Aᵀ(x − x̄)`` are the canonical
scores, ``v`` those of the label, and ``λ`` the correlations between them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fgvc_dask.methods import byte_products
from fgvc_dask.methods.moments import Moments

_UNCORRELATED = 1e-5  # a smaller λ is rounding error
_ROWS = 256  # converted to float32 at a time, which keeps them in the processor's cache


@dataclass(frozen=True)
class Projection:
    """A fitted map from D values to d. For PCA, ``correlations`` and ``class_scores`` are 0."""

    mean: np.ndarray  #: (D,)
    axes: np.ndarray  #: (D, d), ``A``
    correlations: np.ndarray  #: (d,) ``λ``, and 0 on axes that are not canonical
    class_scores: np.ndarray  #: (classes, d), each label's ``v``

    @cached_property
    def key(self) -> bytes:
        """Equal for equal axes."""
        return self.axes.tobytes()

    def scores(self, x: np.ndarray) -> np.ndarray:
        """``u`` (n, d), in float32."""
        if x.dtype == np.uint8 and byte_products.IS_QUICK:
            return self._byte_product(x)
        mean, axes = self.mean.astype(np.float32), self.axes.astype(np.float32, order="C")
        scores = np.empty((len(x), axes.shape[1]), np.float32)
        for start in range(0, len(x), _ROWS):
            rows = slice(start, start + _ROWS)
            np.matmul(x[rows].astype(np.float32) - mean, axes, out=scores[rows])
        return scores

    @cached_property
    def _byte_product(self) -> byte_products.ByteProduct:
        return byte_products.ByteProduct(self.axes, self.mean)


def pca(moments: Moments, dimensions: int) -> Projection:
    """The directions of most variance."""
    axes = _fix_signs(_leading(moments.covariance, dimensions)[1])
    no_scores = np.zeros((len(moments.counts), dimensions))
    return Projection(moments.mean, axes, np.zeros(dimensions), no_scores)


def cca(moments: Moments, dimensions: int, alpha: float) -> Projection:
    """The directions that correlate most with the label.

    ``alpha`` times the mean variance is added to the diagonal of ``Cxx``. There are at most
    ``classes − 1`` such directions; the rest are principal directions of what they leave,
    whitened so that ``Aᵀ Cxx A = I`` holds throughout.
    """
    cxx = moments.covariance
    cxx += (max(alpha, 1e-9) * np.trace(cxx) / len(cxx) + 1e-12) * np.eye(len(cxx))
    squared, axes = _leading(moments.between_classes, dimensions, cxx)
    possible = int(np.count_nonzero(moments.counts)) - 1
    found = min(int(np.sum(squared > _UNCORRELATED**2)), possible)
    correlations = np.zeros(dimensions)
    correlations[:found] = np.sqrt(np.minimum(squared[:found], 1 - 1e-9))
    if found < dimensions:
        uncorrelated = np.linalg.qr(cxx @ axes[:, :found], mode="complete").Q[:, found:]
        variances, directions = _leading(uncorrelated.T @ cxx @ uncorrelated, dimensions - found)
        axes[:, found:] = uncorrelated @ directions / np.sqrt(variances)
    axes = _fix_signs(axes)
    class_scores = moments.class_offsets @ axes / np.where(correlations, correlations, np.inf)
    return Projection(moments.mean, axes, correlations, class_scores)


class Posterior:
    """PCCA's Gaussian belief about the latent ``z``, for a CCA and a weight ``beta`` in (0, 1).

    On an axis with no correlation, the label says nothing and both means are ``u``.
    """

    def __init__(self, projection: Projection, beta: float) -> None:
        lam = projection.correlations
        mx, my = np.where(lam > 0, lam**beta, 1), lam ** (1 - beta)
        self.variance_given_x = 1 - mx**2
        self.variance_given_xy = 1 - (mx**2 - 2 * lam * mx * my + my**2) / (1 - lam**2)
        self._alone = mx.astype(np.float32)
        self._beside_label = ((mx - lam * my) / (1 - lam**2)).astype(np.float32)
        from_label = (my - lam * mx) / (1 - lam**2) * projection.class_scores
        self._from_label = from_label.astype(np.float32)

    def mean_given_x(self, u: np.ndarray) -> np.ndarray:
        """``E(z|x)``: for every image that is scored."""
        return u * self._alone

    def mean_given_xy(self, u: np.ndarray, labels: np.ndarray | int) -> np.ndarray:
        """``E(z|x,y)``: only for images that are trained on."""
        return u * self._beside_label + self._from_label[labels]


def _leading(
    matrix: np.ndarray, count: int, metric: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, falling, and their vectors."""
    if metric is not None:
        whitening = np.linalg.inv(np.linalg.cholesky(metric))
        values, vectors = _leading(whitening @ matrix @ whitening.T, count)
        return values, whitening.T @ vectors
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count].copy()


def _fix_signs(axes: np.ndarray) -> np.ndarray:
    """Make each axis's largest entry positive, so that two solvers agree."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
