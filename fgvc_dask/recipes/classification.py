"""The settings of a classifier. ``docs/recipes.md`` explains each."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.grid import CELLS
from fgvc_dask.methods.views import MAX_ASPECT
from fgvc_dask.recipes.loading import RecipeSource, Settings, load_recipe
from fgvc_dask.recipes.pretrained import Pretrained

MAX_DESCRIPTORS = 2_000_000  #: for one image
MAX_VECTOR = 2**19
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]  # it names a folder


class Dense(Settings):
    """Descriptors on a grid."""

    view: Literal["whole", "object"] = "whole"
    pixels: int = Field(default=50_000, ge=256, le=16_000_000)
    scales: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(default=(1.0,), min_length=1)
    step: int = Field(default=4, ge=1)
    bin_size: int = Field(default=4, ge=1)
    mirror: bool = True
    keep: Literal["sample", "all"] = "sample"

    @property
    def most(self) -> int:
        """A bound on the number of one image's descriptors."""
        sides = [math.sqrt(self.pixels) * scale / self.step for scale in self.scales]
        return math.ceil(sum(side**2 + MAX_ASPECT * side + 1 for side in sides))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        shortest = int(math.sqrt(self.pixels / MAX_ASPECT) * min(self.scales))
        if shortest <= (CELLS - 1) * self.bin_size:
            raise ValueError("bin_size is too large for so few pixels at the smallest scale")
        if self.most > MAX_DESCRIPTORS:
            raise ValueError(f"pixels and step give over {MAX_DESCRIPTORS:,} descriptors an image")
        return self


class Sift(Dense):
    kind: Literal["sift"]
    colour: Literal["rgb", "opponent", "grey"] = "rgb"
    blur: float = Field(default=1.0, ge=0, le=50)
    normalisation: Literal["root", "lowe"] = "root"
    floor: float = Field(default=3.0, ge=0)

    @property
    def length(self) -> int:
        return sift.LENGTH * (1 if self.colour == "grey" else 3)


class Colour(Dense):
    kind: Literal["colour"]

    @property
    def length(self) -> int:
        return colour.LENGTH


class Network(Pretrained):
    """One descriptor an image: a pretrained network's class token."""

    kind: Literal["network"]
    view: Literal["whole", "object"] = "whole"
    size: int = Field(default=224, ge=32, le=2048)


Descriptor = Sift | Colour | Network


class Channel(Settings):
    name: Name
    descriptor: str
    projection: Literal["pca", "cca", "pcca", "none"] = "pca"
    dimensions: int = Field(default=64, ge=1)
    alpha: float = Field(default=0.1, ge=0)
    beta: float = Field(default=0.01, gt=0, lt=1)
    position: bool = False
    encoder: Literal["fisher", "words", "none"] = "fisher"
    components: int = Field(default=32, ge=1, le=8192)
    balance: float = Field(default=0, ge=0, le=1)
    classifier: Literal["logistic", "ridge"] = "logistic"
    penalty: float | None = Field(
        default=None, gt=0
    )  #: chosen on validation data, if it is not given


class Recipe(Settings):
    descriptors: dict[Name, Annotated[Descriptor, Field(discriminator="kind")]]
    channels: tuple[Channel, ...] = Field(min_length=1)
    fusion: Literal["learned", "product"] = "learned"

    @property
    def used(self) -> dict[str, Descriptor]:
        """The descriptors that some channel takes."""
        return {c.descriptor: self.descriptors[c.descriptor] for c in self.channels}

    @model_validator(mode="after")
    def _channels_fit(self) -> Self:
        names = [channel.name for channel in self.channels]
        for channel in self.channels:
            problem = "has the name of another" if names.count(channel.name) > 1 else None
            if problem := problem or _mismatch(channel, self.descriptors):
                raise ValueError(f"the channel {channel.name} {problem}")
        return self


def _mismatch(channel: Channel, descriptors: dict[str, Descriptor]) -> str | None:
    descriptor = descriptors.get(channel.descriptor)
    if descriptor is None:
        return f"takes {channel.descriptor!r}, which is not one of {', '.join(descriptors)}"
    if channel.balance and channel.encoder != "fisher":
        return "has a balance, which only Fisher vectors take"
    direct = channel.projection == "none", channel.encoder == "none"
    if isinstance(descriptor, Network):
        return None if all(direct) else 'takes a network, so needs projection and encoder "none"'
    if any(direct):
        return "takes many descriptors an image, so needs a projection and an encoder"
    if channel.dimensions > descriptor.length:
        return f"asks for {channel.dimensions} dimensions of a descriptor of {descriptor.length}"
    if channel.encoder == "fisher" and 2 * channel.dimensions * channel.components > MAX_VECTOR:
        return f"has dimensions and components that give a vector of over {MAX_VECTOR:,} values"
    return None


def load(source: RecipeSource) -> Recipe:
    return load_recipe(Recipe, "classification", source)
