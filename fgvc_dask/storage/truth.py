"""A folder of the user's own masks: the truth to score against, or examples to learn from."""

import hashlib
import io
import posixpath
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import ExifTags, ImageOps
from PIL import Image as Pillow

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.storage import files, limits
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.mask_values import Annotation, interpret, is_cut_out
from fgvc_dask.storage.picture_names import folded, mask_names
from fgvc_dask.storage.pictures import SIDEWAYS

_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm", ".webp", ".jpg", ".jpeg")
_FORMATS = ("PNG", "BMP", "TIFF", "GIF", "PPM", "WEBP", "JPEG")
_WORDS = ("mask", "gt", "seg", "segmentation", "label", "truth", "alpha", "matte", "trimap")
_ENDINGS = ("", *(joint + word for word in _WORDS for joint in "_-."))
_MOST_OF_THE_EDGE = 0.75  # an object that takes more of it, in most masks, is the background
_REMEDY = "save it as a PNG file, white on the object and black elsewhere"


@dataclass(frozen=True, slots=True)
class TrueMask:
    """One file, which has been checked."""

    location: str
    digest: str  #: of the file

    def load(self) -> Annotation:
        data = files.read(self.location)
        if _digest(data) != self.digest:
            raise Error(f"{self.location} changed during the run: run the same command again.")
        return _decode(self.location, data)[0]


@dataclass(frozen=True)
class MaskFolder:
    masks: dict[int, TrueMask]  #: by the row of its image
    unused: list[str]  #: the files that are named after no image

    @classmethod
    def read(cls, folder: Location, images: Sequence[Image]) -> Self:
        """Find each image's mask, and refuse any that is ambiguous or of another size."""
        root = files.absolute(folder)
        by_stem = _files_by_stem(root, images)
        matched = _match(by_stem, images)
        if not matched:
            expected = mask_names([images[0].name], [images[0].path])[0]
            raise Error(
                f"{root} has no mask for any image: check the path, and lay the masks out like "
                f"the images, as in {root}/{expected}."
            )
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
            checked = list(pool.map(_check, matched.values(), (images[row] for row in matched)))
        _check_polarity(checked)
        masks = {row: found.mask for row, found in zip(matched, checked, strict=True)}
        return cls(masks, sorted({*by_stem.values()} - {*matched.values()}))

    def mask_of(self, row: int) -> TrueMask | None:
        return self.masks.get(row)


class _Checked(NamedTuple):
    mask: TrueMask
    edge_share: float  #: of the picture's edge that the object takes; 0 if that raises no doubt


def _files_by_stem(root: str, images: Sequence[Image]) -> dict[str, str]:
    """Of several formats, the one that comes first in `_SUFFIXES`."""
    photographs = {image.path for image in images}
    found = []
    for file in files.walk(root):
        stem, suffix = posixpath.splitext(folded(file.location[len(root) + 1 :]))
        if suffix in _SUFFIXES and file.location not in photographs:
            found.append((_SUFFIXES.index(suffix), stem, file.location))
    return {stem: location for _, stem, location in sorted(found, reverse=True)}


def _match(by_stem: dict[str, str], images: Sequence[Image]) -> dict[int, str]:
    """Each image's file. The exact names go first, so that no image takes another's."""
    names = mask_names([image.name for image in images], [image.path for image in images])
    laid_out = [folded(name).removesuffix(".png") for name in names]
    with_suffix = [folded(image.name) for image in images]
    without_folders = [posixpath.basename(stem) for stem in laid_out]
    free, matched = dict(by_stem), dict[int, str]()
    for stems in (laid_out, with_suffix, without_folders):
        uses = Counter(stems)
        rows = [row for row, stem in enumerate(stems) if uses[stem] == 1]
        for ending in _ENDINGS:
            rows = [row for row in rows if free and row not in matched]
            for row in rows:
                if location := free.pop(stems[row] + ending, None):
                    matched[row] = location
    return dict(sorted(matched.items()))


def _check(location: str, image: Image) -> _Checked:
    data = files.read(location)
    (on_object, sure), by_transparency = _decode(location, data)
    check_size(location, on_object, image.name, _upright_size(image))
    edge = np.ones(on_object.shape, bool)
    edge[1:-1, 1:-1] = False
    edge_share = float(on_object[edge].mean())
    in_doubt = not by_transparency and edge_share > on_object.mean() and (sure & ~on_object).any()
    return _Checked(TrueMask(location, _digest(data)), edge_share if in_doubt else 0.0)


def check_size(location: str, mask: np.ndarray, name: str, size: tuple[int, int] | None) -> None:
    """Refuse a mask that has not its image's ``(width, height)``, if that is known."""
    height, width = mask.shape
    if size and size != (width, height):
        raise Error(
            f"{location} is {width} × {height} pixels, but {name} is {size[0]} × {size[1]}: save "
            "each mask at the size of its upright image."
        )


def _check_polarity(checked: Sequence[_Checked]) -> None:
    worst = max(checked, key=lambda found: found.edge_share)
    usual = np.median([found.edge_share for found in checked])
    if usual > _MOST_OF_THE_EDGE or worst.edge_share == 1:
        raise Error(
            f"{worst.mask.location} looks inverted, as its object takes {worst.edge_share:.0%} of "
            f"the picture's edge: {_REMEDY}, or else make its background transparent."
        )


def _decode(location: str, data: bytes) -> tuple[Annotation, bool]:
    """The mask's meaning, and whether that came from its transparency."""
    try:
        image = Pillow.open(io.BytesIO(data), formats=_FORMATS)
        limits.check_size(image.width * image.height)
        lossy = image.format in ("JPEG", "MPO")
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except Pillow.UnidentifiedImageError:
        raise Error(f"{location} is no picture: {_REMEDY}.") from None
    except Exception as error:  # decoders raise many kinds
        raise Error(f"{location} cannot be read ({error}): {_REMEDY}.") from error
    try:
        return interpret(image, lossy), is_cut_out(image)
    except UnreadableImage as error:
        raise Error(f"{location} is ambiguous, as {error}: {_REMEDY}.") from None


def _upright_size(image: Image) -> tuple[int, int] | None:
    """From the file's header alone. An image that will be left out has none."""
    if image.width or image.error:
        return None if image.error else (image.width, image.height)
    try:
        header = Pillow.open(io.BytesIO(files.read(image.path)), formats=_FORMATS)
        orientation = Pillow.Image.getexif(header).get(ExifTags.Base.Orientation)
    except Exception:  # it is checked again once it has been decoded
        return None
    is_turned = orientation in SIDEWAYS and header.format != "TIFF"  # whose size is upright
    return (header.height, header.width) if is_turned else header.size


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
