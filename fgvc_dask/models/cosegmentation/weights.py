"""The fitted weights that a cosegmenter carries. ``fitting/cosegmentation.py`` makes them."""

import functools
from dataclasses import dataclass
from importlib import resources

import numpy as np

from fgvc_dask.methods.encoders import FisherEncoder
from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.methods.segmentation.perceptron import Perceptron
from fgvc_dask.methods.segmentation.signatures import ShapeCodebook
from fgvc_dask.models.saved import Arrays


@dataclass(frozen=True)
class Weights:
    """Arrays by names such as ``quality_mixing``: a part, and its field."""

    arrays: Arrays

    def perceptron(self, part: str) -> Perceptron:
        """That of ``noise``, ``second_look``, ``lesson`` or ``quality``."""
        return Perceptron(self.arrays[f"{part}_weights"], self.arrays[f"{part}_mixing"])

    @functools.cached_property
    def shapes(self) -> ShapeCodebook:
        mixture = (self.arrays[f"shapes_{field}"] for field in ("weights", "means", "variances"))
        return ShapeCodebook(self.arrays["shapes_axes"], FisherEncoder(*mixture))

    @functools.cached_property
    def finder(self) -> ObjectFinder:
        return ObjectFinder(self.arrays["finder_parameters"])


@functools.cache
def colour_weights() -> Weights:
    """For the methods with no network. Their object finder is the classifiers'."""
    return Weights(_read("colour.npz") | {"finder_parameters": ObjectFinder.shipped().parameters})


@functools.cache
def token_weights() -> Weights:
    return Weights(_read("tokens.npz"))


def _read(name: str) -> Arrays:
    with (resources.files(__package__) / "fitted" / name).open("rb") as file:
        return dict(np.load(file))
