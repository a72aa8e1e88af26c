"""Pictures that are embedded in a page."""

import base64
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.methods.segmentation.superpixels import shrink
from fgvc_dask.storage import pictures
from fgvc_dask.storage.images import Image

SIDE = 192
Item = TypeVar("Item")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Tile:
    name: str
    source: str  #: a data URL, or empty if the picture cannot be drawn here
    caption: str = ""
    flagged: bool = False


def pixels(image: Image, side: int = SIDE) -> np.ndarray:
    return shrink(image.load(side**2 / 2).rgb, side)


def embed(draw: Callable[[], np.ndarray], side: int = SIDE) -> str:
    """A drawing as a data URL. A store may have been copied away from its images."""
    try:
        jpeg = pictures.encode(shrink(draw(), side), "JPEG")
    except Error:
        return ""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def each(function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    """Decoding frees the interpreter, so a few threads share it out."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))
