"""TIFF files as instruments and editors save them: deep, signed, in planes or in many bands."""

import io
import logging
import math
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from fgvc_dask.errors import RAW_FILE, UnreadableImage
from fgvc_dask.storage.depths import to_bytes
from fgvc_dask.storage.limits import check_size

_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR_BANDS = dict.fromkeys(_GREYS, 1) | {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
#: Red, green, blue, grey, cyan, magenta and yellow, in which ImageJ shows channels.
_STAINS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0))
_USUAL_COMPRESSIONS = (*range(1, 9), 32771, 32773, 32946)  # none, fax, LZW, JPEG, zip and PackBits
_READ_BYTES = 2**24

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks name no file


def read_tiff(data: bytes) -> Image.Image:
    """The first picture. One of a plain kind is left to Pillow, and is not yet decoded."""
    # An OME-TIFF can name other files, which are not to be opened.
    with tifffile.TiffFile(io.BytesIO(data), _multifile=False) as tiff:
        page = tiff.pages.first
        if page.is_dng or data[8:10] == b"CR" or (page.is_reduced and page.subifds):
            raise UnreadableImage(RAW_FILE)
        channels = _channel_pages(tiff)
        check_size(page.imagewidth * page.imagelength, page.nbytes * max(len(channels), 1))
        if channels:
            image = _composite(channels, _stains(tiff))
        elif _is_plain(page):
            return _opened_by_pillow(data)
        else:
            image = _picture(page)
        image.info["icc_profile"] = page.tags.valueof("InterColorProfile")
        image.getexif()[ExifTags.Base.Orientation] = page.tags.valueof("Orientation", 1)
        return image


def _is_plain(page: Any) -> bool:
    if page.photometric not in _COLOUR_BANDS:  # such as a palette, YCbCr or Lab
        return True
    shallow = page.bitspersample in (1, 2, 4, 8) and page.dtype.kind in "bu"
    no_more_bands = page.samplesperpixel == _COLOUR_BANDS[page.photometric]
    return shallow and no_more_bands and page.compression in _USUAL_COMPRESSIONS


def _opened_by_pillow(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=["TIFF"])
    except Image.UnidentifiedImageError:
        raise UnreadableImage("a TIFF that is damaged, or in an unusual colour space") from None


def _picture(page: Any) -> Image.Image:
    if page.dtype is None or page.dtype.kind == "c":
        raise UnreadableImage("a TIFF whose samples are not real numbers")
    samples = _samples(page)
    alpha_band, alpha_kind = _alpha(page)
    colour_bands = _COLOUR_BANDS[page.photometric]
    if colour_bands == 1:  # further bands, as of a multispectral camera, are green and blue
        colour_bands = min(alpha_band or page.samplesperpixel, 3)
    is_ink = page.photometric == PHOTOMETRIC.SEPARATED
    colour = to_bytes(samples[..., :colour_bands], keep_contrast=not is_ink)
    alpha = to_bytes(samples[..., alpha_band], keep_contrast=False) if alpha_band else None
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = 255 - colour
    del samples

    bands = [Image.fromarray(colour[..., band]) for band in range(colour_bands)]
    if colour_bands == 2:
        bands.append(Image.new("L", bands[0].size))
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[len(bands)]
    if alpha is not None and not is_ink:  # where there is no ink, the paper is white already
        bands.append(Image.fromarray(alpha))
        mode += "a" if alpha_kind == EXTRASAMPLE.ASSOCALPHA else "A"
    del colour, alpha
    return Image.merge(mode, bands)


def _samples(page: Any) -> np.ndarray:
    """A page's values as (H, W, bands), whether the file keeps bands together or apart."""
    five_axes = page.asarray(squeeze=False, maxworkers=1, buffersize=_READ_BYTES)
    planes = five_axes[:, 0]  # the first of any depth
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _alpha(page: Any) -> tuple[int, int]:
    """The band that the file calls alpha, or 0 for none, and its kind."""
    kinds = page.extrasamples
    if not kinds and page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4:
        kinds = (EXTRASAMPLE.UNASSALPHA,)  # as libtiff takes it
    for band, kind in enumerate(kinds, start=page.samplesperpixel - len(kinds)):
        if kind in _ALPHAS:
            return band, kind
    return 0, EXTRASAMPLE.UNSPECIFIED


def _channel_pages(tiff: Any) -> list:
    """A page for each channel of a microscope's stack, at its first depth and time."""
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return []
    series = tiff.series[0]
    if series.kind == "generic" and (tiff.imagej_metadata or {}).get("channels", 1) > 1:
        raise UnreadableImage("truncated or damaged (some of its channels are missing)")
    if "C" not in series.axes.partition("Y")[0] or series.keyframe.samplesperpixel > 1:
        return []
    axis = series.axes.index("C")
    stride = math.prod(series.shape[axis + 1 : -2])
    pages = [series[channel * stride] for channel in range(series.shape[axis])]
    return [page for page in pages if page is not None]


def _stains(tiff: Any) -> np.ndarray:
    """Each channel's colour: the file's own, unless it shows them all alike."""
    tables = (tiff.imagej_metadata or {}).get("LUTs", [])
    own = np.array([table[:, -1] / 255 for table in tables if np.ndim(table) == 2])
    return own if len(np.unique(own, axis=0)) > 1 else np.array(_STAINS)


def _composite(channels: list, stains: np.ndarray) -> Image.Image:
    """Each channel in its colour, and with its own contrast."""
    rgb = np.zeros((3, *channels[0].shape), np.uint8)
    for number, page in enumerate(channels):
        levels = to_bytes(page.asarray(maxworkers=1))
        for plane, share in zip(rgb, stains[number % len(stains)], strict=True):
            tint = np.rint(np.arange(256) * share).astype(np.uint8)
            np.maximum(plane, tint[levels], out=plane)
    return Image.merge("RGB", [Image.fromarray(plane) for plane in rgb])
