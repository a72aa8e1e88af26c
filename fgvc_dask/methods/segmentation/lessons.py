"""What the user's own masks teach a group: which of the things in its images is meant.

A kernel regression on the examples' superpixels says what looks like the object. A perceptron then
weighs that against what the group found unaided, knowing how well each did on the examples.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fgvc_dask.methods.segmentation.diffusion import gaussian_kernel
from fgvc_dask.methods.segmentation.regions import Regions, smoother
from fgvc_dask.methods.segmentation.second_look import overlaps, peak, standardised

LANDMARKS = 384  # the examples' superpixels that are kept, half of them on the object
MOST_EXAMPLES = 48
RIDGE = 0.1
BAND = 60  # superpixels, which lie in raster order
NEAR = 0.3  # the strength of a smoothing that keeps a part apart from its whole


class Example(NamedTuple):
    """An image of `n` superpixels, and its user's mask."""

    looks: np.ndarray  #: (n, d), about 1 apart for unlike things
    areas: np.ndarray  #: (n,)
    log_odds: np.ndarray  #: (n,) as the group found them unaided
    wanted: np.ndarray  #: (n,) the share of each superpixel that the mask covers


@dataclass(frozen=True)
class Lesson:
    landmarks: np.ndarray  #: (m, d) looks, in no order
    on_object: np.ndarray  #: (m,) bool
    coefficients: np.ndarray  #: (m, 2): of the mask, and of what the unaided labels got wrong
    #: (4,) with the masks: those labels' overlap, precision and recall; the regression's overlap
    agreement: np.ndarray

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> Lesson:
        looks, areas, log_odds, wanted = map(np.concatenate, zip(*examples, strict=True))
        wanted = wanted / wanted.max()  # an object may be smaller than any superpixel
        found = expit(2 * log_odds)
        chosen = _choose_landmarks(wanted)
        landmarks = looks[chosen]

        design = gaussian_kernel(looks, landmarks).astype(float)
        penalty = RIDGE * design[chosen] + 1e-3 * np.eye(len(chosen))

        def regress(rows: np.ndarray | slice, targets: np.ndarray) -> np.ndarray:
            seen = design[rows]
            return np.linalg.solve(seen.T @ seen + penalty, seen.T @ targets[rows])

        first_half = _halves([len(example.areas) for example in examples])
        guessed = np.empty_like(wanted)
        for half in (first_half, ~first_half):
            guessed[half] = design[half] @ regress(~half, wanted) > 0.4
        agreement = [*overlaps(found, wanted, areas), overlaps(guessed, wanted, areas)[0]]
        coefficients = regress(slice(None), np.column_stack([wanted, wanted - found]))
        return cls(landmarks, wanted[chosen] > 0.5, coefficients, np.array(agreement))

    @classmethod
    def untaught(cls, width: int) -> Lesson:
        return cls(np.empty((0, width)), np.empty(0, bool), np.empty((0, 2)), np.ones(4))

    def inputs(self, regions: Regions, looks: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """(n, k) evidence for an image's superpixels, given their unaided log-odds."""
        alike = gaussian_kernel(looks, self.landmarks)
        taught, correction = (alike @ self.coefficients).T
        to_object = np.log(alike.max(axis=1, where=self.on_object, initial=1e-3))
        to_background = np.log(alike.max(axis=1, where=~self.on_object, initial=1e-3))
        scores = np.column_stack([taught, to_object - to_background, to_object, correction])
        around = smoother(regions)(standardised(scores, regions.areas))
        unaided = log_odds.clip(-8, 8)
        unaided_overlap, _, recall, taught_overlap = self.agreement
        trust = unaided_overlap / (unaided_overlap + taught_overlap + 1e-3)
        columns = [
            unaided * trust,
            unaided * recall,
            unaided,
            expit(2 * unaided) + correction,
            scores,
            scores * trust,
            around,
            taught / max(peak(taught), 0.1),
            np.tile([*self.agreement, trust], (len(looks), 1)),
        ]
        return np.column_stack(columns).astype(np.float32)


def _halves(lengths: Sequence[int]) -> np.ndarray:
    """Mark the superpixels of every other example or, if there is only one, every other band."""
    if len(lengths) == 1:
        return np.arange(lengths[0]) // BAND % 2 == 0
    return np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)


def _choose_landmarks(wanted: np.ndarray) -> np.ndarray:
    """Shuffled, so that no example can be redrawn from them."""
    order = np.random.default_rng(0).permutation(len(wanted))
    on_object = order[wanted[order] > 0.5][: LANDMARKS // 2]
    elsewhere = order[wanted[order] <= 0.5][: LANDMARKS - len(on_object)]
    return np.concatenate([on_object, elsewhere])
