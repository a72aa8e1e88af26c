"""The paper's method, which matches pairs of images, and its three baselines."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.descriptors import sift
from fgvc_dask.methods.segmentation import pairs
from fgvc_dask.methods.segmentation.cuts import resize_mask
from fgvc_dask.methods.segmentation.grabcut import grabcut_region
from fgvc_dask.methods.segmentation.regions import Regions
from fgvc_dask.methods.segmentation.spinal import spinal
from fgvc_dask.models.cosegmentation.method import Cutting, Field, Method, label_map
from fgvc_dask.models.saved import Arrays


class Matched(NamedTuple):
    matches: np.ndarray  #: (m, 2) superpixels of the two images
    selected: np.ndarray  #: (m,) whether each match lies on the object
    gnas: float


class Background(Method):
    """``method = "background"``: every mask is empty."""

    def cut(
        self, rgb: np.ndarray, graph: Arrays, group: Arrays, selections: Sequence[np.ndarray]
    ) -> Cutting:
        return Cutting(np.zeros(graph["shape"]), np.zeros(rgb.shape[:2], bool))


class Rectangle(Method):
    """``method = "rectangle"``: GrabCut from all but the image's rim."""

    def cut(
        self, rgb: np.ndarray, graph: Arrays, group: Arrays, selections: Sequence[np.ndarray]
    ) -> Cutting:
        """Given selections, GrabCut starts from the hull of each instead, and its masks vote."""
        labels, frame = label_map(graph), pairs.rectangle(rgb.shape)
        hulls = [pairs.hull(labels, nodes) for nodes in selections]
        starts = [resize_mask(hull, rgb.shape) & frame for hull in hulls] or [frame]
        masks = [grabcut_region(rgb, start, **self.recipe.cut.model_dump()) for start in starts]
        share = sum(masks, np.zeros(frame.shape, np.float32)) / len(masks)
        soft = views.resize(share, *labels.shape[::-1]).clip(0, 1)
        return Cutting(soft, share >= 0.5)


class ByPairs(Rectangle):
    """Matches superpixels by their mean SIFT, to select where GrabCut starts."""

    def graph_settings(self) -> list[Any]:
        return [*super().graph_settings(), "sift"]

    def graph_fields(self) -> dict[str, Field]:
        mean_sift = self._per_superpixel(np.float16, value=3 * sift.LENGTH)
        return super().graph_fields() | {"sift": mean_sift}

    @abstractmethod
    def match(self, first: Arrays, second: Arrays) -> Matched:
        """It reads only the graphs' ``edges`` and ``sift``."""

    def _describe(self, rgb: np.ndarray, regions: Regions) -> Arrays:
        small = views.shrink(rgb, self.recipe.superpixels.size)
        return super()._describe(small, regions) | {"sift": pairs.mean_sift(small, regions.labels)}


class Local(ByPairs):
    """``method = "local"``: mutual nearest neighbours, which ignore the graphs' edges."""

    def match(self, first: Arrays, second: Arrays) -> Matched:
        matches = pairs.confident_matches(_similarity(first, second))
        return Matched(matches, np.ones(len(matches), bool), np.nan)


class Spinal(ByPairs):
    """``method = "spinal"``: the best connected component of the two graphs' alignment."""

    def match(self, first: Arrays, second: Arrays) -> Matched:
        settings, similarity = self.recipe.pairs, _similarity(first, second)
        graph1, graph2 = (pairs.adjacency(g["edges"], len(g["sift"])) for g in (first, second))
        found = spinal(graph1, graph2, similarity, settings.alpha, matching=settings.matching)
        selected = pairs.best_component(found, similarity, settings.alpha, settings.threshold)
        return Matched(found.pairs, selected, found.score)


def _similarity(first: Arrays, second: Arrays) -> np.ndarray:
    return first["sift"].astype(np.float32) @ second["sift"].astype(np.float32).T
