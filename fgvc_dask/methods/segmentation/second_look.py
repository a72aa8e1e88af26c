"""A learned correction of the labels that a group model's rounds have settled on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fgvc_dask.methods.segmentation.diffusion import Diffusion
from fgvc_dask.methods.segmentation.perceptron import Perceptron
from fgvc_dask.methods.segmentation.regions import Regions, smoother

PEAK = 8  # this many superpixels set the level of an image's best evidence
WIDE = 4.0  # the strength of a smoothing that covers most of an object


@dataclass(frozen=True)
class FirstLook:
    """What a group model found in an image of `n` superpixels."""

    evidence: np.ndarray  #: (n,) its verdict on each, before smoothing
    matches: np.ndarray  #: (n, k) the ways in which each resembles the object
    cues: np.ndarray  #: (n, c) other signs
    smooth: Diffusion

    @cached_property
    def log_odds(self) -> np.ndarray:
        return self.smooth(self.evidence)


def second_look(regions: Regions, first: FirstLook, weigh: Perceptron) -> np.ndarray:
    """The (n,) log-odds that each superpixel shows the group's object."""
    return first.smooth(weigh(second_look_inputs(regions, first)))


def second_look_inputs(regions: Regions, first: FirstLook) -> np.ndarray:
    """(n, k): the first look's findings, as they are and beside the rest of the image."""
    log_odds = first.log_odds.clip(-10, 10)
    scores = np.column_stack([log_odds, first.matches])
    around = smoother(regions, WIDE)(standardised(scores, regions.areas))
    area = np.log(expit(2 * log_odds) @ regions.areas + 0.005)
    columns = [first.evidence, scores, around, log_odds - peak(log_odds), first.cues]
    return np.column_stack([*columns, np.full_like(log_odds, area)]).astype(np.float32)


def standardised(values: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(n, k) values, in standard deviations from their mean over the image."""
    centred = values - areas @ values
    return centred / (np.sqrt(areas @ centred**2) + 0.02)


def peak(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=0)[-PEAK:].mean(axis=0)


def overlaps(found: np.ndarray, wanted: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The intersection over the union, over what is found, and over what is wanted."""
    both = areas @ (found * wanted)
    wholes = np.array([areas @ (found + wanted) - both, areas @ found, areas @ wanted])
    return both / (wholes + 1e-6)
