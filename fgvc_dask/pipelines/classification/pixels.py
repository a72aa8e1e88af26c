"""The pixels that a classifier is shown of an image."""

import numpy as np

from fgvc_dask.errors import UnreadableImage
from fgvc_dask.methods import views
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.pictures import Picture
from fgvc_dask.storage.scratch import Scratch


def load_pixels(image: Image, enough_pixels: float, scratch: Scratch | None = None) -> np.ndarray:
    return in_box(image, image.load(enough_pixels, scratch))


def in_box(image: Image, picture: Picture) -> np.ndarray:
    """The picture, cropped to the image's box if it has one."""
    if not image.has_box:
        return picture.rgb
    x, y, across, down = image.box
    left, right = max(x / picture.width, 0), min((x + across) / picture.width, 1)
    top, bottom = max(y / picture.height, 0), min((y + down) / picture.height, 1)
    if left >= right or top >= bottom:
        raise UnreadableImage(f"its box lies outside its {picture.width} × {picture.height} pixels")
    return views.crop(picture.rgb, (left, top, right, bottom))
