"""GrabCut's colour model: a few full-covariance Gaussians, each fitted to the pixels it wins.

A Gaussian's log-density is linear in a colour's monomials up to degree two, and its moments are
their sums. So scoring and fitting are each one matrix product.
"""

from dataclasses import dataclass

import numpy as np

COMPONENTS = 5  # as in the paper
VARIANCE_FLOOR = 4.0  # in squared grey levels: keeps flat and grey images from collapsing
ROWS, COLUMNS = np.triu_indices(4)  # the monomials, as products of two of (1, r, g, b)


def expand(colours: np.ndarray) -> np.ndarray:
    """Turn uint8 (n, 3) colours into their (10, n) monomials."""
    affine = np.ones((4, len(colours)))
    affine[1:] = colours.T
    return affine[ROWS] * affine[COLUMNS]


@dataclass(frozen=True)
class ColourMixture:
    """A mixture of Gaussians. Every method takes the (10, n) monomials of `expand`."""

    coefficients: np.ndarray  # (k, 10): each component's weighted log-density

    @classmethod
    def split(cls, monomials: np.ndarray) -> ColourMixture:
        """Start without chance, by halving the most spread cluster across its longest axis."""
        members = np.ones((1, monomials.shape[1]), bool)
        for _ in range(COMPONENTS - 1):
            counts, means, covariances = _moments(monomials, members)
            variances, axes = np.linalg.eigh(covariances)
            widest = np.argmax(variances[:, -1] * counts)
            axis = axes[widest, :, -1]
            beyond = members[widest] & (axis @ monomials[1:4] > axis @ means[widest])
            if 0 < np.count_nonzero(beyond) < counts[widest]:
                members[widest] &= ~beyond
                members = np.vstack([members, beyond])
        return cls._fit(monomials, members)

    def refit(self, monomials: np.ndarray) -> ColourMixture:
        """Give each colour to its likeliest component, and fit the components again."""
        scores = self.coefficients @ monomials
        members = scores == scores.max(axis=0)
        return self._fit(monomials, members[members.any(axis=1)])

    def log_density(self, monomials: np.ndarray) -> np.ndarray:
        """Score each colour by its likeliest component, up to a constant."""
        return (self.coefficients @ monomials).max(axis=0)

    @classmethod
    def _fit(cls, monomials: np.ndarray, members: np.ndarray) -> ColourMixture:
        counts, means, covariances = _moments(monomials, members)
        centring = np.concatenate([-means[:, :, None], np.tile(np.eye(3), (len(means), 1, 1))], 2)
        form = -0.5 * centring.mT @ np.linalg.solve(covariances, centring)
        form[:, 0, 0] += np.log(counts / counts.sum()) - 0.5 * np.linalg.slogdet(covariances)[1]
        return cls(form[:, ROWS, COLUMNS] * np.where(ROWS == COLUMNS, 1, 2))


def _moments(
    monomials: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the size, mean and covariance of each of the bool (k, n) clusters."""
    sums = np.empty((len(members), 4, 4))
    sums[:, ROWS, COLUMNS] = sums[:, COLUMNS, ROWS] = members.astype(float) @ monomials.T
    counts = sums[:, 0, 0]
    means = sums[:, 0, 1:] / counts[:, None]
    covariances = sums[:, 1:, 1:] / counts[:, None, None] - means[:, :, None] * means[:, None]
    return counts, means, covariances + VARIANCE_FLOOR * np.eye(3)
