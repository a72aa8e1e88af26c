"""Masks as the store packs them, and as plain PNG files."""

import numpy as np

from fgvc_dask.storage import files, pictures
from fgvc_dask.storage.images import Image


def unpack_mask(bits: np.ndarray, image: Image) -> np.ndarray:
    """An image's row of ``masks/bits``, as bool (height, width)."""
    mask = np.unpackbits(bits, count=image.height * image.width)
    return mask.view(bool).reshape(image.height, image.width)


def write_mask(folder: str, stem: str, mask: np.ndarray) -> None:
    """Write a mask as a user would, for sample data. A command's own go through `Outputs`."""
    files.write(f"{folder}/{stem}.png", pictures.encode(mask * np.uint8(255), "PNG"))
