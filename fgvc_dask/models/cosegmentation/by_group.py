"""The methods that label an image by a model of its whole group: `default`'s and `deep`'s."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from fgvc_dask.methods import views
from fgvc_dask.methods.segmentation import group as by_colour
from fgvc_dask.methods.segmentation import lessons, signatures, token_group
from fgvc_dask.methods.segmentation.lessons import Example, Lesson
from fgvc_dask.methods.segmentation.refine import refine
from fgvc_dask.methods.segmentation.regions import FEATURES, Regions, smoother
from fgvc_dask.methods.segmentation.second_look import FirstLook, second_look
from fgvc_dask.methods.tokens import Tokens
from fgvc_dask.models.cosegmentation.method import (
    Cutting,
    Field,
    Marked,
    Method,
    as_record,
    as_regions,
)
from fgvc_dask.models.cosegmentation.weights import token_weights
from fgvc_dask.models.saved import Arrays

#: Of `FEATURES`, so that unlike things lie about 1 apart, as their tokens do.
_FEATURE_SCALES = np.array([0.025, 0.06, 0.06, 0.3, 0.3, 0.3, 0.5, 0.2, 0.2, 0.7], np.float32)


class ByGroup(Method):
    """Rounds of relabelling, a learned second look, the examples' lesson, and then the pixels."""

    learns_from_group = True

    def fit(self, sample: Sequence[Arrays], examples: Sequence[Marked]) -> Arrays:
        group = self.fit_unaided(sample)
        taught = [self._example(marked, group) for marked in examples]
        if any(example.wanted.any() for example in taught):
            return group | vars(Lesson.fit(taught))
        return group | vars(Lesson.untaught(self.looks(sample[0]).shape[1]))

    def cut(
        self, rgb: np.ndarray, graph: Arrays, group: Arrays, selections: Sequence[np.ndarray]
    ) -> Cutting:
        regions = as_regions(graph)
        log_odds = self._unaided(regions, graph, group)
        if len(group["landmarks"]):
            inputs = as_record(Lesson, group).inputs(regions, self.looks(graph), log_odds)
            log_odds = smoother(regions, lessons.NEAR)(self.weights.perceptron("lesson")(inputs))
        soft = expit(log_odds).astype(np.float32)[regions.labels]
        return Cutting(soft, refine(rgb, soft, smoothness=self.recipe.cut.smoothness))

    @abstractmethod
    def fit_unaided(self, sample: Sequence[Arrays]) -> Arrays: ...

    @abstractmethod
    def first_look(self, regions: Regions, graph: Arrays, group: Arrays) -> FirstLook: ...

    @abstractmethod
    def looks(self, graph: Arrays) -> np.ndarray:
        """(n, d): the superpixels, as a lesson compares them."""

    def _unaided(self, regions: Regions, graph: Arrays, group: Arrays) -> np.ndarray:
        first = self.first_look(regions, graph, group)
        return second_look(regions, first, self.weights.perceptron("second_look"))

    def _example(self, marked: Marked, group: Arrays) -> Example:
        regions = as_regions(marked.graph)
        log_odds = self._unaided(regions, marked.graph, group)
        return Example(self.looks(marked.graph), regions.areas, log_odds, marked.wanted)

    def _lesson_fields(self, look: dict[str, int]) -> dict[str, Field]:
        return {
            "landmarks": Field(np.float32, look, "landmark", lessons.LANDMARKS),
            "on_object": Field(bool, {}, "landmark", lessons.LANDMARKS),
            "coefficients": Field(np.float32, {"target": 2}, "landmark", lessons.LANDMARKS),
            "agreement": Field(np.float32, {"measure": 4}),
        }


class ByColour(ByGroup):
    """``method = "group"``: histograms of colour and texture."""

    def group_fields(self) -> dict[str, Field]:
        most, feature = self.recipe.group.sample, {"feature": len(FEATURES)}
        histogram = {"view": len(by_colour.VIEW_SCALES), "side": 2, "word": by_colour.WORDS}
        return self._lesson_fields(feature) | {
            "words": Field(np.float32, {"word": by_colour.WORDS, **feature}),
            "histograms": Field(np.float32, histogram, "example", most),
            "layouts": Field(np.float32, {"cell": by_colour.LAYOUT_CELLS**2}, "example", most),
            "fingerprints": Field(np.int64, {}, "example", most),
        }

    def fit_unaided(self, sample: Sequence[Arrays]) -> Arrays:
        images = [(as_regions(graph), graph["objectness"]) for graph in sample]
        return vars(by_colour.fit_group(images))

    def first_look(self, regions: Regions, graph: Arrays, group: Arrays) -> FirstLook:
        model = as_record(by_colour.GroupModel, group)
        return by_colour.look_by_colour(regions, graph["objectness"], model)

    def looks(self, graph: Arrays) -> np.ndarray:
        return graph["features"] * _FEATURE_SCALES


class ByTokens(ByGroup):
    """``method = "tokens"``: a pretrained network's patch tokens."""

    shipped_weights = staticmethod(token_weights)

    @property
    def enough_pixels(self) -> int:
        return max(super().enough_pixels, self.recipe.network.size**2)

    def graph_settings(self) -> list[Any]:
        return [*super().graph_settings(), self.recipe.network.identity()]

    def graph_fields(self) -> dict[str, Field]:
        width = self.recipe.network.width
        return super().graph_fields() | {
            "tokens": self._per_superpixel(np.float16, value=width),
            "attention": self._per_superpixel(),
            "signature": Field(np.float16, {"part": signatures.TOKEN_PARTS, "entry": width}),
        }

    def group_fields(self) -> dict[str, Field]:
        value = {"value": self.recipe.network.width}
        return self._lesson_fields(value) | {
            "prototypes": Field(np.float32, {"side": 2, **value}),
            "discriminant": Field(np.float32, value),
            "objects": Field(np.float32, value, "example", self.recipe.group.sample),
        }

    def fit_unaided(self, sample: Sequence[Arrays]) -> Arrays:
        images = [(as_regions(graph), as_record(token_group.Pooled, graph)) for graph in sample]
        return vars(token_group.fit_tokens(images))

    def first_look(self, regions: Regions, graph: Arrays, group: Arrays) -> FirstLook:
        pooled = as_record(token_group.Pooled, graph)
        return token_group.look_by_tokens(regions, pooled, as_record(token_group.TokenModel, group))

    def looks(self, graph: Arrays) -> np.ndarray:
        return graph["tokens"].astype(np.float32)

    def tokens(self, rgb: np.ndarray) -> Tokens:
        """The network's view of the image, at about its own shape and in whole patches."""
        network = self.recipe.network
        aspect = views.aspect_of(rgb)
        patches = network.size / network.patch_size
        columns = max(round(patches * math.sqrt(aspect)), 2)
        rows = max(round(patches / math.sqrt(aspect)), 2)
        view = views.resize(rgb, columns * network.patch_size, rows * network.patch_size)
        return network.load().tokens(view)

    def _describe(self, rgb: np.ndarray, regions: Regions) -> Arrays:
        tokens = self.tokens(rgb)
        pooled = token_group.pool(tokens, regions.labels)
        return vars(pooled) | {"signature": signatures.token_signature(tokens)}
