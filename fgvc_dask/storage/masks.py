"""Masks as the store packs them, and as PNG files in folders laid out like the images'."""

import logging
import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.storage import files, pictures
from fgvc_dask.storage.images import Image

_TRUTH_SUFFIXES = (".png", ".PNG", ".bmp", ".tif", ".tiff", ".jpg")
log = logging.getLogger(__name__)


def unpack_mask(bits: np.ndarray, image: Image) -> np.ndarray:
    """An image's row of ``masks/bits``, as bool (height, width)."""
    mask = np.unpackbits(bits, count=image.height * image.width)
    return mask.view(bool).reshape(image.height, image.width)


def mask_stems(images: Sequence[Image]) -> list[str]:
    """Each image's path from a folder of masks, without ``.png``.

    Images that differ only in their suffix keep it, so that none is given another's mask.
    """
    stems = [posixpath.splitext(image.name)[0] for image in images]
    uses = Counter(map(_folded, stems))
    taken = {_folded(stem) for stem in stems if uses[_folded(stem)] == 1}
    for row, image in enumerate(images):
        if uses[_folded(stems[row])] > 1:
            stems[row] = image.name
            while _folded(stems[row]) in taken:
                stems[row] += "_"
            taken.add(_folded(stems[row]))
            log.warning("%s shares its stem, so its mask is %s.png", image.name, stems[row])
    return stems


def write_mask(folder: str, stem: str, mask: np.ndarray) -> None:
    files.write(f"{folder}/{stem}.png", pictures.encode(mask * np.uint8(255), "PNG"))


def write_cutout(folder: str, stem: str, rgb: np.ndarray, mask: np.ndarray) -> None:
    """Write the object on transparency. What is cut away is erased, and not merely hidden."""
    rgba = np.dstack([rgb, np.full(mask.shape, 255, np.uint8)]) * mask[..., None]
    files.write(f"{folder}/{stem}.png", pictures.encode(rgba, "PNG"))


def read_truth(folder: str, stem: str, shape: tuple[int, ...]) -> np.ndarray:
    """A true mask, white (or 1) on the object. Raises `UnreadableImage` if it is of no use."""
    for suffix in _TRUTH_SUFFIXES:
        try:
            level = pictures.decode(files.read(f"{folder}/{stem}{suffix}")).rgb
        except FileNotFoundError:
            continue
        if level.shape[:2] != shape:
            raise UnreadableImage("its true mask has another size")
        level = np.maximum(np.maximum(level[..., 0], level[..., 1]), level[..., 2])
        return level > level.max() // 2
    raise UnreadableImage(f"there is no {folder}/{stem}.png")


def check_folders(root: str, written: Sequence[str], truth: str) -> None:
    """Refuse folders in which one file would replace another."""
    given = filter(None, (root, *written, truth))
    named = [folder if files.is_url(folder) else os.path.realpath(folder) for folder in given]
    if len(set(named)) < len(named):
        raise Error("The images, masks, cut-outs and truth each need a folder of their own.")
    for folder in written:
        if (found := files.entry(folder)) and not found.is_folder:
            raise Error(f"{folder} is a file: name a folder to write the PNG files into.")
    if truth and not files.entries(truth):
        raise Error(f"{truth} has no true masks: check the path.")


def check_targets(folders: Sequence[str], stems: Sequence[str], images: Sequence[Image]) -> None:
    """Refuse to write over an image."""
    inputs = {image.path for image in images}
    for target in (f"{folder}/{stem}.png" for folder in folders for stem in stems):
        if target in inputs:
            raise Error(f"Writing {target} would replace an image: choose another folder.")


def _folded(name: str) -> str:
    """As a file system that ignores case would see it."""
    return unicodedata.normalize("NFC", name).casefold()
