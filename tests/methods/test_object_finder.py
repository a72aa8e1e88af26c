import cv2
import numpy as np
import pytest
from scipy.ndimage import correlate
from skimage import data

from fgvc_dask.methods import convolutions, cues, views
from fgvc_dask.methods.convolutions import Layer
from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.methods.part_finder import PartFinder
from fgvc_dask.models.describer import Describer, Finders
from fgvc_dask.recipes import classification

FINDER = ObjectFinder.shipped()
DESCRIBER = Describer(classification.load("default"), Finders(FINDER, PartFinder.shipped()))


def ellipse(size, centre, axes):
    mask = np.zeros(size[::-1], np.uint8)
    middle, radii = (np.multiply(pair, size).astype(int).tolist() for pair in (centre, axes))
    return cv2.ellipse(mask, middle, radii, 0, 0, 360, 1, -1) > 0


@pytest.mark.parametrize("size", [(120, 90), (300, 420), (1400, 700)])
@pytest.mark.parametrize("centre", [(0.35, 0.6), (0.65, 0.35)])
def test_a_patch_of_fur_is_found_on_a_lawn(size, centre):
    lawn = cv2.resize(np.uint8(data.grass()[..., None] * [0.4, 0.8, 0.3]), size)
    fur = cv2.resize(data.chelsea(), size)
    rgb = np.where(ellipse(size, centre, (0.22, 0.16))[..., None], fur, lawn)
    found, truth = FINDER.map(rgb) > 127, ellipse((64, 64), centre, (0.22, 0.16))
    assert (found & truth).sum() / (found | truth).sum() > 0.75


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (700, 5), (64, 64)])
@pytest.mark.parametrize("shade", [0, 255])
def test_any_picture_has_finite_cues_and_a_part(shape, shade):
    rgb = np.full((*shape, 3), shade, np.uint8)
    assert np.isfinite(cues.cues(rgb)).all()
    window, weights = DESCRIBER.scene(rgb).part
    assert views.crop(rgb, window).size
    assert weights.any()


@pytest.mark.parametrize("layer", [Layer(3, 2), Layer(3, 2, stride=2), Layer(3, 2, size=1)])
def test_a_convolution_matches_scipys(layer, rng):
    planes = rng.normal(size=(8, 8, 3))
    weights = rng.normal(size=(layer.size, layer.size, 3, 2))
    outputs = [correlate(planes, weights[..., o], mode="constant")[..., 1] for o in (0, 1)]
    expected = np.dstack(outputs)[:: layer.stride, :: layer.stride] + 1
    found = convolutions._convolve(planes, layer, weights.reshape(-1, 2), np.ones(2))
    np.testing.assert_allclose(found, expected)


def test_the_barrier_is_the_wall_that_must_be_crossed():
    plane = np.zeros((12, 12), np.float32)
    plane[2:9, 3:10] = 7
    expected = plane.copy()
    plane[4:7, 5:8] = 0
    np.testing.assert_array_equal(cues._barrier_to_border(plane), expected)


@pytest.mark.parametrize("aspect", [1, 2])
def test_a_part_is_round_and_lies_about_the_peak(aspect):
    odds = np.zeros((16, 16), np.float32)
    odds[8, 9] = 10
    weights = np.ones((48, 48), np.float32)
    weights[:10] = 0
    odds[0, 0] = 10.5  # off the object
    window, near = views.part_of(views.WHOLE, weights / 25, odds, aspect)
    (left, top), (right, bottom) = np.reshape(window, (2, 2))
    np.testing.assert_allclose([left + right, top + bottom], [19 / 16, 17 / 16], atol=0.03)
    assert (near > 0).any(axis=1).sum() / (near > 0).any(axis=0).sum() == pytest.approx(aspect, 0.1)


@pytest.mark.parametrize("way", [1, -1])
def test_a_horses_telling_part_is_its_head(way):
    horse = np.pad(~data.horse(), 60)
    lawn = np.uint8(data.grass()[..., None] * [0.4, 0.8, 0.3])
    coat = np.uint8(data.gravel()[..., None] * [0.3, 0.2, 0.1] + [120, 70, 40])
    rgb = np.where(horse[..., None], *(cv2.resize(p, horse.shape[::-1]) for p in (coat, lawn)))
    (left, top, right, bottom), _ = DESCRIBER.scene(rgb[:, ::way].copy()).part
    assert left < 0.5 + way * 0.3 < right < left + 0.5
    assert top < 0.25 < bottom < top + 0.5


def test_a_pyramid_is_close_to_scaling_each_level_apart():
    photo, areas = data.chelsea(), [200_000, 20_000, 9_000, 300]
    for level, area in zip(views.pyramid(photo, areas[::-1]), areas, strict=True):
        assert np.abs(level - views.to_area(photo, area).astype(int)).mean() < 4


def test_the_first_releases_model_paints_the_superpixels_that_its_weights_favour():
    inside = ellipse((120, 90), (0.6, 0.4), (0.25, 0.25))
    rgb = np.where(inside[..., None], np.uint8([200, 30, 30]), np.uint8([40, 140, 40]))
    hidden = np.zeros((42, 1))
    hidden[1] = 1  # how red it is
    finder = Finders.from_arrays({"hidden": hidden, "output": np.array([1.0, -10.0])}).of_objects
    found, truth = finder.map(rgb) > 127, ellipse((64, 64), (0.6, 0.4), (0.25, 0.25))
    assert (found & truth).sum() / (found | truth).sum() > 0.85
