import cv2
import numpy as np
import pytest
from skimage import data

from fgvc_dask.errors import Error
from fgvc_dask.methods.moments import Moments
from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.models.describer import Describer, Finders
from fgvc_dask.models.vectorisers import Pool, Pooling
from fgvc_dask.recipes import classification

RECIPE = classification.load("default")
[FACING] = [channel for channel in RECIPE.channels if channel.odd]
DESCRIBER = Describer(RECIPE, Finders(ObjectFinder.shipped()))


def coil(rng):
    """Clockwise, at any angle, in any colour."""
    rgb = cv2.resize(rng.integers(40, 200, (6, 6, 3), np.uint8), (200, 160))
    turns = np.linspace(-rng.uniform(12, 16), 0, 200)
    path = rng.uniform(40, 62) * np.exp(0.16 * turns + 1j * (turns + rng.uniform(0, 7)))
    points = np.column_stack([path.real, path.imag]) + rng.normal((100, 80), 7)
    return cv2.polylines(rgb, [np.int32(points)], False, rng.integers(0, 255, 3).tolist(), 5)


def described(pictures):
    return [(s, DESCRIBER.features(s, FACING.descriptor)) for s in map(DESCRIBER.scene, pictures)]


def fitted(seen):
    values = np.concatenate([features.values for _, features in seen])
    xy = np.concatenate([features.xy for _, features in seen])
    labels = np.zeros(len(values), int)
    return Pooling.fit(FACING, Moments.of(values, labels, 1), Pool(values, xy, labels))


def test_coils_are_told_from_their_mirror_images(rng):
    ways = np.resize([1, -1], 160)
    seen = described([coil(rng)[:, ::way].copy() for way in ways])
    pooling = fitted(seen[:60])
    vectors = np.array([pooling.vector(*pair) for pair in seen], float)
    direction = np.linalg.lstsq(vectors[:60], ways[:60])[0]
    assert np.mean(np.sign(vectors[60:] @ direction) == ways[60:]) >= 0.85


def test_a_mirror_negates_an_odd_vector_and_its_evidence_adds_up():
    one, other = described([data.chelsea(), data.chelsea()[:, ::-1].copy()])
    pooling = fitted([one, *described([data.coffee(), data.astronaut(), data.rocket()])])
    vector = pooling.vector(*one).astype(float)
    assert vector @ pooling.vector(*other) < -0.4
    places, shares = pooling.evidence(one[1], vector)
    assert len(places) == len(shares) == len(one[1].xy)
    assert shares.sum() == pytest.approx(1, abs=0.1)


def test_an_odd_channel_needs_a_descriptor_that_is_not_mirrored():
    with pytest.raises(Error, match="mirror = false"):
        classification.load({"base": "default", "descriptors": {"facing": {"mirror": True}}})
