"""Mixtures of Gaussians with diagonal covariances."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fgvc_dask.methods.kernels import kernel
from fgvc_dask.methods.lanes import FLAGS, LANES, add_scaled, flags_at_least

VARIANCE_FLOOR = 1e-3  #: as a share of the data's variance; without one, flat images collapse it
_NEGLIGIBLE = 10.0  # a component e¹⁰ times less likely than a row's best gets none of it
_IMPOSSIBLE = np.float32(-1e30)  # the logit that pads a row
_ROWS = 256  # scored at a time, which keeps them in the processor's cache
# EM's early steps are as good on a few rows: each pair is a share of them, and a count of steps.
_SCHEDULE = ((1 / 8, 12), (1 / 3, 5), (1, 2))
_ENOUGH_ROWS = 16_000  # fewer are given more steps, which they can afford
f32, i32, u64 = np.float32, np.int32, np.uint64


class Statistics(NamedTuple):
    """Sums over rows, each shared out by its posterior and measured from the components' means."""

    mass: np.ndarray  #: (K,)
    first: np.ndarray  #: (K, d) of ``x − μ``
    second: np.ndarray  #: (K, d) of ``(x − μ)²``


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  #: (K,)
    means: np.ndarray  #: (K, d)
    variances: np.ndarray  #: (K, d)

    def statistics(self, x: np.ndarray, weights: np.ndarray | None = None) -> Statistics:
        """Of rows ``x`` (n, d), each counted ``weights`` (n,) times."""
        (k, d), (centre, coefficients) = self.means.shape, self._log_density
        weights = np.ones(len(x), f32) if weights is None else weights.astype(f32, copy=False)
        expanded = _aligned_zeros(_ROWS, _rounded_up(len(coefficients), LANES))
        sums = _aligned_zeros(k, expanded.shape[1])
        logits = np.full((_ROWS, _rounded_up(k, FLAGS)), _IMPOSSIBLE)
        x = np.ascontiguousarray(x, f32)
        for start in range(0, len(x), _ROWS):
            rows = x[start : start + _ROWS]
            _expand(rows, centre, expanded)
            terms = expanded[: len(rows), : len(coefficients)]
            np.matmul(terms, coefficients, out=logits[: len(rows), :k])
            _accumulate(expanded, logits, weights[start : start + _ROWS], sums)
        mass, means = sums[:, 2 * d], self._centred_means
        first = sums[:, :d] - mass[:, None] * means
        second = sums[:, d : 2 * d] - means * (first + sums[:, :d])
        return Statistics(mass, first, second)

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        """(n, K): of each row under each component, times the component's weight."""
        centre, coefficients = self._log_density
        return np.hstack([x - centre, (x - centre) ** 2]) @ coefficients[:-1] + coefficients[-1]

    def posteriors(self, x: np.ndarray) -> np.ndarray:
        """(n, K): the probability that each row came from each component."""
        logits = self.log_densities(x)
        likelihoods = np.exp(logits - logits.max(axis=1, keepdims=True))
        return likelihoods / likelihoods.sum(axis=1, keepdims=True)

    @cached_property
    def _centred_means(self) -> np.ndarray:
        return (self.means - self._log_density[0]).astype(f32)

    @cached_property
    def _log_density(self) -> tuple[np.ndarray, np.ndarray]:
        """As a linear function of ``[x, x², 1]``, with ``x`` centred so that float32 is enough."""
        centre = (self.weights @ self.means).astype(f32)
        means, precisions = self.means - centre, 1 / self.variances
        spread = (means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=1)
        constants = np.log(self.weights) - spread / 2
        coefficients = np.column_stack([means * precisions, -precisions / 2, constants])
        return centre, np.ascontiguousarray(coefficients.T, f32)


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
    mass, first, second = mixture.statistics(x)
    mass = mass[:, None] + 1
    shift = first / mass
    variances = np.maximum((second + mixture.variances) / mass - shift**2, floor)
    return Mixture(mass[:, 0] / mass.sum(), mixture.means + shift, variances)


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """float32, starting where a run of lanes is quickest to read and write."""
    room = np.zeros(rows * columns + LANES, f32)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + rows * columns].reshape(rows, columns)


@kernel
def _expand(x: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    d = u64(x.shape[1])
    for i in range(len(x)):
        for j in range(d):
            out[i, j] = x[i, j] - centre[j]
        for j in range(d):
            out[i, d + j] = (x[i, j] - centre[j]) * (x[i, j] - centre[j])
        out[i, d + d] = 1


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
    expanded: np.ndarray, logits: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add each row to the few components that it belongs to.

    Those pairs are listed first, since a loop over all of them has no branch to guess.
    """
    rows, components = np.empty(logits.size, np.uint32), np.empty(logits.size, np.uint32)
    shares, bits, pairs = np.empty(logits.size, f32), logits.view(np.int32), u64(0)
    for i in range(len(weights)):
        highest = i32(-(2**31))
        for k in range(len(sums)):
            highest = max(highest, _ordered(bits[i, k]))
        best = i32(_ordered(highest)).view(f32)
        for start in range(0, len(sums), FLAGS):
            flags = flags_at_least(
                logits, i, start, max(best - f32(_NEGLIGIBLE), _IMPOSSIBLE / f32(2))
            )
            while flags:
                component = u64(start) + u64(trailing_zeros(flags))
                rows[pairs], components[pairs] = i, component
                shares[pairs] = logits[i, component] - best
                flags &= flags - u64(1)
                pairs += u64(1)
    for m in range(pairs):
        shares[m] = _exp(shares[m])
    totals = np.zeros(len(weights), f32)
    for m in range(pairs):
        totals[rows[m]] += shares[m]
    scales = weights / totals
    for m in range(pairs):
        add_scaled(sums, components[m], expanded, rows[m], shares[m] * scales[rows[m]])
