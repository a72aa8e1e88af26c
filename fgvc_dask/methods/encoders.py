"""From an image's many descriptors to its one vector, and back to where the evidence lies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.mixtures import Mixture, fit_mixture


class FisherEncoder(Mixture):
    """The improved Fisher vector (Perronnin and others, ECCV 2010), in VLFeat's layout.

    It holds the K × d mean terms, then the K × d variance terms. scikit-image puts K weight terms
    before these, and gives the variance terms the opposite sign.
    """

    @classmethod
    def fit(cls, x: np.ndarray, size: int, rng: np.random.Generator) -> FisherEncoder:
        mixture = fit_mixture(x, size, rng)
        return cls(mixture.weights, mixture.means, mixture.variances)

    def encode(self, x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The vector (2·K·d,) of descriptors ``x`` (n, d), each counted ``weights`` (n,) times."""
        return _root_normalise(self._gradient(x, weights))

    def evidence(self, x: np.ndarray, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """(n,): each descriptor's share of ``direction @ encode(x, weights)``."""
        pull = _linearise(direction, self._gradient(x, weights)).reshape(2, *self.means.shape)
        on_first = pull[0] / np.sqrt(self.weights[:, None] * self.variances)
        on_second = pull[1] / np.sqrt(2 * self.weights[:, None]) / self.variances
        at_zero = on_second * (self.means**2 - self.variances) - on_first * self.means
        terms = x @ (on_first - 2 * on_second * self.means).T + x**2 @ on_second.T + at_zero.sum(1)
        return weights * (self.posteriors(x) * terms).sum(axis=1)

    def _gradient(self, x: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        mass, first, second = self.statistics(x, weights)
        on_first, on_second, on_mass = self._gradient_scales
        by_variance = second * on_second - mass[:, None] * on_mass
        return np.concatenate([first * on_first, by_variance], axis=None)

    @cached_property
    def _gradient_scales(self) -> list[np.ndarray]:
        on_first = 1 / np.sqrt(self.weights[:, None] * self.variances)
        on_mass = 1 / np.sqrt(2 * self.weights[:, None])
        return [s.astype(np.float32) for s in (on_first, on_mass / self.variances, on_mass)]


@dataclass(frozen=True)
class WordEncoder:
    """A bag of visual words: the square root of the share of descriptors nearest each centre."""

    means: np.ndarray  #: (K, d)

    @classmethod
    def fit(cls, x: np.ndarray, size: int, rng: np.random.Generator) -> WordEncoder:
        from sklearn.cluster import MiniBatchKMeans  # slow to import, and needless to predict

        x = np.resize(x, (max(len(x), size), x.shape[1]))
        kmeans = MiniBatchKMeans(size, batch_size=4096, random_state=rng.integers(2**31))
        return cls(kmeans.fit(x).cluster_centers_.astype(np.float64))

    def encode(self, x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The vector (K,) of descriptors ``x`` (n, d), each counted ``weights`` (n,) times."""
        return _root_normalise(np.bincount(self._nearest(x), weights, len(self.means)))

    def evidence(self, x: np.ndarray, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """(n,): each descriptor's share of ``direction @ encode(x, weights)``."""
        words = self._nearest(x)
        return weights * _linearise(direction, np.bincount(words, weights, len(self.means)))[words]

    def _nearest(self, x: np.ndarray) -> np.ndarray:
        centre = self.means.mean(axis=0)
        means = (self.means - centre).astype(np.float32)
        half_norms = (means**2).sum(axis=1) / 2
        parts = np.array_split((x - centre).astype(np.float32), len(x) // 1024 + 1)
        return np.concatenate([(part @ means.T - half_norms).argmax(axis=1) for part in parts])


def balancing(vector: np.ndarray, components: int, strength: float) -> np.ndarray:
    """Factors that even out a Fisher vector's components, and leave it of unit length.

    At a strength of 1 each Gaussian's terms get the same norm, so that a texture which fills the
    image counts no more than a small mark (Arandjelović and Zisserman, CVPR 2013).
    """
    terms = vector.reshape(2, components, -1)
    norms = np.sqrt(np.einsum("tkd,tkd->k", terms, terms))
    factors = (norms + np.float32(1e-6)) ** -strength
    factors /= max(np.linalg.norm(factors * norms), 1e-30)
    return np.tile(factors.repeat(terms.shape[2]), 2)


def sample_size(components: int) -> int:
    """How many descriptors are worth fitting a codebook on."""
    return max(300 * components, 32_000)


def _root_normalise(sums: np.ndarray) -> np.ndarray:
    return unit(np.copysign(np.sqrt(np.abs(sums)), sums)).astype(np.float32, copy=False)


def _linearise(direction: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The vector whose product with ``sums`` is that of ``direction`` with the normalised sums."""
    size = np.abs(sums)
    return direction / np.sqrt((size + 1e-3 * size.mean()) * size.sum() + 1e-30)
