"""The settings that name a pretrained network, in either job's recipe."""

from pathlib import PureWindowsPath
from typing import Any, Literal, Self

from pydantic import Field

from fgvc_dask.methods import covariances
from fgvc_dask.networks import network, runtime, sources
from fgvc_dask.recipes.dense import OBJECT_SHARE
from fgvc_dask.recipes.loading import Settings

_ARITHMETIC_VERSION = 1
POOLED_DEPTHS = (1 / 2, 2 / 3, 5 / 6)  #: the layers that covariances are taken after


class Pretrained(Settings):
    model: str = sources.DEFAULT_MODEL
    revision: str | None = None  #: found when a run starts, if it is not given
    #: Likewise. A stored recipe that has none ran in floating point.
    precision: runtime.Precision | None = None

    def with_model(self, name: str) -> Self:
        """For a new run with another network."""
        revision = self.revision if name == self.model else None
        return self.model_copy(update={"model": name, "revision": revision})

    def pinned(self) -> Self:
        """For a new run: fetched, and fixed so that every worker loads the same.

        This downloads whatever is named, so it is for the user's own recipe, never a stored one.
        """
        model, revision = sources.pin(self.model, self.revision)
        precision = self.precision or runtime.fastest_precision()
        fixed = {"model": model, "revision": revision, "precision": precision}
        return self.model_copy(update=fixed)

    def found_at(self, name: str) -> Self:
        """A stored recipe's network, fetched from where the user says. It must be the same one."""
        model = sources.find(name, self.model, self.revision or "main")
        return self.model_copy(update={"model": model})

    def portable(self) -> Self:
        """For an exported file: a folder is known by its own name and its digest, not its path."""
        if not self._is_folder:
            return self
        name = PureWindowsPath(self.model).name  # which takes either kind of slash
        return self.model_copy(update={"model": name})

    def identity(self) -> dict[str, Any]:
        """For keys: all that results depend on. A folder's place is no part of that."""
        settings = self.model_dump(mode="json", exclude={"model"} if self._is_folder else None)
        return settings | {"arithmetic": _ARITHMETIC_VERSION}

    def load(self) -> network.Network:
        return network.load(self.model, self.revision, self.precision or "float32")

    @property
    def width(self) -> int:
        return network.architecture_of(self.model, self.revision).width

    @property
    def patch_size(self) -> int:
        return network.architecture_of(self.model, self.revision).patch_size

    @property
    def _is_folder(self) -> bool:
        return sources.is_digest(self.revision or "")


class Network(Pretrained):
    """A classifier's descriptor: one vector from what the network sees."""

    kind: Literal["network"]
    view: Literal["whole", "object"] = "whole"
    size: int = Field(default=224, ge=32, le=2048)
    square: bool = True  #: otherwise a view keeps its shape, with as many pixels as the square
    glance: int = Field(default=224, ge=32, le=2048)  #: the size at which the object is found
    share: float = Field(default=1.0, gt=0, le=1)  #: of the object's patches, that enter
    pooling: Literal["class", "covariance"] = "class"

    @property
    def length(self) -> int:
        if self.pooling == "class":
            return self.width
        return len(POOLED_DEPTHS) * covariances.pooled_length(self.width)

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
