"""One image while it is being described. Each view of it is made once."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.part_finder import PartFinder
from fgvc_dask.methods.views import Window


@dataclass(frozen=True)
class Features:
    """One image's descriptors of one kind."""

    values: np.ndarray  #: (n, D)
    xy: np.ndarray  #: (n, 2) as fractions of the window
    weights: np.ndarray  #: (n,) how much each belongs to the object
    window: Window  #: the part of the scene that was described
    #: For a network's one vector: from a direction, to places and their shares of its score.
    explain: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None


class Scene:
    """An image's pixels, cropped to its box if it has one, and what has been made of them."""

    def __init__(
        self,
        rgb: np.ndarray,
        find_object: Callable[[Scene], np.ndarray],
        part_finder: PartFinder | None = None,
    ) -> None:
        self.rgb = rgb
        self._find_object, self._part_finder = find_object, part_finder
        self._made: dict[Hashable, Any] = {}

    def once[Made](self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What ``make`` returned when this key was first asked for."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def scaled(self, window: Window, pixels: int) -> np.ndarray:
        """A window of the image, scaled to about this many pixels."""
        return self.once(
            ("scaled", window, pixels), lambda: views.to_area(views.crop(self.rgb, window), pixels)
        )

    @functools.cached_property
    def object_map(self) -> np.ndarray:
        """uint8 (64, 64), stretched over the image: 255 times the probability of the object."""
        return self._find_object(self)

    @functools.cached_property
    def focus(self) -> tuple[Window, np.ndarray]:
        """The window around the object, and the weight of each place in it."""
        return views.focus(self.object_map)

    @functools.cached_property
    def part(self) -> tuple[Window, np.ndarray]:
        """Likewise, for the object's most telling part."""
        assert self._part_finder
        window, weights = self.focus
        crop = views.crop(self.rgb, window)
        odds = self._part_finder.map(crop, weights)
        return views.part_of(window, weights, odds, views.aspect_of(crop))
