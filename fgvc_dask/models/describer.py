"""From pixels to descriptors, as a recipe says."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.methods.part_finder import PartFinder
from fgvc_dask.models import dense_features, network_features
from fgvc_dask.models.saved import Arrays, Named
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.recipes.pretrained import Network


class ObjectMapper(Protocol):
    def map(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""


@dataclass(frozen=True)
class Finders:
    """The small models that a recipe's views need."""

    of_objects: ObjectMapper | None = None  #: unless a pretrained network finds them
    of_parts: PartFinder | None = None

    @staticmethod
    def shipped_arrays(recipe: Recipe) -> Named:
        arrays = {}
        if recipe.needs_map and not recipe.foreground:
            arrays["parameters"] = ["parameter"], ObjectFinder.shipped().parameters
        if any(descriptor.view == "part" for descriptor in recipe.used.values()):
            arrays["part_parameters"] = ["part_parameter"], PartFinder.shipped().parameters
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        if "hidden" in arrays:  # version 0.1's, which is slow to import
            from fgvc_dask.methods.foreground import SuperpixelFinder

            return cls(SuperpixelFinder(**arrays))
        return cls(
            ObjectFinder(arrays["parameters"]) if "parameters" in arrays else None,
            PartFinder(arrays["part_parameters"]) if "part_parameters" in arrays else None,
        )


@dataclass(frozen=True)
class Describer:
    recipe: Recipe
    finders: Finders = field(default_factory=Finders)

    def scene(self, rgb: np.ndarray) -> Scene:
        return Scene(rgb, self._find_object, self.finders.of_parts)

    def features(self, scene: Scene, name: str) -> Features:
        """The scene's descriptors of this name, made once however many channels take them."""
        settings = self.recipe.descriptors[name]
        if isinstance(settings, Network):
            return scene.once(name, lambda: network_features.describe_network(scene, settings))
        return scene.once(name, lambda: dense_features.describe_dense(scene, settings))

    def _find_object(self, scene: Scene) -> np.ndarray:
        if self.recipe.foreground:
            return network_features.network_map(scene, self.recipe.networks[self.recipe.foreground])
        assert self.finders.of_objects
        return self.finders.of_objects.map(scene.rgb)


def description_settings(recipe: Recipe, name: str) -> list:
    """All that a descriptor's values depend on, but for the pixels and the object's map."""
    settings = recipe.descriptors[name]
    if isinstance(settings, Network):
        return [settings.identity(), recipe.enough_pixels, network_features.VERSION]
    return [settings.model_dump(exclude={"keep"}), recipe.enough_pixels, dense_features.VERSION]
