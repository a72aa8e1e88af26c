"""All that PCA, CCA and PCCA need to know of the descriptors, in a form that adds up."""

from dataclasses import dataclass

import numpy as np

# Sums over this many rows of bytes, counted from 128, are whole numbers up to 2²⁴. So for bytes
# float32 is exact, and twice as fast.
_ROWS = 1024


@dataclass(frozen=True)
class Moments:
    """Sums over labelled rows, in float64: float32 sums of squares lose the covariance."""

    counts: np.ndarray  #: (classes,)
    sums: np.ndarray  #: (classes, D)
    products: np.ndarray  #: (D, D), ``XᵀX``

    @classmethod
    def of(cls, x: np.ndarray, labels: np.ndarray, n_classes: int) -> Moments:
        """Of rows ``x`` (n, D), with ``labels`` (n,) from 0."""
        origin = np.float32(128) if x.dtype == np.uint8 else np.float64(0)
        sums, products = np.zeros((n_classes, x.shape[1])), np.zeros((x.shape[1], x.shape[1]))
        for start in range(0, len(x), _ROWS):
            rows, y = x[start : start + _ROWS] - origin, labels[start : start + _ROWS]
            present = np.unique(y)
            sums[present] += (y == present[:, None]).astype(rows.dtype) @ rows
            products += rows.T @ rows
        counts, total = np.bincount(labels, minlength=n_classes).astype(float), sums.sum(axis=0)
        products += origin * (total[:, None] + total + len(x) * float(origin))
        return cls(counts, sums + origin * counts[:, None], products)

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.counts + other.counts, self.sums + other.sums, self.products + other.products
        )

    @property
    def mean(self) -> np.ndarray:
        return self.sums.sum(axis=0) / self.counts.sum()

    @property
    def covariance(self) -> np.ndarray:
        return self.products / self.counts.sum() - np.outer(self.mean, self.mean)

    @property
    def class_offsets(self) -> np.ndarray:
        """(classes, D): each class's mean less the overall mean; 0 for a class with no rows."""
        counts = self.counts[:, None]
        return (self.sums - counts * self.mean) / np.maximum(counts, 1)

    @property
    def between_classes(self) -> np.ndarray:
        """The scatter of the class means, which is ``Cxy Cyy⁺ Cyx`` for one-hot ``y``."""
        offsets = self.class_offsets
        return offsets.T @ (offsets * (self.counts / self.counts.sum())[:, None])
