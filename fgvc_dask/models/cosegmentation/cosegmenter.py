"""One group's fitted model: from an image's pixels to its verdict, mask, quality and box."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.special import expit

from fgvc_dask.methods import views
from fgvc_dask.methods.segmentation.cuts import resize_mask
from fgvc_dask.methods.segmentation.noise import Screen
from fgvc_dask.methods.segmentation.quality import quality_signs
from fgvc_dask.models.cosegmentation.by_group import ByColour, ByTokens
from fgvc_dask.models.cosegmentation.by_pairs import Background, Local, Rectangle, Spinal
from fgvc_dask.models.cosegmentation.method import (
    Field,
    Marked,
    Method,
    as_record,
    as_regions,
    conformed,
)
from fgvc_dask.models.cosegmentation.weights import Weights
from fgvc_dask.models.saved import Arrays
from fgvc_dask.recipes.cosegmentation import Recipe

JOB = "cosegmentation"
VERSION = 2  #: raise it with any change of results, so that stores do not reuse earlier ones
ENOUGH_PIXELS = 2_000_000  #: an image with four times as many is cut at half its sides
METHODS: dict[str, type[Method]] = {
    "group": ByColour,
    "tokens": ByTokens,
    "spinal": Spinal,
    "local": Local,
    "rectangle": Rectangle,
    "background": Background,
}


class Verdict(NamedTuple):
    score: float  #: from 0 to 1: how well the image fits its group
    contains_object: bool


class Outline(NamedTuple):
    """Where an image's object is."""

    mask: np.ndarray  #: bool, at the image's full size
    soft: np.ndarray  #: the probability of the object, at the superpixels' size
    quality: float  #: the overlap to expect with the true mask

    @classmethod
    def given(cls, mask: np.ndarray, graph: Arrays) -> Self:
        """The user's own mask, which is true."""
        soft = views.resize(mask * np.uint8(255), *graph["shape"][::-1]) / 255
        return cls(mask, soft, quality=1.0)

    @classmethod
    def empty(cls, shape: tuple[int, int], graph: Arrays) -> Self:
        return cls(np.zeros(shape, bool), np.zeros(graph["shape"]), quality=0.0)

    @property
    def box(self) -> tuple[int, int, int, int]:
        return box_of(self.mask)


@dataclass(frozen=True)
class Cosegmenter:
    method: Method  #: with its recipe and its weights
    group: Arrays  #: what it has learned of the group, as `group_fields` describes

    @classmethod
    def fit(cls, method: Method, sample: Sequence[Arrays], examples: Sequence[Marked] = ()) -> Self:
        """Learn from the graphs of a few dozen images, leaving out those that look like noise."""
        screen = Screen.fit(np.array([graph["signature"] for graph in sample]))
        screening = cls(method, vars(screen))
        is_kept = [screening.judge(graph).contains_object for graph in sample]
        kept = list(itertools.compress(sample, is_kept))
        learned = vars(screen) | method.fit(kept or sample, examples)
        return cls(method, conformed(learned, group_fields(method)))

    def judge(self, graph: Arrays) -> Verdict:
        """Whether an image belongs to the group. It reads only the graph's ``signature``."""
        weigh = self.method.weights.perceptron("noise")
        [score] = as_record(Screen, self.group).scores(graph["signature"][None], weigh)
        return Verdict(float(score), bool(score >= self.method.recipe.group.reject_below))

    def outline(
        self,
        rgb: np.ndarray,
        graph: Arrays,
        shape: tuple[int, int],
        selections: Sequence[np.ndarray] = (),
    ) -> Outline:
        """Find the object in an image of this full ``shape``; ``rgb`` may be a smaller copy."""
        soft, mask = self.method.cut(rgb, graph, self.group, selections)
        signs = quality_signs(rgb, as_regions(graph), graph["objectness"], soft, mask)
        return Outline(resize_mask(mask, shape), soft, self._quality(signs))

    def _quality(self, signs: np.ndarray | None) -> float:
        if signs is None:
            return 0.0
        return float(expit(self.method.weights.perceptron("quality")(signs[None])[0]))


def method_of(recipe: Recipe, weights: Weights | None = None) -> Method:
    """The recipe's method, with a stored model's weights or else with this release's."""
    kind = METHODS[recipe.method]
    return kind(recipe, weights or kind.shipped_weights())


def group_fields(method: Method) -> dict[str, Field]:
    signature = method.graph_fields()["signature"]
    by_part = Field(np.float32, {"distance": 2, "part": signature.dims["part"]})
    members = signature._replace(ragged="member", most=method.recipe.group.sample)
    return {"members": members, "typical": by_part, "spread": by_part} | method.group_fields()


def box_of(mask: np.ndarray) -> tuple[int, int, int, int]:
    """``x, y, width, height``, which are all 0 for an empty mask."""
    return cv2.boundingRect(mask.view(np.uint8))
