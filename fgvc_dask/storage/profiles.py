"""From the colours of a picture's own profile, such as a phone's Display P3, to sRGB."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image

_ROUNDING = 4  # levels by which the many makers' sRGB profiles differ from one another


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An RGB image, from a grey, RGB or CMYK one. A profile that does not fit it is ignored."""
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> Any:
    """None for a profile that is damaged, is for another mode, or changes nothing."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None
    chart = _chart(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"), int)
    return transform if np.abs(change).max() > _ROUNDING else None


def _chart(mode: str) -> Image.Image:
    """A row of colours that are spread over all that a mode can hold."""
    levels = np.linspace(0, 255, 6).astype(np.uint8)
    axes = np.meshgrid(*[levels] * Image.getmodebands(mode))
    return Image.frombytes(mode, (axes[0].size, 1), np.stack(axes, axis=-1).tobytes())
