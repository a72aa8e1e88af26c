"""Each form of a file gives what the plain file of the same picture gives."""

import hashlib
import io
import math
import struct
import subprocess
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from skimage import data
from support import ROOT, needs_linux

from fgvc_dask.errors import TOO_LITTLE_MEMORY, UnreadableImage
from fgvc_dask.storage import files, images, pictures
from fgvc_dask.storage.pictures import decode, from_array, from_object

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


def tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def distance(one, other):
    return np.abs(np.subtract(one, other, dtype=int)).mean()


WIDE = RGB * np.uint16(257)
PLANES = WIDE.transpose(2, 0, 1)
FULL = np.asarray(ImageOps.autocontrast(Image.fromarray(GREY)))  # from 0 to 255
HOLES = np.where(GREY > 100, 255, 0).astype(np.uint8)
CUT = np.where(HOLES[..., None], RGB, 255).astype(np.uint8)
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
    "planes": (tiff(PLANES, photometric="rgb", planarconfig="separate"), RGB),
    "LZW planes": (tiff(PLANES, photometric="rgb", planarconfig=2, compression="lzw"), RGB),
    "8-bit planes": (tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig=2), RGB),
    "tiles": (tiff(WIDE, tile=(32, 32), compression="zlib", bigtiff=True, byteorder=">"), RGB),
    "JPEG 2000 inside": (tiff(RGB, compression="jpeg2000"), RGB),
    "infrared band": (tiff(np.dstack([RGB, HOLES]), extrasamples=["unspecified"]), RGB),
    "deep infrared": (tiff(np.dstack([WIDE, HOLES]), extrasamples=["unspecified"]), RGB),
    "TIFF alpha": (tiff(np.dstack([RGB, HOLES]), extrasamples=["unassalpha"]), CUT),
    "deep alpha": (tiff(np.dstack([WIDE, HOLES * np.uint16(257)]), extrasamples=[2]), CUT),
    "multiplied alpha": (
        tiff(np.dstack([GREY & HOLES, HOLES]), photometric="minisblack", extrasamples=[1]),
        CUT[..., 1],
    ),
    "five bands": (tiff(np.dstack([WIDE, WIDE[..., :2]]), photometric=1, planarconfig=1), RGB),
    "two bands": (tiff(RGB[..., :2], photometric=1, planarconfig=1), RGB * np.uint8([1, 1, 0])),
    "white is zero": (tiff(~WIDE[..., 1], photometric="miniswhite"), GREY),
    "signed": (tiff((FULL.astype(int) - 128).astype(np.int8)), FULL),
    "signed 16-bit": (tiff((FULL.astype(int) * 257 - 32768).astype(np.int16)), FULL),
    "ImageJ channels": (tiff(PLANES, imagej=True, metadata={"axes": "CYX"}), RGB),
    "OME channels": (
        tiff(np.stack([PLANES, ~PLANES], 1), ome=True, photometric=1, metadata={"axes": "CZYX"}),
        RGB,
    ),
    "a fourth channel": (
        tiff(np.stack([0 * GREY] * 3 + [GREY]), imagej=True, metadata={"axes": "CYX"}),
        GREY,
    ),
    "frames": (tiff(PLANES[1:], imagej=True, metadata={"axes": "TYX"}), GREY),
    "float colour": (tiff(RGB / np.float32(255), photometric="rgb"), RGB),
    "double": (tiff(GREY / 255), GREY),
    "half": (tiff((GREY / 255).astype(np.float16)), GREY),
    "16-bit CMYK": (tiff(np.dstack([~WIDE, 0 * GREY]), photometric="separated"), RGB),
    "16-bit PNG alpha": (imagecodecs.png_encode(np.dstack([RGB, HOLES]) * np.uint16(257)), CUT),
    "16-bit grey alpha": (
        imagecodecs.png_encode(np.dstack([GREY, HOLES]) * np.uint16(257)),
        CUT[..., 1],
    ),
    "16-bit colour key": (saved((GREY & HOLES) * np.uint16(257), transparency=0), CUT[..., 1]),
    "blanked EXIF": (saved(RGB, exif=b"Exif\0\0" + bytes(20)), RGB),
    "blanked WebP EXIF": (saved(RGB, "WEBP", lossless=True, exif=b"Exif\0\0" + bytes(20)), RGB),
    "damaged profile": (saved(RGB, icc_profile=b"not a profile"), RGB),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_lossless_form_gives_the_same_pixels(form):
    file, plain = FORMS[form]
    np.testing.assert_array_equal(decode(file).rgb, decode(saved(plain)).rgb)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg(mode):
    file = saved(PICTURE.convert(mode), "JPEG", quality=98, subsampling=0)
    assert np.abs(decode(file).rgb - RGB.astype(int)).mean() < 2


