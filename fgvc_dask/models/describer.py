"""From pixels to descriptors, as a recipe says."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.models import dense_features, network_features
from fgvc_dask.models.saved import Arrays
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.recipes.pretrained import Network


class Finder(Protocol):
    def map(self, rgb: np.ndarray) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""


def finder_from(arrays: Arrays) -> Finder:
    if "parameters" in arrays:
        return ObjectFinder(**arrays)
    from fgvc_dask.methods.foreground import SuperpixelFinder  # slow to import, and seldom needed

    return SuperpixelFinder(**arrays)


@dataclass(frozen=True)
class Describer:
    recipe: Recipe
    #: Unless a network finds the object, or no map is needed.
    foreground: Finder | None = None

    def scene(self, rgb: np.ndarray) -> Scene:
        return Scene(rgb, self._find_object)

    def features(self, scene: Scene, name: str) -> Features:
        """The scene's descriptors of this name, made once however many channels take them."""
        settings = self.recipe.descriptors[name]
        if isinstance(settings, Network):
            return scene.once(name, lambda: network_features.describe_network(scene, settings))
        return scene.once(name, lambda: dense_features.describe_dense(scene, settings))

    def _find_object(self, scene: Scene) -> np.ndarray:
        if self.recipe.foreground:
            return network_features.network_map(scene, self.recipe.networks[self.recipe.foreground])
        assert self.foreground
        return self.foreground.map(scene.rgb)


def description_settings(recipe: Recipe, name: str) -> list:
    """All that a descriptor's values depend on, but for the pixels and the object's map."""
    settings = recipe.descriptors[name]
    if isinstance(settings, Network):
        return [settings.identity(), recipe.enough_pixels, network_features.VERSION]
    return [settings.model_dump(exclude={"keep"}), recipe.enough_pixels, dense_features.VERSION]
