"""All that PCA, CCA and PCCA need to know of the descriptors, in a form that adds up."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

_ROWS = 4096  # converted to float64 at a time


@dataclass(frozen=True)
class Moments:
    """Sums over labelled rows, in float64: float32 sums of squares lose the covariance."""

    counts: np.ndarray  #: (classes,)
    sums: np.ndarray  #: (classes, D)
    products: np.ndarray  #: (D, D), ``XᵀX``

    @classmethod
    def of(cls, x: np.ndarray, labels: np.ndarray, n_classes: int) -> "Moments":
        """Of rows ``x`` (n, D), with ``labels`` (n,) from 0."""
        sums, products = np.zeros((n_classes, x.shape[1])), np.zeros((x.shape[1], x.shape[1]))
        for start in range(0, len(x), _ROWS):
            rows, y = x[start : start + _ROWS].astype(np.float64), labels[start : start + _ROWS]
            members = (np.ones(len(y)), (y, np.arange(len(y))))
            sums += scipy.sparse.csr_array(members, shape=(n_classes, len(y))) @ rows
            products += rows.T @ rows
        return cls(np.bincount(labels, minlength=n_classes).astype(np.float64), sums, products)

    def __add__(self, other: "Moments") -> "Moments":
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
