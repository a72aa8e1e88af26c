"""The steps of `default` and `deep`, on painted scenes whose answers are known."""

import numpy as np
import pytest

from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.segmentation import group, signatures, token_group
from fgvc_dask.methods.segmentation.lessons import Example, Lesson
from fgvc_dask.methods.segmentation.noise import Screen
from fgvc_dask.methods.segmentation.perceptron import Perceptron
from fgvc_dask.methods.segmentation.refine import refine
from fgvc_dask.methods.segmentation.regions import find_regions
from fgvc_dask.methods.segmentation.scores import agreement
from fgvc_dask.methods.tokens import Tokens
from fgvc_dask.models.cosegmentation.cosegmenter import Cosegmenter, method_of
from fgvc_dask.models.cosegmentation.method import Marked
from fgvc_dask.recipes import cosegmentation

SHAPE = 96, 128
RED, BLUE, YELLOW, GREEN = (210, 40, 40), (40, 60, 200), (230, 210, 50), (70, 120, 70)


def disc(x, y, radius, shape=SHAPE):
    rows, columns = np.indices(shape)
    return np.hypot(columns - x, rows - y) < radius


def painted(rng, ground, *parts):
    rgb = np.full((*parts[0][0].shape, 3), ground, float)
    for mask, colour in parts:
        rgb[mask] = colour
    return (rgb + rng.normal(0, 4, rgb.shape)).clip(0, 255).astype(np.uint8)


def overlap(mask, truth):
    return agreement(mask, truth)[1]


@pytest.fixture(scope="module")
def method():
    return method_of(cosegmentation.load({"base": "default", "superpixels": {"count": 200}}))


def test_a_perceptron_is_a_line_and_its_rectified_units():
    weights = np.array([[1.0, 1.0, -1.0], [0.5, -1.0, 0.0]])
    outputs = Perceptron(weights, np.array([10.0, 100.0]))(np.array([[3.0], [-2.0]]))
    np.testing.assert_allclose(outputs, [3.5 + 10 * 2, -1.5 + 100 * 2])


def test_saliency_prefers_what_differs_from_the_border_to_what_touches_it(rng):
    ball, sky = disc(70, 55, 20), np.indices(SHAPE)[0] < 20
    regions = find_regions(painted(rng, GREEN, (sky, BLUE), (ball, RED)), count=200)
    assert overlap(regions.prior[regions.labels] > 0.5, ball) > 0.9


def test_the_group_speaks_for_what_recurs_and_against_what_is_background_elsewhere(rng):
    balls = [disc(50 + 5 * i, 48, 18) for i in range(6)]
    scenes = [painted(rng, (BLUE, GREEN)[i % 2], (ball, RED)) for i, ball in enumerate(balls)]
    model = group.fit_group(
        [(r, r.prior) for r in (find_regions(rgb, count=200) for rgb in scenes)]
    )
    ball, decoy = disc(42, 48, 16), disc(86, 48, 16)
    regions = find_regions(painted(rng, GREEN, (ball, RED), (decoy, BLUE)), count=200)
    assert regions.prior[regions.labels][decoy].mean() > 0.5
    first = group.look_by_colour(regions, regions.prior, model)
    by_colour, log_odds = first.matches[regions.labels, 0], first.log_odds[regions.labels]
    assert by_colour[ball].mean() > 1 > -1 > by_colour[decoy].mean()
    assert log_odds[ball].mean() > max(log_odds[decoy].mean(), 0)