def test_packed_twelve_bits():
    """Two samples to three bytes, as cameras on microscopes save them."""
    pairs = twelve_bit(GREY).reshape(-1, 2).astype(">u4")
    packed = (pairs[:, 0] << 12 | pairs[:, 1]).astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:]
    file = io.BytesIO(tiff(packed.reshape(len(GREY), -1), metadata=None))
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags["BitsPerSample"].overwrite(12)
        opened.pages[0].tags["ImageWidth"].overwrite(GREY.shape[1])
    np.testing.assert_array_equal(decode(file.getvalue()).rgb[..., 0], GREY)


def spoilt(values, value, where=(0, 0)):
    values = values.copy()
    values[where] = value
    return values


MEASURED = {
    "overshoot": FULL / np.float32(250),
    "overshoot of 255": FULL * np.float32(1.02),
    "z-scores": ((FULL - FULL.mean()) / FULL.std()).astype(np.float32),
    "tiny": FULL * 1e-12,
    "narrow": FULL * np.uint16(3) + 51000,
    "narrow double": FULL / 1000 + 1e9,
    "hot pixel": spoilt(FULL * np.uint16(2) + 100, 65535),
    "hot pixels": spoilt(FULL * np.uint16(2) + 100, [9000, 30000, 65535], np.s_[0, :3]),
    "no data": spoilt(FULL / np.float32(255), -9999, np.s_[:20]),
    "no data at the least float": spoilt(FULL / np.float32(255), -3.4e38, np.s_[:20]),
    "not a number": spoilt(FULL + np.float32(3000), np.nan, np.s_[:20]),
}


@pytest.mark.parametrize("kind", MEASURED)
def test_measurements_keep_their_contrast(kind):
    shown = decode(tiff(MEASURED[kind])).rgb[20:, :, 0]
    assert np.corrcoef(shown.ravel(), FULL[20:].ravel())[0, 1] > 0.999
    assert shown.std() > 0.95 * FULL[20:].std()


def test_odd_exif_tags_beside_a_sound_orientation():
    tags = [(274, 3, 1, b"\6\0\0\0"), (282, 2, 3, b"72\0\0")]  # a resolution as text
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + b"".join(struct.pack("<HHI4s", *t) for t in tags)
    file = saved(np.rot90(RGB), "JPEG", exif=exif + bytes(4), quality=95)
    assert distance(decode(file).rgb, RGB) < 3


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(rng, options):
    whole = saved(RGB, "JPEG", quality=95, **options)
    for trailer in (b"", bytes(300), b"\0\0\1\n" + rng.bytes(5000)):
        for enough in (math.inf, 500):
            found = decode(whole[:-2] + trailer, enough).rgb
            np.testing.assert_array_equal(found, decode(whole, enough).rgb)
    for lost in (30, 700, 2000):
        with pytest.raises(UnreadableImage, match="truncated"):
            decode(whole[:-lost])


def test_an_avif_that_is_branded_as_any_heif():
    file = saved(RGB, "AVIF", quality=95, speed=10)
    assert distance(decode(file[:8] + b"mif1" + file[12:]).rgb, RGB) < 3


