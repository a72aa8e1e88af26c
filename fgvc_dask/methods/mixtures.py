"""Mixtures of Gaussians with diagonal covariances."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fgvc_dask.methods.kernels import kernel

VARIANCE_FLOOR = 1e-3  #: as a share of the data's variance; without one, flat images collapse it
_NEGLIGIBLE = 10.0  # a component e¹⁰ times less likely than a row's best gets none of it
_ROWS = 512  # scored at a time, which keeps them in the processor's cache
# EM's early steps are as good on a few rows: each pair is a share of them, and a count of steps.
_SCHEDULE = ((1 / 8, 12), (1 / 3, 5), (1, 2))
_ENOUGH_ROWS = 16_000  # fewer are given more steps, which they can afford
f32, i32, u64 = np.float32, np.int32, np.uint64


class Statistics(NamedTuple):
    """Sums over rows, each shared out by its posterior and measured from the components' means."""

    mass: np.ndarray  #: (K,)
    first: np.ndarray  #: (K, d) of ``x − μ``
    second: np.ndarray  #: (K, d) of ``(x − μ)²``
    log_likelihood: float


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  #: (K,)
    means: np.ndarray  #: (K, d)
    variances: np.ndarray  #: (K, d)

    def statistics(self, x: np.ndarray, weights: np.ndarray | None = None) -> Statistics:
        """Of rows ``x`` (n, d), each counted ``weights`` (n,) times."""
        (k, d), (centre, coefficients, constants) = self.means.shape, self._log_density
        weights = np.ones(len(x), f32) if weights is None else weights.astype(f32, copy=False)
        mass, sums, log_likelihood = np.zeros(k, f32), np.zeros((k, 2 * d), f32), 0.0
        expanded, logits = np.empty((_ROWS, 2 * d), f32), np.empty((_ROWS, k), f32)
        x = np.ascontiguousarray(x, f32)
        for start in range(0, len(x), _ROWS):
            rows = x[start : start + _ROWS]
            _expand(rows, centre, expanded)
            np.matmul(expanded[: len(rows)], coefficients, out=logits[: len(rows)])
            log_likelihood += _accumulate(
                expanded, logits, constants, weights[start : start + _ROWS], mass, sums
            )
        means = self._centred_means
        first = sums[:, :d] - mass[:, None] * means
        second = sums[:, d:] - means * (first + sums[:, :d])
        return Statistics(mass, first, second, log_likelihood)

    def posteriors(self, x: np.ndarray) -> np.ndarray:
        """(n, K): the probability that each row came from each component."""
        centre, coefficients, constants = self._log_density
        logits = np.hstack([x - centre, (x - centre) ** 2]) @ coefficients + constants
        likelihoods = np.exp(logits - logits.max(axis=1, keepdims=True))
        return likelihoods / likelihoods.sum(axis=1, keepdims=True)

    @cached_property
    def _centred_means(self) -> np.ndarray:
        return (self.means - self._log_density[0]).astype(f32)

    @cached_property
    def _log_density(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As a linear function of ``[x, x²]``, with ``x`` centred so that float32 is enough."""
        centre = (self.weights @ self.means).astype(f32)
        means, precisions = self.means - centre, 1 / self.variances
        coefficients = np.hstack([means * precisions, -precisions / 2]).T
        spread = (means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=1)
        constants = np.log(self.weights) - spread / 2
        return centre, np.ascontiguousarray(coefficients, f32), constants.astype(f32)


def fit_mixture(x: np.ndarray, components: int, rng: np.random.Generator) -> Mixture:
    """Fit by EM from randomly chosen rows: first on parts of ``x`` (n, d), then on all of it."""
    x = x[rng.permutation(len(x))].astype(f32, copy=False)
    spread = x.var(axis=0, dtype=np.float64)
    spread += 1e-6 * spread.mean() + 1e-12
    mixture = Mixture(
        np.full(components, 1 / components),
        np.resize(x[:components], (components, x.shape[1])).astype(np.float64),
        np.tile(spread, (components, 1)),
    )
    repeats = min(-(-_ENOUGH_ROWS // len(x)), 4)
    for share, steps in _SCHEDULE:
        size = min(max(int(share * len(x)), 30 * components), len(x))
        for start in rng.integers(len(x) - size + 1, size=steps * repeats):
            mixture = _improved(mixture, x[start : start + size], VARIANCE_FLOOR * spread)
    return mixture


def _improved(mixture: Mixture, x: np.ndarray, floor: np.ndarray) -> Mixture:
    """One step of EM. Each component also counts itself as a row, so that none collapses."""
    mass, first, second, _ = mixture.statistics(x)
    mass = mass[:, None] + 1
    shift = first / mass
    variances = np.maximum((second + mixture.variances) / mass - shift**2, floor)
    return Mixture(mass[:, 0] / mass.sum(), mixture.means + shift, variances)


@kernel
def _expand(x: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    d = u64(x.shape[1])
    for i in range(len(x)):
        for j in range(d):
            out[i, j] = x[i, j] - centre[j]
        for j in range(d):
            out[i, d + j] = (x[i, j] - centre[j]) * (x[i, j] - centre[j])


@kernel
def _ordered(bits: np.int32) -> np.int32:
    """A float's bits as an integer of the same rank, and back. Only integers' maxima vectorise."""
    return i32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _exp(x: np.float32) -> np.float32:
    """For ``x`` from -10 to 0: a short series for a 32nd of it, squared five times."""
    y = x * f32(1 / 32)
    power = f32(1 / 6) + y * (f32(1 / 24) + y * f32(1 / 120))
    power = f32(1) + y * (f32(1) + y * (f32(1 / 2) + y * power))
    for _ in range(5):
        power *= power
    return power


@kernel
def _accumulate(
    expanded: np.ndarray,
    logits: np.ndarray,
    constants: np.ndarray,
    weights: np.ndarray,
    mass: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Add each row to the few components that it belongs to. Returns the log-likelihood."""
    likely, shares = np.empty(len(mass), np.uint32), np.empty(len(mass), f32)
    words = np.zeros(-(-len(mass) // 8), u64)  # eight flags each, so that few need a look
    is_likely, bits = words.view(np.uint8), logits.view(np.int32)
    log_likelihood = 0.0
    for i in range(len(weights)):
        for k in range(len(mass)):
            logits[i, k] += constants[k]
        highest = i32(-(2**31))
        for k in range(len(mass)):
            highest = max(highest, _ordered(bits[i, k]))
        best = i32(_ordered(highest)).view(f32)
        n, total, cutoff = u64(0), f32(0), best - f32(_NEGLIGIBLE)
        for k in range(len(mass)):
            is_likely[k] = logits[i, k] >= cutoff
        for word in range(len(words)):
            flags = words[word]
            while flags:
                likely[n] = 8 * word + (trailing_zeros(flags) >> 3)
                flags &= flags - u64(1)
                n += u64(1)
        for m in range(n):
            shares[m] = _exp(logits[i, likely[m]] - best)
            total += shares[m]
        log_likelihood += weights[i] * (best + np.log(total))
        scale = weights[i] / total
        for m in range(n):
            k, share = likely[m], shares[m] * scale
            mass[k] += share
            for j in range(expanded.shape[1]):
                sums[k, j] += share * expanded[i, j]
    return log_likelihood
