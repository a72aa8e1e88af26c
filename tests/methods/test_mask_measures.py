import cv2
import numpy as np
import pytest
from pycocotools import mask as pycocotools
from scipy import ndimage

from fgvc_dask.methods.segmentation.matting import cut_out
from fgvc_dask.methods.segmentation.scores import agreement, boundary_iou
from fgvc_dask.storage import coco


def blobs(rng, shape):
    return ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 9)) > 0


def test_boundary_iou_is_that_of_rims_made_by_erosion(rng):
    for _ in range(5):
        masks = blobs(rng, (90, 120)), blobs(rng, (90, 120))
        one, other = (m & ~ndimage.binary_erosion(m, np.ones((3, 3)), 3) for m in masks)
        assert boundary_iou(*masks) == pytest.approx((one & other).sum() / (one | other).sum())


def test_an_outline_anywhere_in_the_unsure_pixels_is_right():
    distance = np.hypot(*np.ogrid[-40:40, -50:50])
    truth, sure = distance < 20, (distance < 20) | (distance > 26)
    assert agreement(distance < 24, truth, sure) == (1, 1)
    assert boundary_iou(distance < 24, truth, sure) == 1
    assert agreement(distance < 30, truth, sure)[1] == truth.sum() / (sure & (distance < 30)).sum()


def test_pycocotools_encodes_a_mask_as_we_do(rng):
    for mask in [
        np.ones((700, 900), bool),
        *(blobs(rng, rng.integers(1, 90, 2)) for _ in range(40)),
    ]:
        ours, theirs = coco.annotation(mask), pycocotools.encode(np.asfortranarray(mask, np.uint8))
        assert ours["segmentation"] == {"size": theirs["size"], "counts": theirs["counts"].decode()}
        assert ours["bbox"] == pycocotools.toBbox(theirs).tolist()
        assert ours["area"] == pycocotools.area(theirs)


def test_a_cut_out_recovers_a_blended_edge_without_the_backgrounds_colour():
    disc = np.hypot(*np.ogrid[-200:200, -260:260]) < 150
    opacity = cv2.GaussianBlur(disc.astype(float), (0, 0), 0.7)[..., None]
    rgb = np.uint8(opacity * (220, 40, 30) + (1 - opacity) * (20, 160, 60) + 0.5)
    rgba = cut_out(rgb, disc)
    edge = (opacity[..., 0] > 0.1) & (opacity[..., 0] < 0.9)
    assert np.abs(rgba[edge, 3] / 255 - opacity[edge, 0]).mean() < 0.03
    assert np.abs(rgba[edge, :3] - np.array([220, 40, 30])).mean() < 5


def test_a_cut_out_agrees_with_its_mask_and_keeps_nothing_that_is_cut_away(rng):
    for _ in range(15):
        mask = blobs(rng, rng.integers(1, 260, 2))
        rgb = rng.integers(256, size=(*mask.shape, 3), dtype=np.uint8)
        rgba = cut_out(rgb, mask)
        opaque = rgba[..., 3] == 255
        np.testing.assert_array_equal(rgba[..., 3] > 127, mask)
        np.testing.assert_array_equal(rgba[opaque, :3], rgb[opaque])
        assert not rgba[rgba[..., 3] == 0].any()