def profile(primaries=None):
    """sRGB, or its curves with other primaries."""
    icc = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries or (), strict=False):
        [start] = struct.unpack_from(">I", icc, icc.index(tag) + 4)
        struct.pack_into(">3i", icc, start + 8, *(round(value * 2**16) for value in xyz))
    return bytes(icc)


P3 = profile([(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)])


@pytest.mark.parametrize(
    "file",
    [
        saved(RGB, icc_profile=P3),
        saved(PICTURE.convert("RGBA"), icc_profile=P3),
        saved(RGB, "TIFF", icc_profile=P3),
        saved(RGB, "WEBP", lossless=True, icc_profile=P3),
        tiff(WIDE, iccprofile=P3),
    ],
    ids=range(5),
)
def test_display_p3_becomes_srgb(file):
    light = np.where(RGB > 10, ((RGB / 255 + 0.055) / 1.055) ** 2.4, RGB / 255 / 12.92)
    mixing = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
    light = (light @ np.transpose(mixing)).clip(0, 1)
    expected = 255 * np.where(light > 0.0031, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    assert distance(decode(file).rgb, expected.round().astype(int)) < 0.5
    assert distance(RGB, expected.round().astype(int)) > 3


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P"])
@pytest.mark.parametrize("enough", [math.inf, 2000, 400])
def test_bands_of_rows_and_an_srgb_profile_change_no_pixel(monkeypatch, mode, enough):
    image = Image.fromarray(np.dstack([RGB, GREY])[:79]).convert(mode)
    plain = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    plain = plain.convert("RGB").reduce({math.inf: 1, 2000: 2, 400: 4}[enough])
    monkeypatch.setattr(pictures, "_PIXELS_PER_BAND", 1000)
    np.testing.assert_array_equal(decode(saved(image, icc_profile=profile()), enough).rgb, plain)


def test_a_raw_file_is_not_taken_for_its_preview():
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as raw:
        raw.write(RGB[::4, ::4], photometric="rgb", subfiletype=1, subifds=1)
        raw.write(WIDE[..., 1], photometric="cfa")
    with pytest.raises(UnreadableImage, match="RAW"):
        decode(buffer.getvalue())


def test_objects_give_what_their_file_gives(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(np.rot90(RGB), exif=exif, icc_profile=P3)
    (tmp_path / "a.png").write_bytes(file)
    just_written, opened = io.BytesIO(), Image.open(io.BytesIO(file))
    just_written.write(file)
    with (tmp_path / "a.png").open("rb") as on_disk:
        for item in (file, bytearray(file), just_written, on_disk, opened, opened):
            np.testing.assert_array_equal(from_object(item, 2000).rgb, decode(file, 2000).rgb)
    np.testing.assert_array_equal(opened, np.rot90(RGB))
    np.testing.assert_array_equal(from_object(RGB.tolist()).rgb, RGB)
    for item, reason in [(io.StringIO("a"), '"rb"'), (None, "expected pixels"), (b"", "empty")]:
        with pytest.raises(UnreadableImage, match=reason):
            from_object(item)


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
        (FORMS["ImageJ channels"][0][:30_000], "channels are missing"),
        (FORMS["16-bit PNG"][0][:5000], "truncated"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_its_reason(file, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(file)


def test_deep_samples_past_the_limit_are_refused_unread():
    file = io.BytesIO(tiff(WIDE, metadata=None))
    with tifffile.TiffFile(file) as opened:
        for side in ("ImageWidth", "ImageLength"):
            opened.pages[0].tags[side].overwrite(15_000)
    with pytest.raises(UnreadableImage, match="limit of 1 GiB of samples"):
        decode(file.getvalue())


UNDER_A_CAP = """
import resource, sys
import psutil
from fgvc_dask.errors import OutOfMemory
from fgvc_dask.storage.pictures import decode

print(sorted({"cv2", "fsspec", "imagecodecs", "pi_heif", "tifffile"} & sys.modules.keys()))
small, large = (open(path, "rb").read() for path in sys.argv[1:])
decode(small)
for bytes_a_pixel in (3, 14):
    cap = psutil.Process().memory_info().vms + 16_000_000 * bytes_a_pixel
    resource.setrlimit(resource.RLIMIT_AS, (cap, -1))
    try:
        print(decode(large).rgb.shape)
    except OutOfMemory as error:
        print(error)
"""


@needs_linux
def test_memory_grows_with_the_samples_and_its_lack_is_named(tmp_path):
    paths = tmp_path / "small.tif", tmp_path / "large.tif"
    for path, pixels in zip(paths, (WIDE, np.resize(WIDE, (4000, 4000, 3))), strict=True):
        path.write_bytes(tiff(pixels))
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True)
    assert done.stdout.decode().splitlines() == ["[]", TOO_LITTLE_MEMORY, "(4000, 4000, 3)"]


def stored(path, **fields):
    """A file's image, as a store would name it."""
    findings = images.Image(str(path), "a").probe()._asdict()
    return images.Image(**{"path": str(path), "name": "a"} | findings | fields)


def test_a_store_shows_only_pixels_that_it_has_the_digest_of(tmp_path):
    own, private = tmp_path / "own.png", tmp_path / "private.png"
    own.write_bytes(saved(RGB))
    private.write_bytes(saved(GREY))
    np.testing.assert_array_equal(stored(own).load_vouched("/a.zarr").rgb, RGB)
    for digest in ("", stored(own).digest):
        with pytest.raises(UnreadableImage):
            stored(private, digest=digest).load_vouched("/a.zarr")
    for path in (tmp_path, tmp_path / "gone.png", "/dev/null", "a\0b"):
        with pytest.raises(UnreadableImage, match="not there"):
            images.Image(str(path), "a", digest="1").load_vouched("/a.zarr")

    digest_without_profile = stored(own).digest
    own.write_bytes(saved(RGB, icc_profile=P3))
    shown = stored(own, digest=digest_without_profile).load_vouched("/a.zarr", 10_000)
    np.testing.assert_array_equal(shown.rgb, stored(own).load().rgb)


def test_a_store_reaches_only_its_own_bucket(tmp_path):
    path = f"memory://{tmp_path.name}/a.png"
    files.write(path, saved(RGB))
    image = stored(path)
    assert image.load_vouched(f"memory://{tmp_path.name}/a.zarr").height == len(RGB)
    for store in ("/a.zarr", f"memory://{tmp_path.name}-other/a.zarr"):
        with pytest.raises(UnreadableImage, match="another host"):
            image.load_vouched(store)


def test_a_large_jpegs_digest_follows_its_pixels_and_not_its_captions(tmp_path):
    large = np.resize(RGB, (900, 800, 3))
    plain, turned = saved(large, "JPEG"), Image.Exif()
    turned[ExifTags.Base.Orientation] = 3

    def digest(data):
        (tmp_path / "a.jpg").write_bytes(data)
        return stored(tmp_path / "a.jpg").digest

    same = [saved(large, "JPEG", comment="a wren"), plain + b"a short film", plain[:-2]]
    assert set(map(digest, same)) == {digest(plain)}
    others = [{"quality": 60}, {"exif": turned}, {"icc_profile": P3}]
    assert len({digest(saved(large, "JPEG", **change)) for change in [{}, *others]}) == 4
    assert not digest(plain[: len(plain) // 2])


def test_a_large_jpeg_is_shown_for_this_releases_digest_and_the_firsts(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(saved(np.resize(RGB, (900, 800, 3)), "JPEG"))
    half = pictures.decode(path.read_bytes(), 150_000).rgb
    first = hashlib.sha256(b"800 900" + half.tobytes()).hexdigest()[:24]
    for image in (stored(path), stored(path, digest=first)):
        np.testing.assert_array_equal(image.load_vouched("/a.zarr", 1000).rgb, half)
