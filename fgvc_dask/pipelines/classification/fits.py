"""The fittings of a channel's projection and codebook, as references that tasks can carry."""

import functools
from dataclasses import dataclass

from fgvc_dask.models.vectorisers import Direct, Pooling, Vectoriser
from fgvc_dask.recipes.channels import Channel
from fgvc_dask.storage.stages import Stage


@dataclass(frozen=True)
class Fit:
    """Supervised axes flatter the images that they were fitted on. So beside its final fit, such a
    channel has a trial fit without each half of the folds, on whose vectors that half is scored."""

    channel: Channel
    without_half: int | None = None
    projection: Stage | None = None
    codebook: Stage | None = None

    @classmethod
    def all_of(cls, channel: Channel) -> list[Fit]:
        halves = (None, 0, 1) if channel.is_supervised else (None,)
        return [cls(channel, half) for half in halves]

    @property
    def group(self) -> str:
        """Where its stages are in the store."""
        if self.without_half is None:
            return f"channels/{self.channel.name}"
        return f"trial/{self.channel.name}/half-{self.without_half}"

    @property
    def table(self) -> str:
        return f"{self.group}/encoded"


@functools.lru_cache(maxsize=64)
def load_vectoriser(fit: Fit) -> Vectoriser:
    if fit.projection and fit.codebook:
        return Pooling.from_arrays(fit.channel, fit.projection.load(), fit.codebook.load())
    return Direct(fit.channel)
