import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage import data

from fgvc_dask.methods import copies

PHOTOGRAPHS = ("astronaut", "coffee", "chelsea", "rocket", "camera", "gravel", "coins")


def altered(rgb, rng):
    image = Image.fromarray(rgb)
    left, top, right, bottom = rng.uniform(0, 0.08, 4) * np.tile(image.size, 2)
    image = ImageOps.crop(image, tuple(map(round, (left, top, right, bottom))))
    image = ImageOps.scale(image, rng.uniform(0.4, 1.2))
    file = io.BytesIO()
    (ImageOps.mirror(image) if rng.random() < 0.5 else image).save(file, "JPEG", quality=50)
    return np.asarray(Image.open(file))


def families(pictures):
    printed = np.array([copies.fingerprint(rgb) for rgb in pictures])
    pairs = copies.candidates(copies.sketches_of(printed))
    pairs = pairs[copies.similarities(printed, pairs) >= copies.LEAST_SIMILARITY]
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(pictures),) * 2)
    return connected_components(links)[1].tolist()


def test_altered_copies_join_their_own_picture_and_no_other(rng):
    originals = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in PHOTOGRAPHS]
    halves = [half for image in originals for half in np.array_split(np.asarray(image), 2, axis=1)]
    pictures = [rgb for half in halves for rgb in (half, *(altered(half, rng) for _ in range(5)))]
    assert families(pictures) == np.arange(len(halves)).repeat(6).tolist()


def test_a_long_burst_is_one_family(rng):
    frames = [altered(data.chelsea(), rng) for _ in range(3)]
    assert set(families([frame for frame in frames for _ in range(100)])) == {0}


def test_the_same_thing_in_another_colour_is_no_copy():
    swapped = np.ascontiguousarray(data.coffee()[..., [1, 0, 2]])
    printed = np.array([copies.fingerprint(rgb) for rgb in (data.coffee(), swapped)])
    assert copies.similarities(printed, np.array([[0, 1]])) < 0.5


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, number: np.full((60, 80, 3), 100 + number),
        lambda rng, number: rng.normal(128, 3, (60, 80, 3)),
        lambda rng, number: np.broadcast_to(np.arange(80)[:, None] + number, (60, 80, 3)),
        lambda rng, number: np.eye(8)[..., None] * 200 + rng.integers(30, size=(8, 8, 3)),
        lambda rng, number: np.full((1, 1, 3), number),
    ],
    ids=["flat", "noise", "ramps", "tiny", "dots"],
)
def test_pictures_with_little_in_them_do_not_chain(rng, draw):
    pictures = [np.ascontiguousarray(draw(rng, number), np.uint8) for number in range(40)]
    assert families([*pictures, pictures[0]]) == [*range(40), 0]


def test_candidates_are_the_nearest_earlier_sketches(rng):
    sketches = (rng.normal(0, 20, 64) + rng.normal(0, 12, (600, 64))).astype(np.int8)
    unit, expected = copies.directions(sketches), set()
    for row in range(len(unit)):
        cosines = unit[:row] @ unit[row]
        nearest = np.argsort(-cosines)[: copies.NEIGHBOURS]
        expected |= {(other, row) for other in nearest if cosines[other] >= copies.LEAST_COSINE}
    assert len(expected) > 600
    assert {*map(tuple, copies.candidates(sketches))} == expected
