"""From an image file, however it was saved, to the uint8 sRGB pixels that a viewer shows.

Libraries that only some formats need are imported when such a file is met.
"""

import io
import itertools
import json
import math
import re
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from fgvc_dask.errors import OutOfMemory, UnreadableImage
from fgvc_dask.storage import limits
from fgvc_dask.storage.depths import to_bytes
from fgvc_dask.storage.profiles import to_srgb

SUFFIXES = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm",
    ".png", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
RAW_SUFFIXES = (
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef",
    ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf",
    ".srw", ".x3f",
)  # fmt: skip
# AVIF comes before HEIF, whose decoder would claim the files that are branded as either.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)  #: the EXIF orientations that swap width and height
_JPEG_END = b"\xff\xd9"
_MARKER_AFTER_SCANS = re.compile(rb"\xff[^\x00\xc4\xd0-\xd7\xda\xdd\xff]")
_PIXELS_PER_BAND = 2**22
_DECODER_BYTES_PER_PIXEL = 8
_users_image = threading.Lock()  # which may be given twice, and cannot load on two threads

if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit would refuse some cameras' pictures
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.MAX_PIXELS)


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray  #: uint8 (H, W, 3), upright, and perhaps reduced
    width: int  #: upright, at full size
    height: int


class PictureFile:
    """An image file's bytes, which are decoded once for pictures of any sizes.

    The format is told from the content. Transparent pixels are shown on white.
    """

    def __init__(self, data: bytes) -> None:
        if not data:
            raise UnreadableImage("the file is empty")
        if len(data) > limits.MAX_BYTES:
            raise UnreadableImage(limits.FILE_TOO_LARGE)
        with _failures_as_reasons():
            opened: Any = _open(data)
        self._data, self._image = data, opened
        self.pixels = math.prod(self._image.size)
        self.is_jpeg = self._image.format in ("JPEG", "MPO")
        self._scans_start = opened.fp.tell() if self.is_jpeg else 0
        self._size: tuple[int, int] | None = None  # upright, once it is decoded
        self._made: dict[tuple[int, bool], np.ndarray] = {}

    def picture(self, reduction: int = 1, *, srgb: bool = True) -> Picture:
        """With its sides divided by a power of two. A JPEG gives none finer than its first.

        Without ``srgb``, the file's colour profile is not applied.
        """
        with _failures_as_reasons():
            self._size = self._size or self._decode(reduction)
            if (reduction, srgb) not in self._made:
                so_far = round(max(self._size) / max(self._image.size))
                self._made[reduction, srgb] = _rgb(self._image, max(reduction // so_far, 1), srgb)
        return Picture(self._made[reduction, srgb], *self._size)

    def jpeg_essence(self) -> bytes:
        """All of a JPEG that its pixels depend on, at any size: no date, caption or thumbnail."""
        with _failures_as_reasons():
            header: Any = Image.open(io.BytesIO(self._data), formats=["JPEG"])
            tables = itertools.chain.from_iterable(header.quantization.values())
            numbers = [*header.size, _orientation(header), *tables]
        scans = self._data[self._scans_start :].partition(_JPEG_END)[0]
        return json.dumps(numbers).encode() + (header.info.get("icc_profile") or b"") + scans

    def _decode(self, reduction: int) -> tuple[int, int]:
        if self.is_jpeg:
            size = self._image.size
            image = _load_jpeg(self._image, self._data, self._scans_start, reduction)
        else:
            image = _load(self._image)
            size = image.size
        self._image, size = _upright(image, size)
        return size


def decode(data: bytes, enough_pixels: float = math.inf) -> Picture:
    """Decode a file, halving its sides for as long as ``enough_pixels`` remain."""
    file = PictureFile(data)
    return file.picture(reduction_for(file.pixels, enough_pixels))


def reduction_for(pixels: float, enough_pixels: float) -> int:
    """The largest power of two that an image's sides can be divided by."""
    factor = 1
    while pixels >= enough_pixels * (2 * factor) ** 2:
        factor *= 2
    return factor


def from_object(item: Any, enough_pixels: float = math.inf) -> Picture:
    """The picture in an array, a PIL image, an image file's bytes or an open binary file."""
    if isinstance(item, Image.Image):
        return _from_pillow(item, enough_pixels)
    if isinstance(item, bytes | bytearray | memoryview):
        return decode(bytes(item), enough_pixels)
    if hasattr(item, "read"):
        return decode(file_contents(item), enough_pixels)
    try:
        pixels = np.asarray(item)
    except TypeError, ValueError:
        raise UnreadableImage(f"expected pixels, not this {type(item).__name__}") from None
    return from_array(pixels, enough_pixels)


def from_array(pixels: np.ndarray, enough_pixels: float = math.inf) -> Picture:
    """The picture that a file of these pixels would give: grey, RGB or RGBA, of any depth."""
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise UnreadableImage(f"expected pixels (H, W), (H, W, 3) or (H, W, 4), not {pixels.shape}")
    if pixels.dtype.kind not in "buif":
        raise UnreadableImage(f"expected pixels that are numbers, not {pixels.dtype}")
    with _failures_as_reasons():
        image = _eight_bit(pixels)
        reduction = reduction_for(math.prod(image.size), enough_pixels)
        return Picture(_rgb(image, reduction), *image.size)


def looks_like_image(start: bytes) -> bool:
    """Whether a file that starts with these bytes claims a format that `decode` reads."""
    Image.init()
    return any((accept := Image.OPEN[name][1]) and accept(start) for name in _formats(start))


def encode(pixels: np.ndarray, file_format: str) -> bytes:
    """A PNG or JPEG file of uint8 grey, RGB or RGBA pixels."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, compress_level=3)
    return buffer.getvalue()


@contextmanager
def _failures_as_reasons() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of damaged metadata, which is not needed
            yield
    except UnreadableImage:
        raise
    except Image.UnidentifiedImageError:
        raise UnreadableImage("not an image in a known format") from None
    except Image.DecompressionBombError:
        raise limits.too_many_pixels() from None
    except MemoryError:
        raise OutOfMemory from None
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(f"truncated or damaged ({error})") from None


def file_contents(file: Any) -> bytes:
    """All of an open file, wherever it had been read or written to, as Pillow takes one."""
    if isinstance(file, io.TextIOBase):
        raise UnreadableImage('the file is open as text, so open it with "rb"')
    with suppress(AttributeError, OSError, ValueError):  # a stream cannot go back
        file.seek(0)
    try:
        return file.read()
    except (OSError, ValueError) as error:
        raise UnreadableImage(f"the file cannot be read ({error})") from None


@contextmanager
def _blaming_memory(pixels: int) -> Iterator[None]:
    """Some decoders call it damage when they run out of memory. So after a failure, ask for as
    much as this many pixels need, which raises MemoryError if that was the cause."""
    try:
        yield
    except Exception:
        np.empty(_DECODER_BYTES_PER_PIXEL * pixels, np.uint8)
        raise


def _from_pillow(image: Image.Image, enough_pixels: float) -> Picture:
    with _failures_as_reasons():
        limits.check_size(math.prod(image.size))
        with _users_image:
            image = _load(image)
        image, size = _upright(image, image.size)
        return Picture(_rgb(image, reduction_for(math.prod(size), enough_pixels)), *size)


def _formats(start: bytes) -> tuple[str, ...]:
    if start[4:8] != b"ftyp":
        return _FORMATS
    import pi_heif

    pi_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")


def _open(data: bytes) -> Image.Image:
    """An image within the limits. Most kinds are not yet decoded."""
    if data.startswith(_TIFF_STARTS):
        from fgvc_dask.storage.tiffs import read_tiff

        return read_tiff(data)
    is_webp = data[8:12] == b"WEBP"  # which takes its memory at once, before its size is known
    with _blaming_memory(limits.MAX_WEB_PIXELS if is_webp else 0):
        image = Image.open(io.BytesIO(data), formats=_formats(data))
    for_web = image.format in ("WEBP", "AVIF")
    most_pixels = limits.MAX_WEB_PIXELS if for_web else limits.MAX_PIXELS
    limits.check_size(math.prod(image.size), most_pixels=most_pixels)
    if image.format == "PNG" and data[24] == 16:  # the header's bits a sample
        return _deep_png(image, data)
    return image


def _deep_png(image: Image.Image, data: bytes) -> Image.Image:
    """Pillow would keep only the high bytes, which hold little of 12-bit data."""
    import imagecodecs

    pixels = math.prod(image.size)
    bands = len(image.getbands()) + ("transparency" in image.info)
    limits.check_size(pixels, sample_bytes=2 * bands * pixels)
    return _with_metadata(_eight_bit(imagecodecs.png_decode(data)), image)


def _load(image: Image.Image) -> Image.Image:
    """The image, decoded to 8 bits a sample."""
    with _blaming_memory(math.prod(image.size)):
        image.load()
    if image.mode.startswith(("I", "F")):
        return _with_metadata(_eight_bit(np.asarray(image)), image)
    return image


def _load_jpeg(image: Any, data: bytes, scans_start: int, reduction: int) -> Image.Image:
    """Decode at up to an eighth of the size, which JPEG does quickly."""
    small = max(image.width // reduction, 1), max(image.height // reduction, 1)
    with suppress(OSError):
        image.draft(None, small)
        return _load(image)
    image.close()
    ended = Image.open(io.BytesIO(_with_end_marker(data, scans_start)), formats=["JPEG"])
    ended.draft(None, small)
    return _load(ended)


def _with_end_marker(jpeg: bytes, scans_start: int) -> bytes:
    """Mend a file that lacks only its end marker: no pixel of it depends on what comes next."""
    after = _MARKER_AFTER_SCANS.search(jpeg, scans_start)
    scans = jpeg[: after.start()] if after else jpeg
    checksums = set()
    for filler in (b"", bytes(range(85, 255))):
        with Image.open(io.BytesIO(scans + filler + _JPEG_END), formats=["JPEG"]) as trial:
            checksums.add(zlib.crc32(_load(trial).tobytes()))
    if len(checksums) > 1:
        raise UnreadableImage("truncated or damaged (some of its pixels are missing)")
    return scans + _JPEG_END


def _eight_bit(pixels: np.ndarray) -> Image.Image:
    """From grey or RGB samples, with or without alpha."""
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.dtype == np.uint8 or pixels.shape[2:] in ((), (3,)):
        return Image.fromarray(to_bytes(pixels))
    colour = to_bytes(pixels[..., :-1])
    alpha = to_bytes(pixels[..., -1:], keep_contrast=False)
    return Image.fromarray(np.concatenate([colour, alpha], axis=2))


def _with_metadata(image: Image.Image, original: Image.Image) -> Image.Image:
    image.info = {name: value for name, value in original.info.items() if name != "transparency"}
    return image


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # the pixels are sound, whatever is wrong with the tags
        return 1


def _upright(image: Image.Image, size: tuple[int, int]) -> tuple[Image.Image, tuple[int, int]]:
    """The image turned as its EXIF says, and what that makes of its full size."""
    orientation = _orientation(image)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    return image, size[::-1] if orientation in SIDEWAYS else size


def _rgb(image: Image.Image, reduction: int, srgb: bool = True) -> np.ndarray:
    """A large image goes a band of rows at a time, since each step makes a copy."""
    profile = image.info.get("icc_profile") if srgb else None
    width, height = image.size
    band_height = max(_PIXELS_PER_BAND // (width * reduction), 1) * reduction
    if height <= band_height:
        return _shown(image, reduction, profile)
    rgb = np.empty((math.ceil(height / reduction), math.ceil(width / reduction), 3), np.uint8)
    for top in range(0, height, band_height):
        band = image.crop((0, top, width, min(top + band_height, height)))
        rows = slice(top // reduction, (top + band_height) // reduction)
        rgb[rows] = _shown(band, reduction, profile)
    return rgb


def _shown(image: Image.Image, reduction: int, profile: bytes | None) -> np.ndarray:
    if image.mode == "La":
        image = image.convert("LA")
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.mode == "CMYK" and profile:
        mode = "CMYK"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode != mode:
        image = image.convert(mode)
    if reduction > 1:
        image = image.reduce(reduction)
    return np.asarray(to_srgb(image, profile))