def test_tokens_find_what_recurs_and_not_what_draws_attention(rng):
    """Each image also has a thing of its own, which the network attends to as much."""
    kinds, images, truths = np.eye(24, dtype=np.float32), [], []
    for i in range(8):
        layout = np.full((12, 16), 1 + i)
        layout[3:9, 2 + i % 2 : 7], layout[4:8, 10:14] = 0, 12 + i
        patches = unit(kinds[layout] + rng.normal(0, 0.03, (12, 16, 24)))
        attention = np.where(layout == 1 + i, 1, 8) * rng.uniform(0.9, 1.1, layout.shape)
        tokens = Tokens(kinds[0], np.float32(patches), attention / attention.sum())
        pixels = layout.repeat(8, axis=0).repeat(8, axis=1)
        rgb = painted(rng, GREEN, (pixels == 0, RED), (pixels == 12 + i, BLUE))
        regions = find_regions(rgb, count=200)
        images.append((regions, token_group.pool(tokens, regions.labels)))
        truths.append(pixels == 0)
    model = token_group.fit_tokens(images)
    for (regions, pooled), truth in zip(images, truths, strict=True):
        log_odds = token_group.look_by_tokens(regions, pooled, model).log_odds
        assert overlap(log_odds[regions.labels] > 0, truth) > 0.9


def test_refining_finds_the_edge_and_a_leg_at_four_times_the_size(rng):
    body, leg = disc(250, 150, 90, (384, 512)), np.zeros((384, 512), bool)
    leg[230:330, 244:256] = True
    rgb = painted(rng, GREEN, (body | leg, RED))
    probability = np.where(disc(64, 39, 20), 0.95, 0.01)
    probability[55:85, 55:70] = 0.3  # the superpixels that the leg is a small part of
    mask = refine(rgb, probability, smoothness=4)
    assert overlap(mask, body | leg) > 0.98
    assert mask[leg].mean() > 0.95


def test_strays_do_not_hide_each_other(method, rng):
    scenes = [painted(rng, GREEN, (disc(50 + 2 * i, 48, 20), RED)) for i in range(12)]
    scenes += [painted(rng, YELLOW, (np.indices(SHAPE)[1] % 16 < 8 + i, BLUE)) for i in range(3)]
    sample = np.array([method.graph_of(rgb)["signature"] for rgb in scenes])
    assert sample.shape[1:] == (signatures.PLAIN_PARTS, signatures.PLAIN_LENGTH)
    weigh = method.weights.perceptron("noise")
    assert (Screen.fit(sample).scores(sample, weigh) > 0.5).tolist() == [True] * 12 + [False] * 3
    assert Screen.fit(sample[10:13]).scores(sample, weigh).tolist() == [1] * 15


def test_a_lesson_keeps_no_order_of_its_examples(rng):
    looks, wanted = rng.normal(size=(300, 3)), np.arange(300) < 100
    lesson = Lesson.fit([Example(looks, np.full(300, 1 / 300), np.zeros(300), wanted * 1.0)])
    places = (lesson.landmarks[:, None] == looks).all(axis=2).argmax(axis=1)
    np.testing.assert_array_equal(wanted[places], lesson.on_object)
    assert np.mean(np.diff(places) == 1) < 0.05


@pytest.mark.parametrize("meant", ["whole", "part", "dull thing"])
@pytest.mark.parametrize("count", [1, 3])
def test_examples_say_which_object_is_meant(method, rng, meant, count):
    scenes, truths = [], []
    for i in range(6):
        whole, dull = disc(58 + 3 * i, 44, 28), disc(16, 76 - 4 * i, 13)
        cap = whole & (np.indices(SHAPE)[0] < 36)
        scenes.append(painted(rng, GREEN, (whole, RED), (cap, YELLOW), (dull, (100, 110, 100))))
        truths.append({"whole": whole, "part": cap, "dull thing": dull}[meant])
    graphs = [method.graph_of(rgb) for rgb in scenes]
    taught = Cosegmenter.fit(method, graphs, list(map(Marked.of, graphs, truths))[:count])
    assert overlap(taught.outline(scenes[-1], graphs[-1], SHAPE).mask, truths[-1]) > 0.9


def test_quality_is_higher_for_a_clear_object_than_for_clutter(method, rng):
    ball = disc(60, 48, 26)
    clutter = rng.integers(256, size=(12, 16, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    outlines = []
    for rgb in (painted(rng, GREEN, (ball, RED)), clutter):
        graph = method.graph_of(rgb)
        outlines.append(Cosegmenter.fit(method, [graph]).outline(rgb, graph, SHAPE))
    assert outlines[0].quality > 0.75 > 0.55 > outlines[1].quality
    assert outlines[0].box == (35, 23, 51, 51)
