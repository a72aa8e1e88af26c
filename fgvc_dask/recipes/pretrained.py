"""The settings that name a pretrained network, in either job's recipe."""

from typing import Literal, Self

from pydantic import Field

from fgvc_dask.methods.descriptors import network
from fgvc_dask.recipes.dense import OBJECT_SHARE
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

    def with_model(self, name: str) -> Self:
        return self.model_copy(update={"model": name, "revision": None})


class Network(Pretrained):
    """A classifier's descriptor: the network's class token."""

    kind: Literal["network"]
    view: Literal["whole", "object"] = "whole"
    size: int = Field(default=224, ge=32, le=2048)

    @property
    def length(self) -> int:
        return self.load().width

    @property
    def most(self) -> int:
        """A bound on the number of one image's descriptors."""
        return 1

    @property
    def dtype(self) -> str:
        return "float32"

    @property
    def keep(self) -> str:
        return "sample"

    @property
    def needs_map(self) -> bool:
        """A network finds the object by itself."""
        return False

    @property
    def enough_pixels(self) -> float:
        return self.size**2 / OBJECT_SHARE if self.view == "object" else self.size**2
