import cv2
import numpy as np
import pytest
from scipy.ndimage import convolve1d
from skimage import data

import fgvc_dask as fd
from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.grid import Grid
from fgvc_dask.methods.descriptors.mirror import Mirror

PHOTO = data.chelsea()[100:161, 150:227]


def slow_histograms(plane, step, bin_size):
    """(n, 4, 4, 8), straight from the definition."""
    dy, dx = np.gradient(plane.astype(float))
    angle = np.arctan2(dy, dx)[..., None] * 4 / np.pi
    apart = np.abs((angle - np.arange(8) + 4) % 8 - 4)
    pooled = np.hypot(dx, dy)[..., None] * np.maximum(1 - apart, 0)
    triangle = (bin_size - np.abs(np.arange(1 - bin_size, bin_size))) / bin_size**2
    for axis in (0, 1):
        pooled = convolve1d(pooled, triangle, axis, mode="nearest")
    span = 3 * bin_size
    return np.array(
        [
            pooled[y : y + span + 1 : bin_size, x : x + span + 1 : bin_size]
            for y in range(0, plane.shape[0] - span, step)
            for x in range(0, plane.shape[1] - span, step)
        ]
    )


def slow_sift(plane, step, bin_size):
    offsets = np.arange(1 - bin_size, bin_size) - bin_size * (np.arange(4)[:, None] - 1.5)
    window = np.exp(-0.5 * (offsets / (2 * bin_size)) ** 2).mean(axis=1)
    values = slow_histograms(plane, step, bin_size) * np.outer(window, window)[..., None]
    values = values.reshape(-1, 128)
    values = np.minimum(values / np.linalg.norm(values, axis=1, keepdims=True), 0.2)
    return np.minimum(512 * values / np.linalg.norm(values, axis=1, keepdims=True), 255)


@pytest.mark.parametrize(("step", "bin_size"), [(4, 4), (3, 6), (5, 3), (1, 1), (16, 4), (3, 16)])
def test_sift_matches_its_definition(step, bin_size):
    descriptors, xy = fd.dense_sift(PHOTO, step, bin_size)
    expected = np.hstack([slow_sift(PHOTO[..., c], step, bin_size) for c in range(3)])
    np.testing.assert_allclose(descriptors, expected, atol=2)
    np.testing.assert_array_equal(xy[:2], 1.5 * bin_size + np.array([[0, 0], [step, 0]]))


def test_root_sift_matches_its_definition():
    planes = sift.mixed_planes(PHOTO.copy(), np.eye(3, dtype=np.float32))
    histograms = np.hstack([slow_histograms(p, 3, 4).reshape(-1, 128) for p in planes])
    expected = 512 * np.sqrt(3 * histograms / (histograms.sum(axis=1, keepdims=True) + 2 * 16))
    found = sift.root_sift(planes, Grid.over(PHOTO, 3, 4), 2)
    np.testing.assert_allclose(found, expected.clip(0, 255), atol=2)


def test_mixed_planes_are_a_matrix_product(rng):
    mixing = rng.normal(size=(2, 3)).astype(np.float32)
    expected = np.einsum("pc,yxc->pyx", mixing, PHOTO)
    np.testing.assert_allclose(sift.mixed_planes(PHOTO.copy(), mixing), expected, atol=1e-3)


def test_leaving_places_out_changes_no_other_descriptor(rng):
    grid = Grid.over(PHOTO, 3, 4)
    kept = np.flatnonzero(rng.random(len(grid.xy)) < 0.4)
    planes = PHOTO.transpose(2, 0, 1).astype(np.float32, order="C")
    for describe in (
        lambda places: sift.sift(planes, places),
        lambda places: sift.root_sift(planes, places, 2),
        lambda places: colour.colour_statistics(PHOTO, places),
    ):
        np.testing.assert_array_equal(describe(grid.only(kept)), describe(grid)[kept])


def test_flat_and_tiny_images():
    assert not fd.dense_sift(np.full((20, 20, 3), 7, np.uint8))[0].any()
    assert [a.shape for a in fd.dense_sift(PHOTO[:12])] == [(0, 384), (0, 2)]
    assert fd.dense_sift(PHOTO[..., 0])[0].shape[1] == 128


@pytest.mark.parametrize(
    "arguments", [(PHOTO / 255,), (PHOTO[..., :2],), (PHOTO, 0), (PHOTO, 4, 2.5)]
)
def test_sift_refuses_bad_arguments(arguments):
    with pytest.raises(ValueError, match="got"):
        fd.dense_sift(*arguments)


@pytest.mark.parametrize(("step", "bin_size"), [(5, 5), (3, 4), (7, 2), (1, 1)])
def test_colour_statistics_are_each_cells_mean_and_deviation(step, bin_size):
    lab = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2Lab).astype(float)
    mean, square = (cv2.blur(values, (bin_size, bin_size)) for values in (lab, lab**2))
    chroma = mean[..., 1:] - 128
    chroma = 128 + 14 * np.sign(chroma) * (np.sqrt(np.abs(chroma) + 4) - 2)
    deviation = np.sqrt(np.sqrt(np.abs(square - mean**2)) + 0.25) * [20, 30, 30]
    cells, span = np.dstack([mean[..., 0], chroma, deviation]), 3 * bin_size
    expected = [
        cells[y : y + span + 1 : bin_size, x : x + span + 1 : bin_size].ravel()
        for y in range(0, PHOTO.shape[0] - span, step)
        for x in range(0, PHOTO.shape[1] - span, step)
    ]
    found = colour.colour_statistics(PHOTO, Grid.over(PHOTO, step, bin_size))
    np.testing.assert_allclose(found, expected, atol=0.6)


@pytest.mark.parametrize(
    "describe",
    [
        lambda patch: fd.dense_sift(patch, 5, 5)[0],
        lambda patch: colour.colour_statistics(patch, Grid.over(patch, 5, 5)),
    ],
)
def test_a_patch_and_its_mirror_image_agree(describe):
    patch = PHOTO[20:36, 30:46]
    one, other = (describe(np.ascontiguousarray(p)) for p in (patch, patch[:, ::-1]))
    mirror = Mirror.for_length(one.shape[1])
    np.testing.assert_allclose(mirror.reflected(one), other, atol=2)
    assert np.abs(one - other.astype(int)).max() > 10
    mirror.turn(one)
    mirror.turn(other)
    np.testing.assert_allclose(one, other, atol=2)


def test_a_patch_of_colour_agrees_with_its_quarter_turns_and_their_mirror_images():
    turns = [np.rot90(PHOTO[20:36, 30:46], quarters) for quarters in range(4)]
    patches = [np.ascontiguousarray(patch[:, ::way]) for patch in turns for way in (1, -1)]
    values = np.vstack([colour.colour_statistics(p, Grid.over(p, 5, 5)) for p in patches])
    assert len(np.unique(values, axis=0)) == 8
    for mirror in (Mirror.for_length(colour.LENGTH), *Mirror.for_rotations()):
        mirror.turn(values)
    assert len(np.unique(values, axis=0)) == 1
