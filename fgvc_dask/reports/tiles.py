"""Pictures that are embedded in a page."""

import base64
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.methods.views import shrink
from fgvc_dask.storage import pictures
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.store import Store

SIDE = 192


@dataclass(frozen=True)
class Tile:
    name: str
    source: str  #: a data URL, or empty if the picture cannot be drawn here
    caption: str = ""
    flagged: bool = False


def picture(store: Store, image: Image, enough_pixels: float) -> pictures.Picture:
    """One of a store's images, if the store can vouch for it: it may be someone else's."""
    found = image.load_vouched(store.location, enough_pixels)
    if (found.width, found.height) != (image.width, image.height):
        raise UnreadableImage("the store has another size for it")
    return found


def pixels(store: Store, image: Image, side: int = SIDE) -> np.ndarray:
    return shrink(picture(store, image, side**2 / 2).rgb, side)


def embed(draw: Callable[[], np.ndarray], side: int = SIDE) -> str:
    """A drawing as a data URL. A store may have been copied away from its images."""
    try:
        jpeg = pictures.encode(shrink(draw(), side), "JPEG")
    except Error:
        return ""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def each[Item, Made](function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    """Decoding frees the interpreter, so a few threads share it out."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))
