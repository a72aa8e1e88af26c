"""The settings that name a pretrained network, in either job's recipe."""

from typing import Self

from fgvc_dask.methods.descriptors import network
from fgvc_dask.recipes.loading import Settings


class Pretrained(Settings):
    model: str = "facebook/dinov2-small"
    revision: str | None = None  #: found when a run starts, if it is not given

    def pinned(self) -> Self:
        """With the network's place and revision fixed, so that every worker loads the same."""
        model, revision = network.pin(self.model, self.revision)
        return self.model_copy(update={"model": model, "revision": revision})

    def load(self) -> network.Network:
        return network.load(self.model, self.revision or "main")
