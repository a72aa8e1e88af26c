"""What coseg writes, and what it refuses to write."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import stamps

import fgvc_dask as fd

NAMES = ["cup-00.png", "cup-01.png", "cup-02.png"]


@pytest.fixture(autouse=True)
def project(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, folder in (("scenes", "cups"), ("truth", "truth")):
        Path(folder).mkdir()
        for name in NAMES:
            shutil.copy(data / source / name, folder)


@pytest.fixture
def coseg(client):
    return lambda images="cups", **options: fd.coseg(images, "c.zarr", client=client, **options)


def refused(cause, coseg, *arguments, **options):
    """Nothing is written or changed, not even a new store."""
    before = stamps(Path.cwd())
    with pytest.raises(fd.Error, match=cause):
        coseg(*arguments, **options)
    assert stamps(Path.cwd()) == before


def pictures_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.png"))


def test_no_output_replaces_a_file_of_the_users(coseg):
    Path("pick").mkdir()
    for name in NAMES:
        Path("pick", name).symlink_to(f"../cups/{name}")
    for group in ("cars", "mugs"):
        shutil.copytree("cups", f"g/{group}")
    refused("--overwrite", coseg, masks="truth")
    refused("inputs", coseg, masks="truth", truth="truth", overwrite=True)
    refused("inputs", coseg, output="cups/cup-00.png", overwrite=True)
    refused("inputs", coseg, coco="truth/cup-00.png", truth="truth", overwrite=True)
    refused("inputs", coseg, "pick", masks="cups", overwrite=True)
    refused("inputs", coseg, "g", masks="g/cars", overwrite=True)
    refused("inside the store", coseg, cutouts="c.zarr/masks", overwrite=True)
    refused("Two outputs", coseg, masks="m", cutouts="m")


def test_masks_among_the_images_can_be_mended_and_do_not_linger(coseg):
    coseg(masks="cups/masks")
    Image.open("truth/cup-01.png").save("cups/masks/cup-01.png")
    refused("cup-01.png was changed", coseg, masks="cups/masks")
    assert coseg().metrics["images"] == 3
    for name in NAMES[1:]:
        Path("cups", name).unlink()
    assert coseg(masks="cups/masks", overwrite=True).metrics["images"] == 1
    assert pictures_in("cups/masks") == NAMES[:2]


def test_a_lists_names_stay_inside_the_folder(coseg):
    Path("lists").mkdir()
    paths = ["../cups/cup-00.png", Path("cups/cup-01.png").absolute()]
    Path("lists/a.csv").write_text("\n".join(map(str, ["path", *paths])))
    coseg("lists/a.csv", masks="out/m", truth="truth")
    assert pictures_in("out") == ["m/cup-00.png", "m/cup-01.png"]


def test_the_files_agree_with_each_other(coseg):
    coseg(masks="m", cutouts="c", coco="coco.json", output="v.csv")
    coco, rows = COCO("coco.json"), csv.DictReader(Path("v.csv").read_text().splitlines())
    for name, annotation, row in zip(NAMES, coco.anns.values(), rows, strict=True):
        mask, alpha = Image.open(f"m/{name}"), np.asarray(Image.open(f"c/{name}"))[..., 3]
        assert coco.imgs[annotation["image_id"]]["file_name"] == name
        np.testing.assert_array_equal(coco.annToMask(annotation) * 255, mask)
        np.testing.assert_array_equal(alpha > 127, np.asarray(mask) > 0)
        assert len(np.unique(alpha)) > 50
        left, top, right, bottom = mask.getbbox()
        box = [int(row[column]) for column in ("x", "y", "width", "height")]
        assert box == annotation["bbox"] == [left, top, right - left, bottom - top]
        assert row["path"] == f"cups/{name}"


def test_truth_is_checked_first_and_its_unsure_pixels_do_not_count(coseg):
    Image.new("L", (30, 20)).save("truth/cup-01.png")
    refused("30 × 20 pixels, but cup-01.png is", coseg, truth="truth")
    coseg(masks="m")
    for name in NAMES:
        trimap = np.where(np.asarray(Image.open(f"m/{name}")) > 0, 1, 2).astype(np.uint8)
        trimap[::9] = 3
        Image.fromarray(trimap).save(f"truth/{name}")
    metrics = coseg(truth="truth").metrics
    assert [metrics[name] for name in ("P", "J", "boundary_IoU")] == [1, 1, 1]


def test_the_report_shows_doubtful_masks_first(coseg):
    coseg(truth="truth")
    page = Path(fd.report("c.zarr")).read_text("utf-8")
    qualities, overlaps = np.array(re.findall(r"quality (\S+) · J (\S+)", page), float).T
    assert len(qualities) == 3
    assert qualities.tolist() == sorted(qualities)
    assert overlaps.mean() == pytest.approx(fd.open("c.zarr").metrics["J"], abs=0.01)
