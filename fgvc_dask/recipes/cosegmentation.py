"""The settings of a cosegmentation. ``docs/cosegmentation.md`` explains each."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import Field

from fgvc_dask.errors import Error
from fgvc_dask.recipes.loading import RecipeSource, Settings, load_recipe
from fgvc_dask.recipes.pretrained import Pretrained

MethodName = Literal["group", "tokens", "spinal", "local", "rectangle", "background"]


class Superpixels(Settings):
    size: int = Field(default=256, ge=32, le=1024)  #: the longer side of the image that is cut up
    count: int = Field(default=400, ge=4, le=2000)


class Group(Settings):
    #: The most images that a group's model is fitted on.
    sample: int = Field(default=48, ge=1, le=1000)
    reject_below: float = Field(default=0.5, ge=0, le=1)


class Pairs(Settings):
    partners: int = Field(default=4, ge=2, le=32, multiple_of=2)
    alpha: float = Field(default=0.1, ge=0, le=1)
    matching: Literal["greedy", "exact"] = "greedy"
    threshold: Literal["none", "gap", "otsu"] = "none"


class Network(Pretrained):
    size: int = Field(default=448, ge=56, le=2048)  #: the side of a square with the image's area


class Cut(Settings):
    smoothness: float = Field(default=10.0, ge=0, le=1000)
    iterations: int = Field(default=5, ge=1, le=100)  #: for the methods that use GrabCut


class Recipe(Settings):
    method: MethodName = "group"
    superpixels: Superpixels = Superpixels()
    group: Group = Group()
    pairs: Pairs = Pairs()
    network: Network = Network()
    cut: Cut = Cut()

    @property
    def has_network(self) -> bool:
        return self.method == "tokens"

    def with_network(self, change: Callable[[Network], Network]) -> Self:
        """With a change to its network, if it uses one."""
        if not self.has_network:
            return self
        return self.model_copy(update={"network": change(self.network)})

    def with_model(self, name: str | None) -> Self:
        """For a new run, with the network that the user names."""
        if name is None:
            return self
        if not self.has_network:
            raise Error(f"This recipe uses no network, so not {name}: pass --recipe deep.")
        return self.with_network(lambda network: network.with_model(name))


def load(source: RecipeSource) -> Recipe:
    return load_recipe(Recipe, "cosegmentation", source)
