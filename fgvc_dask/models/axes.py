"""A channel's projection: PCA, CCA or probabilistic CCA."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from fgvc_dask.methods import projections
from fgvc_dask.methods.moments import Moments
from fgvc_dask.methods.projections import Posterior, Projection
from fgvc_dask.models.saved import Arrays, Named
from fgvc_dask.recipes.channels import Channel

Label = int | np.ndarray | None  #: given only for images that are trained on


@dataclass(frozen=True)
class Axes:
    channel: Channel
    projection: Projection

    @classmethod
    def fit(cls, channel: Channel, moments: Moments) -> Self:
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, channel: Channel, arrays: Arrays) -> Self:
        names = [field.name for field in dataclasses.fields(Projection)]
        return cls(channel, Projection(*(arrays[name] for name in names)))

    def arrays(self) -> Named:
        return {
            "mean": (["value"], self.projection.mean),
            "axes": (["value", "dimension"], self.projection.axes),
            "correlations": (["dimension"], self.projection.correlations),
            "class_scores": (["class", "dimension"], self.projection.class_scores),
        }

    def latent(self, scores: np.ndarray, label: Label) -> np.ndarray:
        """What is encoded, from the descriptors' scores on the axes."""
        return scores


class PCA(Axes):
    @classmethod
    def fit(cls, channel: Channel, moments: Moments) -> Self:
        return cls(channel, projections.pca(moments, channel.dimensions))


class CCA(Axes):
    @classmethod
    def fit(cls, channel: Channel, moments: Moments) -> Self:
        return cls(channel, projections.cca(moments, channel.dimensions, channel.alpha))


class PCCA(CCA):
    def arrays(self) -> Named:
        return {
            **super().arrays(),
            "variance_given_x": (["dimension"], self._posterior.variance_given_x),
            "variance_given_xy": (["dimension"], self._posterior.variance_given_xy),
        }

    def latent(self, scores: np.ndarray, label: Label) -> np.ndarray:
        if label is None:
            return self._posterior.mean_given_x(scores)
        return self._posterior.mean_given_xy(scores, label)

    @functools.cached_property
    def _posterior(self) -> Posterior:
        return Posterior(self.projection, self.channel.beta)


AXES: dict[str, type[Axes]] = {"pca": PCA, "cca": CCA, "pcca": PCCA}
