"""The settings of a channel: descriptor → projection → encoder → classifier."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fgvc_dask.recipes.dense import Colour, Dense, Sift
from fgvc_dask.recipes.loading import Settings
from fgvc_dask.recipes.pretrained import Network

MAX_VECTOR = 2**19
_LARGEST_GROWN_PENALTY = 1.0
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]  # it names a folder
Descriptor = Sift | Colour | Network


class Channel(Settings):
    name: Name
    descriptor: str
    projection: Literal["pca", "cca", "pcca", "none"] = "pca"
    dimensions: int = Field(default=64, ge=1)
    alpha: float = Field(default=0.1, ge=0)
    beta: float = Field(default=0.01, gt=0, lt=1)
    position: bool = False
    odd: bool = False
    encoder: Literal["fisher", "words", "none"] = "fisher"
    components: int = Field(default=32, ge=1, le=8192)
    balance: float = Field(default=0, ge=0, le=1)
    classifier: Literal["logistic", "ridge", "discriminant"] = "logistic"
    penalty: float | None = Field(default=None, gt=0)  #: by default, chosen on held-out images
    penalty_per_image: float | None = Field(default=None, gt=0)

    @property
    def is_fitted(self) -> bool:
        """Whether it has a projection and a codebook to learn."""
        return self.projection != "none"

    @property
    def is_supervised(self) -> bool:
        """Whether its vectors depend on the training images' labels."""
        return self.projection in ("cca", "pcca")

    @property
    def tells_looks(self) -> bool:
        """Whether similar pictures have similar vectors, whatever their labels and their facing."""
        return not self.is_supervised and not self.odd

    @property
    def encoding(self) -> dict[str, Any]:
        """The settings that its vectors depend on."""
        return self.model_dump(exclude={"classifier", "penalty", "penalty_per_image"})

    def penalty_for(self, images: int) -> float | None:
        """To train on so many, unless it is to be chosen on held-out images."""
        if self.penalty or not self.penalty_per_image:
            return self.penalty
        return min(self.penalty_per_image * images, _LARGEST_GROWN_PENALTY)

    def vector_length(self, descriptor: Descriptor) -> int:
        if not self.is_fitted:
            return descriptor.length
        if self.encoder == "words":
            return self.components
        return 2 * self.components * (self.dimensions + 2 * self.position)

    def mismatch(self, descriptor: Descriptor) -> str | None:
        """Why the channel cannot take this descriptor, if it cannot."""
        if self.balance and self.encoder != "fisher":
            return "has a balance, which only Fisher vectors take"
        if self.odd and (self.projection, self.encoder) != ("pca", "fisher"):
            return "is odd, which only Fisher vectors after PCA can be"
        if self.odd and (not isinstance(descriptor, Dense) or descriptor.mirror):
            return "is odd, so needs a descriptor with mirror = false"
        direct = self.projection == "none", self.encoder == "none"
        if descriptor.most == 1:
            return (
                None if all(direct) else 'takes a network, so needs projection and encoder "none"'
            )
        if any(direct):
            return "takes many descriptors an image, so needs a projection and an encoder"
        if isinstance(descriptor, Dense) and self.dimensions > descriptor.length:
            return f"asks for {self.dimensions} dimensions of a descriptor of {descriptor.length}"
        if self.encoder == "fisher" and 2 * self.dimensions * self.components > MAX_VECTOR:
            return f"has dimensions and components that give a vector of over {MAX_VECTOR:,} values"
        return None
