"""What every method of cosegmentation does: describe an image, fit a group, and cut an image."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from fgvc_dask.methods.cues import cues
from fgvc_dask.methods.segmentation import saliency, signatures
from fgvc_dask.methods.segmentation.cuts import resize_map
from fgvc_dask.methods.segmentation.regions import FEATURES, Regions, find_regions
from fgvc_dask.methods.segmentation.superpixels import most_superpixels, region_means
from fgvc_dask.methods.views import halved_to, resize, shrink
from fgvc_dask.models.cosegmentation.weights import Weights, colour_weights
from fgvc_dask.models.saved import Arrays
from fgvc_dask.recipes.cosegmentation import Recipe


class Field(NamedTuple):
    """The form of one array of an image's graph, or of a group's model."""

    dtype: type
    dims: dict[str, int]
    ragged: str = ""  #: the name of a first dimension whose length varies
    most: int = 0  #: a bound on that length


class Marked(NamedTuple):
    """An image's graph, and the user's mask of it."""

    graph: Arrays
    wanted: np.ndarray  #: the share of each superpixel that the mask covers

    @classmethod
    def of(cls, graph: Arrays, mask: np.ndarray) -> Marked:
        labels = label_map(graph)
        covered = resize(mask * np.uint8(255), *labels.shape[::-1])
        return cls(graph, region_means(labels, covered[None])[:, 0] / 255)


class Cutting(NamedTuple):
    soft: np.ndarray  #: (h, w) the probability of the object, at the superpixels' size
    mask: np.ndarray  #: bool, at the size of the pixels that were given


class Method(ABC):
    """Graphs and groups are arrays by name, with the forms that the method declares."""

    shipped_weights = staticmethod(colour_weights)
    learns_from_group: ClassVar[bool] = False  #: whether `fit` reads graphs, and `cut` its result

    def __init__(self, recipe: Recipe, weights: Weights) -> None:
        self.recipe, self.weights = recipe, weights

    @property
    def enough_pixels(self) -> int:
        """`graph_of` gains nothing from a larger image."""
        return self.recipe.superpixels.size**2

    def graph_settings(self) -> list[Any]:
        """All that a graph depends on, beside the pixels and the weights."""
        return [self.recipe.superpixels.model_dump()]

    def graph_fields(self) -> dict[str, Field]:
        most_edges = 3 * most_superpixels(self.recipe.superpixels.count)  # the graph is planar
        parts = {"part": signatures.PLAIN_PARTS, "entry": signatures.PLAIN_LENGTH}
        return {
            "shape": Field(np.int32, {"hw": 2}),
            "labels": Field(np.uint16, {}, "pixel", self.recipe.superpixels.size**2),
            "edges": Field(np.uint16, {"end": 2}, "edge", most_edges),
            "contact": Field(np.float32, {}, "edge", most_edges),
            "affinity": Field(np.float32, {}, "edge", most_edges),
            "areas": self._per_superpixel(),
            "centres": self._per_superpixel(xy=2),
            "features": self._per_superpixel(feature=len(FEATURES)),
            "cues": self._per_superpixel(cue=len(saliency.CUE_WEIGHTS)),
            "prior": self._per_superpixel(),
            "objectness": self._per_superpixel(),
            "signature": Field(np.float16, parts),
        }

    def group_fields(self) -> dict[str, Field]:
        return {}

    def graph_of(self, rgb: np.ndarray) -> Arrays:
        """Cut an image into superpixels, and describe them."""
        rgb = halved_to(rgb, self.enough_pixels)
        regions = find_regions(rgb, **self.recipe.superpixels.model_dump())
        graph = vars(regions) | {"shape": regions.labels.shape, "labels": regions.labels.ravel()}
        return conformed(graph | self._describe(rgb, regions), self.graph_fields())

    def fit(self, sample: Sequence[Arrays], examples: Sequence[Marked]) -> Arrays:
        """What the method learns from the graphs of some of a group's images."""
        return {}

    @abstractmethod
    def cut(
        self, rgb: np.ndarray, graph: Arrays, group: Arrays, selections: Sequence[np.ndarray]
    ) -> Cutting:
        """``selections`` holds the superpixels that each of the image's pairs selects, if any."""

    def _describe(self, rgb: np.ndarray, regions: Regions) -> Arrays:
        """The graph's arrays that `Regions` lacks."""
        small = shrink(rgb, self.recipe.superpixels.size)
        found = resize_map(self.weights.finder.log_odds(cues(small)), regions.labels.shape)
        objectness = expit(region_means(regions.labels, found[None])[:, 0])
        prior = (objectness + regions.prior)[regions.labels] / 2
        signature = signatures.plain_signature(small, prior, self.weights.shapes)
        return {"objectness": objectness, "signature": signature}

    def _per_superpixel(self, dtype: type = np.float32, **dims: int) -> Field:
        return Field(dtype, dims, "superpixel", most_superpixels(self.recipe.superpixels.count))


def conformed(values: dict[str, Any], fields: dict[str, Field]) -> Arrays:
    """In the precision in which they are stored, so that a store changes no result."""
    return {name: np.asarray(values[name], field.dtype) for name, field in fields.items()}


def label_map(graph: Arrays) -> np.ndarray:
    return graph["labels"].astype(np.int32).reshape(graph["shape"])


def as_regions(graph: Arrays) -> Regions:
    unpacked = {"labels": label_map(graph), "edges": graph["edges"].astype(int)}
    return as_record(Regions, graph | unpacked)


def as_record[Record](kind: type[Record], arrays: Arrays) -> Record:
    """The dataclass whose fields are the arrays of their names."""
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{field.name: arrays[field.name] for field in fields})
