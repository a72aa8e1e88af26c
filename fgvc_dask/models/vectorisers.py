"""From an image's descriptors to its one vector in a channel."""

import dataclasses
import zlib
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fgvc_dask.methods.descriptors.mirror import Mirror
from fgvc_dask.methods.encoders import FisherEncoder, WordEncoder, balancing, sample_size
from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.moments import Moments
from fgvc_dask.models.axes import AXES, Axes, Label
from fgvc_dask.models.saved import Arrays, Named
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.recipes.channels import Channel

VERSION = 2  #: part of the store's keys: raise it when the same settings give other vectors
VECTOR = np.float16  #: half the store's size, and as good for a classifier
Encoder = FisherEncoder | WordEncoder
_ENCODERS: dict[str, type[Encoder]] = {"fisher": FisherEncoder, "words": WordEncoder}


class Pool(NamedTuple):
    """Descriptors of many images, to fit a codebook on."""

    values: np.ndarray
    xy: np.ndarray
    labels: np.ndarray  #: all 0 for a channel that is not supervised


@dataclass(frozen=True)
class Direct:
    """For a descriptor that is already one vector, such as a network's class token."""

    channel: Channel

    def vector(self, scene: Scene, features: Features, label: Label = None) -> np.ndarray:
        return unit(features.values[0]).astype(VECTOR)

    def evidence(self, features: Features, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert features.explain
        return features.explain(direction)


@dataclass(frozen=True)
class Pooling:
    """Projects many descriptors, and encodes them against a codebook."""

    channel: Channel
    axes: Axes
    encoder: Encoder

    @classmethod
    def fit(cls, channel: Channel, moments: Moments, pool: Pool) -> Self:
        axes = AXES[channel.projection].fit(channel, moments)
        rng = np.random.default_rng(zlib.crc32(channel.name.encode()))
        chosen = rng.permutation(len(pool.values))[: sample_size(channel.components)]
        values, xy, labels = (column[chosen] for column in pool)
        if channel.odd:  # its codebook must serve both ways of facing, whichever it has seen
            values[::2], xy[::2] = _reflected(values[::2], xy[::2])
        points = _points(axes, axes.projection.scores(values), xy, labels)
        return cls(channel, axes, _ENCODERS[channel.encoder].fit(points, channel.components, rng))

    @classmethod
    def from_arrays(cls, channel: Channel, projection: Arrays, codebook: Arrays) -> Self:
        axes = AXES[channel.projection].from_arrays(channel, projection)
        return cls(channel, axes, _ENCODERS[channel.encoder](**codebook))

    def arrays(self) -> tuple[Named, Named]:
        """The projection's and the codebook's."""
        dims = ["component", "dimension"]
        codebook = dataclasses.asdict(self.encoder)
        return self.axes.arrays(), {name: (dims[: a.ndim], a) for name, a in codebook.items()}

    def vector(self, scene: Scene, features: Features, label: Label = None) -> np.ndarray:
        """``label`` is given only for images that are trained on, and only PCCA uses it."""
        projection, features = self.axes.projection, self._summed(features)
        shared = self.channel.descriptor, self.channel.odd, projection.key  # by CCA and PCCA
        scores = scene.once(shared, lambda: projection.scores(features.values))
        points = _points(self.axes, scores, features.xy, label)
        vector = self.encoder.encode(points, features.weights)
        return (vector * self._factors(vector)).astype(VECTOR)

    def evidence(self, features: Features, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places (n, 2) in the features' window, and their shares of ``direction @ vector``."""
        places, features = features.xy, self._summed(features)
        points = _points(self.axes, self.axes.projection.scores(features.values), features.xy, None)
        direction = direction * self._factors(self.encoder.encode(points, features.weights))
        shares = self.encoder.evidence(points, features.weights, direction)
        return places, shares.reshape(-1, len(places)).sum(axis=0)

    def _summed(self, features: Features) -> Features:
        """The descriptors that the encoder adds up. An odd channel takes away their mirror images.

        What is left changes its sign in a mirror, and holds nothing that a mirror leaves alone.
        """
        if not self.channel.odd:
            return features
        values, xy = _reflected(features.values, features.xy)
        return Features(
            np.concatenate([features.values, values]),
            np.concatenate([features.xy, xy]),
            np.concatenate([features.weights, -features.weights]),
            features.window,
        )

    def _factors(self, vector: np.ndarray) -> np.ndarray | float:
        channel = self.channel
        return balancing(vector, channel.components, channel.balance) if channel.balance else 1.0


Vectoriser = Direct | Pooling


def _points(axes: Axes, scores: np.ndarray, xy: np.ndarray, label: Label) -> np.ndarray:
    """What the encoder takes."""
    points = axes.latent(scores, label)
    if not axes.channel.position:
        return points
    across = xy[:, 0] - 0.5
    return np.column_stack([points, across if axes.channel.odd else np.abs(across), xy[:, 1]])


def _reflected(values: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mirror = Mirror.for_length(values.shape[1])
    return mirror.reflected(values), np.column_stack([1 - xy[:, 0], xy[:, 1]])
