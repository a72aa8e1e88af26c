"""Each form of a file gives what the plain file of the same picture gives."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data
from support import ROOT

from fgvc_dask.errors import UnreadableImage
from fgvc_dask.storage.pictures import decode, from_array

RGB = data.chelsea()[60:140, 120:230]
GREY = RGB[..., 1]
PICTURE = Image.fromarray(RGB)
PALETTE = PICTURE.quantize(64)


def saved(image, form="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        buffer, form, **options
    )
    return buffer.getvalue()


def deep(pixels, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def twelve_bit(pixels):
    return np.rint(pixels * (4095 / 255)).astype(np.uint16)


FORMS = {
    "TIFF": (saved(RGB, "TIFF", compression="tiff_lzw"), RGB),
    "WebP": (saved(RGB, "WEBP", lossless=True), RGB),
    "BMP": (saved(RGB, "BMP"), RGB),
    "GIF": (saved(PALETTE, "GIF"), PALETTE.convert("RGB")),
    "palette": (saved(PALETTE), PALETTE.convert("RGB")),
    "grey": (saved(GREY), np.dstack([GREY] * 3)),
    "grey and alpha": (saved(Image.fromarray(GREY).convert("LA")), GREY),
    "opaque alpha": (saved(PICTURE.convert("RGBA")), RGB),
    "CMYK": (saved(PICTURE.convert("CMYK"), "TIFF"), RGB),
    "16-bit PNG": (deep(RGB * np.uint16(257), ".png"), RGB),
    "16-bit TIFF": (deep(RGB * np.uint16(257), ".tif"), RGB),
    "16-bit grey": (deep(GREY * np.uint16(257), ".png"), GREY),
    "dark 16-bit": (deep(GREY // 20 * np.uint16(257), ".png"), GREY // 20),
    "12-bit colour": (deep(twelve_bit(RGB), ".tif"), RGB),
    "12-bit grey": (deep(twelve_bit(GREY), ".png"), GREY),
    "big-endian grey": (saved((GREY * np.uint16(257)).astype(">u2"), "TIFF"), GREY),
    "floating point": (saved(GREY / np.float32(255), "TIFF"), GREY),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_lossless_form_gives_the_same_pixels(form):
    file, plain = FORMS[form]
    np.testing.assert_array_equal(decode(file).rgb, decode(saved(plain)).rgb)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg(mode):
    file = saved(PICTURE.convert(mode), "JPEG", quality=98, subsampling=0)
    assert np.abs(decode(file).rgb - RGB.astype(int)).mean() < 2


def test_heic():
    """The file is 32 × 16 pixels: red on the left, and blue on the right."""
    rgb = decode((ROOT / "tests/storage/red-blue.heic").read_bytes()).rgb
    assert rgb.shape == (16, 32, 3)
    np.testing.assert_allclose(rgb[8, [4, 28]], [[255, 0, 0], [0, 0, 255]], atol=4)


@pytest.mark.parametrize(
    ("form", "pixels"),
    [
        ("PNG", RGB),
        ("TIFF", RGB),
        ("WEBP", RGB),
        ("PNG", GREY * np.uint16(257)),
        ("TIFF", GREY * np.uint16(257)),
    ],
)
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(form, pixels, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture = decode(saved(np.rot90(pixels, turns), form, exif=exif, lossless=True))
    np.testing.assert_array_equal(picture.rgb, decode(saved(pixels)).rgb)
    assert (picture.height, picture.width) == GREY.shape


def test_what_is_under_transparency_does_not_count():
    rgba = np.dstack([RGB, np.where(GREY > 100, 255, 0).astype(np.uint8)])
    np.testing.assert_array_equal(decode(saved(rgba)).rgb, np.where(rgba[..., 3:], RGB, 255))


def test_a_large_photograph_is_decoded_small_and_keeps_its_size():
    picture = decode(saved(PICTURE.resize((4000, 3000)), "JPEG"), enough_pixels=50_000)
    assert (picture.width, picture.height, picture.rgb.shape) == (4000, 3000, (375, 500, 3))


@pytest.mark.parametrize("pixels", [RGB, RGB / 255, RGB.astype(int), RGB * np.uint16(257)])
def test_an_array_gives_what_its_file_gives(pixels):
    np.testing.assert_array_equal(from_array(pixels).rgb, RGB)


def claiming(width, height):
    file = saved(RGB)
    header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (saved(RGB, "JPEG")[:1500], "truncated"),
        (saved(RGB)[:5000], "truncated"),
        (claiming(20_000, 20_000), "limit of 250 megapixels"),
        (claiming(90_000, 90_000), "limit of 250 megapixels"),
    ],
    ids=range(6),
)
def test_a_bad_file_gets_its_reason(file, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(file)
