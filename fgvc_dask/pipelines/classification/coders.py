"""A channel's fitted projection and encoder: from an image's descriptors to its vector."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods.encoders import FisherEncoder, WordEncoder, balancing, unit
from fgvc_dask.methods.projections import Posterior, Projection, project
from fgvc_dask.pipelines.classification.features import Features
from fgvc_dask.recipes.classification import Channel
from fgvc_dask.storage.stages import Stage

ENCODERS: dict[str, type[FisherEncoder | WordEncoder]] = {
    "fisher": FisherEncoder,
    "words": WordEncoder,
}
VECTOR = np.float16  #: half the store's size, and as good for a classifier


@dataclass(frozen=True)
class Coder:
    """A reference to the stages that hold a channel's projection and codebook, if it has them."""

    channel: Channel
    projection: Stage | None = None
    codebook: Stage | None = None

    @property
    def key(self) -> list:
        return [stage and stage.key for stage in (self.projection, self.codebook)] + [
            self.channel.balance
        ]

    def points(self, u: np.ndarray, xy: np.ndarray, label: int | np.ndarray | None) -> np.ndarray:
        """What the encoder takes, from projected descriptors.

        ``label`` is given only for images that are trained on, and only PCCA uses it.
        """
        if self.channel.projection == "pcca":
            posterior = _posterior(self.projection, self.channel.beta)
            u = posterior.mean_given_x(u) if label is None else posterior.mean_given_xy(u, label)
        if self.channel.position:  # which a mirror image shares
            u = np.column_stack([u, np.abs(xy[:, 0] - 0.5), xy[:, 1]])
        return u

    def evidence(self, features: Features, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places (n, 2) in the features' window, and their shares of ``direction @ vector``."""
        if tokens := features.tokens:
            # A class token is no sum over places, so its score is shared among the patches that
            # it attends to and that point the same way.
            shares = (tokens.attention * np.maximum(tokens.patches @ direction, 0)).ravel()
            height, width = tokens.attention.shape
            xy = (np.indices((height, width))[::-1].reshape(2, -1).T + 0.5) / (width, height)
            return xy, shares * (direction @ unit(tokens.summary)) / (shares.sum() + 1e-12)
        points = self.points(
            load_projection(self.projection).scores(features.values), features.xy, None
        )
        encoder = _encoder(self)
        direction = direction * self.factors(encoder.encode(points, features.weights))
        return features.xy, encoder.evidence(points, features.weights, direction)

    def factors(self, vector: np.ndarray) -> np.ndarray | float:
        """What the encoder's vector is multiplied by."""
        channel = self.channel
        return balancing(vector, channel.components, channel.balance) if channel.balance else 1.0


def vectors(
    coders: Sequence[Coder], described: Mapping[str, Features], label: int | None = None
) -> list[np.ndarray]:
    """One image's vector in each channel. The coders must come from one fit."""
    made: dict[Coder, np.ndarray] = {}
    for name, features in described.items():
        takers = [coder for coder in coders if coder.channel.descriptor == name]
        if takers and takers[0].projection is None:
            made |= dict.fromkeys(takers, unit(features.values[0]))
        elif takers:
            scores = project(features.values, [load_projection(c.projection) for c in takers])
            for coder, u in zip(takers, scores, strict=True):
                points = coder.points(u, features.xy, label)
                vector = _encoder(coder).encode(points, features.weights)
                made[coder] = vector * coder.factors(vector)
    return [made[coder].astype(VECTOR) for coder in coders]


@functools.lru_cache(maxsize=64)
def load_projection(stage: Stage) -> Projection:
    arrays = stage.load()
    return Projection(*(arrays[n] for n in ("mean", "axes", "correlations", "class_scores")))


@functools.lru_cache(maxsize=64)
def _posterior(stage: Stage, beta: float) -> Posterior:
    return Posterior(load_projection(stage), beta)


@functools.lru_cache(maxsize=64)
def _encoder(coder: Coder) -> FisherEncoder | WordEncoder:
    assert coder.codebook
    return ENCODERS[coder.channel.encoder](**coder.codebook.load())
