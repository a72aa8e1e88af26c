import cv2
import numpy as np
import pytest
from PIL import Image as Pillow
from skimage import data

from fgvc_dask.errors import Error
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.truth import MaskFolder

DISTANCE = np.hypot(*np.ogrid[-40:56, -50:78])
INSIDE, RING = DISTANCE < 22, (DISTANCE >= 22) & (DISTANCE < 27)
LEFT = np.arange(128) < 50
VOC_PALETTE = {0: (0, 0, 0), 8: (64, 0, 0), 15: (192, 128, 128), 255: (224, 224, 192)}


def levels(inside, outside=0, ring=None, dtype=np.uint8):
    values = np.where(INSIDE, inside, outside)
    return Pillow.fromarray(np.where(RING, values if ring is None else ring, values).astype(dtype))


def paletted(image, colours):
    image.putpalette([value for index in range(256) for value in colours.get(index, (0, 0, 0))])
    return image


def coloured(inside, outside):
    return Pillow.fromarray(np.where(INSIDE[..., None], np.uint8(inside), np.uint8(outside)))


def read(folder, mask, name="truth/g/0.png"):
    for file, picture in (("g/0.png", Pillow.new("RGB", (128, 96))), (name, mask)):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / file)
    return MaskFolder.read(folder / "truth", [Image(f"{folder}/g/0.png", "g/0.png")]).mask_of(0)


TWO_VALUED = {
    "bits.png": Pillow.fromarray(INSIDE),
    "bytes.bmp": levels(255),
    "specks.png": levels(255, (DISTANCE % 9 < 0.1) * 2),
    "ones.png": levels(1),
    "class.png": levels(38),
    "instances.png": levels(np.where(LEFT, 1, 2)),
    "deep.png": levels(65535, dtype=np.uint16),
    "deep-ones.png": levels(1, dtype=np.uint16),
    "deep-instances.png": levels(np.where(LEFT, 26001, 24000), dtype=np.uint16),
    "float.tif": levels(1, dtype=np.float32),
    "soft.png": Pillow.fromarray(np.uint8(127.9 + (40 * (21.99 - DISTANCE)).clip(-127, 127))),
    "lossy.jpg": levels(255),
    "red.png": coloured((128, 0, 0), (0, 0, 0)),
    "red.jpg": coloured((255, 0, 0), (0, 0, 0)),
    "white-first.gif": paletted(levels(0, 1), {0: (255, 255, 255)}),
    "colour-map.png": paletted(levels(1), {0: (68, 1, 84), 1: (253, 231, 37)}),
    "opaque.png": coloured((255, 255, 255, 255), (0, 0, 0, 255)),
    "cut-out.png": coloured((0, 0, 0, 255), (255, 255, 255, 0)),
    "grey-alpha.png": coloured((9, 255), (9, 0)),
}
WITH_UNSURE = {
    "pets.png": levels(1, 2, ring=3),
    "trimap.png": levels(255, ring=128),
    "trimap.jpg": levels(255, ring=128),
    "voc.png": levels(15, ring=255),
    "voc-high.png": levels(120, ring=255),
    "voc-palette.png": paletted(levels(np.where(LEFT, 8, 15), ring=255), VOC_PALETTE),
    "voc-colours.png": paletted(levels(8, ring=255), VOC_PALETTE).convert("RGB"),
    "signed.tif": levels(1, ring=-1, dtype=np.int32),
}


@pytest.mark.parametrize("name", TWO_VALUED | WITH_UNSURE)
def test_the_usual_ways_of_saving_a_mask(tmp_path, name):
    mask = (TWO_VALUED | WITH_UNSURE)[name]
    on_object, sure = read(tmp_path, mask, f"truth/g/0{name[-4:]}").load()
    allowed = 40 if name.endswith(".jpg") or name == "soft.png" else 0
    assert np.count_nonzero(on_object != INSIDE) <= allowed
    assert np.count_nonzero(~sure != (RING & (name in WITH_UNSURE))) <= allowed


@pytest.mark.parametrize("value", [0, 255])
def test_a_mask_of_one_value(tmp_path, value):
    on_object, sure = read(tmp_path, levels(value, value)).load()
    assert sure.all()
    assert (on_object == bool(value)).all()


@pytest.mark.parametrize(
    "name", ["g/0_mask.png", "g/0-GT.PNG", "g/0.png.png", "g/0_segmentation.tif", "0.png"]
)
def test_the_usual_names(tmp_path, name):
    assert read(tmp_path, levels(255), f"truth/{name}").location.endswith(name)


def test_no_image_takes_anothers_mask(tmp_path):
    images = [
        Image(f"/absent/{name}", name) for name in ("a.jpg", "a_mask.jpg", "x/b.jpg", "b.jpg")
    ]
    for name in ("a_mask.png", "b.png", "c.png"):
        levels(255).save(tmp_path / name)
    folder = MaskFolder.read(tmp_path, images)
    assert list(folder.masks) == [1, 3]
    assert folder.unused == [f"{tmp_path}/c.png"]


@pytest.mark.parametrize(
    ("mask", "name", "cause"),
    [
        (levels(0, 255), "0.png", "looks inverted"),
        (levels(2, 1), "0.png", "looks inverted"),
        (coloured((255, 0, 0), (255, 255, 255)), "0.png", "no black"),
        (levels(255, np.where(np.arange(128) > 120, 128, 0)), "0.png", r"\[0, 128, 255\]"),
        (Pillow.fromarray(cv2.resize(data.gravel(), (128, 96))), "0.png", "photograph"),
        (levels(1), "0.jpg", "compression"),
        (levels(255).resize((64, 48)), "0.png", "64 × 48 pixels, but g/0.png is 128 × 96"),
        (levels(255), "other.png", "no mask for any image"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, mask, name, cause):
    with pytest.raises(Error, match=cause):
        read(tmp_path, mask, f"truth/g/{name}")


@pytest.mark.parametrize("name", ["0.jpg", "0.tif", "0.png", "0.webp"])
def test_a_mask_has_the_size_of_the_upright_image(tmp_path, name):
    exif = Pillow.Exif()
    exif[274] = 6
    Pillow.new("RGB", (96, 128)).save(tmp_path / name, exif=exif)
    (tmp_path / "truth").mkdir()
    levels(255).save(tmp_path / "truth/0.png")
    assert MaskFolder.read(tmp_path / "truth", [Image(f"{tmp_path}/{name}", name)]).mask_of(0)
