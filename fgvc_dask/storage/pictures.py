"""From an image file, however it was saved, to the uint8 RGB pixels that a viewer shows."""

import io
import math
import warnings
from dataclasses import dataclass

import cv2
import numpy as np
import pi_heif
from PIL import Image, ImageOps

from fgvc_dask.errors import UnreadableImage

MAX_PIXELS = 250_000_000  #: above the largest phone cameras' 200 megapixels
MAX_BYTES = 2 * 1024**3
SUFFIXES = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png",
    ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip

pi_heif.register_heif_opener()
Image.init()
_FORMATS: list[str] = [
    name
    for name in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "HEIF", "AVIF", "PPM")
    if name in Image.OPEN
]
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit would refuse those cameras' pictures
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray  #: uint8 (H, W, 3), upright, and perhaps reduced
    width: int  #: upright, at full size
    height: int


def decode(data: bytes, enough_pixels: float = math.inf, of: float = math.inf) -> Picture:
    """Decode a file, halving its sides for as long as ``enough_pixels`` remain: in all of it, or
    in the part that matters, which has ``of`` pixels at full size.

    The format is told from the content. Transparent pixels are shown on white.
    """
    if not data:
        raise UnreadableImage("the file is empty")
    try:
        with warnings.catch_warnings(action="ignore"):  # of damaged metadata, which is not needed
            return _decode(data, enough_pixels, of)
    except Image.UnidentifiedImageError:
        raise UnreadableImage("not an image in a known format") from None
    except (Image.DecompressionBombError, MemoryError):
        raise UnreadableImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(f"truncated or damaged ({error})") from None


def from_array(pixels: np.ndarray, enough_pixels: float = math.inf) -> Picture:
    """The picture that a file of these pixels would give: grey, RGB or RGBA, of any depth."""
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise UnreadableImage(f"expected pixels (H, W), (H, W, 3) or (H, W, 4), not {pixels.shape}")
    image = _eight_bit(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    return Picture(_rgb(image, _reduction(math.prod(image.size), enough_pixels)), *image.size)


def looks_like_image(start: bytes) -> bool:
    """Whether a file that starts with these bytes claims a format that `decode` reads."""
    return any((accept := Image.OPEN[name][1]) and accept(start) for name in _FORMATS)


def encode(pixels: np.ndarray, file_format: str) -> bytes:
    """A PNG or JPEG file of uint8 grey, RGB or RGBA pixels."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, compress_level=3)
    return buffer.getvalue()


def _decode(data: bytes, enough_pixels: float, of: float) -> Picture:
    image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    width, height = image.size
    factor = _reduction(min(width * height, of), enough_pixels)
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if image.format in ("JPEG", "MPO") and factor > 1:
        image.draft(None, (max(width // factor, 1), max(height // factor, 1)))
        factor //= round(max(width, height) / max(image.size))

    deep = _deep_pixels(image, data)
    if deep is not None:
        image, original = _eight_bit(deep), image
        if original.format != "TIFF":  # which its decoders have already turned upright
            image.info["exif"] = original.getexif().tobytes()
    ImageOps.exif_transpose(image, in_place=True)
    if (image.width - image.height) * (width - height) < 0:
        width, height = height, width
    return Picture(_rgb(image, factor), width, height)


def _deep_pixels(image: Image.Image, data: bytes) -> np.ndarray | None:
    """The pixels of a file with more than 8 bits a channel."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    layout = str(getattr(image, "tile", ""))
    if image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA") and ";16" in layout:
        # Pillow would keep only the high bytes, which hold little of 12-bit data.
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        return bgr[..., [2, 1, 0, 3][: bgr.shape[2]]]
    return None


def _eight_bit(pixels: np.ndarray) -> Image.Image:
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        parts = np.split(pixels, [3], axis=2) if pixels.ndim == 3 else [pixels]  # colour, alpha
        scaled = [_to_bytes(part) for part in parts if part.size]
        pixels = np.concatenate(scaled, axis=-1)
    return Image.fromarray(pixels)


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual depth that holds the values: a 16-bit file often holds 12."""
    values = values - min(values.min(), 0)
    top = float(values.max())
    if top > 255 and not (values % 257).any():  # widened from 8 bits, however dark it is
        white = 65535.0
    else:
        white = next((w for w in (1, 255, 1023, 4095, 16383, 65535) if top <= w), top)
    return np.rint(values * (255 / white)).astype(np.uint8)


def _reduction(pixels: float, enough_pixels: float) -> int:
    factor = 1
    while pixels >= enough_pixels * (2 * factor) ** 2:
        factor *= 2
    return factor


def _rgb(image: Image.Image, reduction: int) -> np.ndarray:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return np.asarray(image.reduce(reduction) if reduction > 1 else image)
