"""The settings of descriptors on a grid. ``docs/recipes.md`` explains each."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.grid import CELLS
from fgvc_dask.methods.views import MAX_ASPECT
from fgvc_dask.recipes.loading import Settings

MAX_DESCRIPTORS = 2_000_000  #: for one image
OBJECT_SHARE = 1 / 6  #: of an image's area: a smaller object is enlarged from a reduced decoding
_SHARES = {"whole": 1, "object": OBJECT_SHARE, "part": 0.4 * OBJECT_SHARE}


class Dense(Settings):
    """Descriptors on a grid."""

    view: Literal["whole", "object", "part"] = "whole"
    pixels: int = Field(default=50_000, ge=256, le=16_000_000)
    scales: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(default=(1.0,), min_length=1)
    pyramid: bool = False
    step: int = Field(default=4, ge=1)
    bin_size: int = Field(default=4, ge=1)
    mirror: bool = True
    keep: Literal["sample", "all"] = "sample"

    @property
    def dtype(self) -> str:
        return "uint8"

    @property
    def needs_map(self) -> bool:
        return self.view != "whole"

    @property
    def enough_pixels(self) -> float:
        """The size past which an image would be shrunk anyway."""
        return self.pixels / _SHARES[self.view]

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
    rotate: bool = False

    @property
    def length(self) -> int:
        return colour.LENGTH
