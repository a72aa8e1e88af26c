"""From a scene to what a pretrained network sees in it."""

import cv2
import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.tokens import Tokens
from fgvc_dask.methods.views import WHOLE, Window
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.recipes.pretrained import Network

VERSION = 1  #: part of the store's keys: raise it when the same settings give other tokens
_GLANCE_SIZE = 224  # at which a network finds the object


def describe_network(scene: Scene, settings: Network) -> Features:
    """The class token. The object is where the network looks in the whole image."""
    window = WHOLE
    if settings.view == "object":
        glance = _look(scene, settings, WHOLE, _GLANCE_SIZE)
        window = views.window_around(glance.objectness() ** 2)
        window = views.squared(window, *scene.rgb.shape[1::-1])
    tokens = _look(scene, settings, window, settings.size)
    return Features(tokens.summary[None], np.full((1, 2), 0.5), np.ones(1), window, tokens)


def network_map(scene: Scene, settings: Network) -> np.ndarray:
    """A scene's `object_map`, from the network."""
    objectness = _look(scene, settings, WHOLE, _GLANCE_SIZE).objectness()
    return np.rint(255 * cv2.resize(objectness, (64, 64))).astype(np.uint8)


def _look(scene: Scene, settings: Network, window: Window, size: int) -> Tokens:
    def run() -> Tokens:
        view = views.resize(views.crop(scene.rgb, window), size, size)
        return settings.load().tokens(view)

    return scene.once((settings.model, settings.revision, window, size), run)
