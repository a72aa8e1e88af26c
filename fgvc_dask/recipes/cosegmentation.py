"""The settings of a cosegmentation. ``docs/cosegmentation.md`` explains each."""

from typing import Literal

from pydantic import Field

from fgvc_dask.recipes.loading import RecipeSource, Settings, load_recipe
from fgvc_dask.recipes.pretrained import Pretrained

Method = Literal["group", "tokens", "spinal", "local", "rectangle", "background"]


class Superpixels(Settings):
    size: int = Field(default=256, ge=32, le=1024)  #: the longer side of the image that is cut up
    count: int = Field(default=400, ge=4, le=2000)


class Group(Settings):
    sample: int = Field(
        default=48, ge=1, le=1000
    )  #: the most images that a group's model is fitted on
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
    method: Method = "group"
    superpixels: Superpixels = Superpixels()
    group: Group = Group()
    pairs: Pairs = Pairs()
    network: Network = Network()
    cut: Cut = Cut()

    @property
    def cuts_by_model(self) -> bool:
        return self.method in ("group", "tokens")

    @property
    def matches_pairs(self) -> bool:
        return self.method in ("spinal", "local")


def load(source: RecipeSource) -> Recipe:
    return load_recipe(Recipe, "cosegmentation", source)
