import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from fgvc_dask.methods.fusion import Fusion, calibrated_loss


def channels(rng, strengths, per_class, classes=10):
    """Logits whose errors are independent, and their labels."""
    labels = np.arange(per_class * classes) % classes
    truth = np.eye(classes)[labels]
    return np.array([s * truth + rng.normal(size=truth.shape) for s in strengths]), labels


def test_the_channels_scales_do_not_matter(rng):
    logits, labels = channels(rng, [2, 1.5, 1], 8)
    scaled = logits * np.array([1, 300, 0.01])[:, None, None] + rng.normal(size=(3, 80, 1))
    plain, other = (Fusion.fit(z, labels, equal=False).probabilities(z) for z in (logits, scaled))
    np.testing.assert_allclose(plain, other, atol=1e-3)


def test_channels_that_do_not_help_get_exactly_nothing(rng):
    logits, labels = channels(rng, [2, 0, -1, 0], 100)
    logits[3] = 0
    noisy_copy = logits[0] + 2 * rng.normal(size=logits[0].shape)
    weights = Fusion.fit(np.array([*logits, noisy_copy]), labels, equal=False).weights
    assert weights[0] == pytest.approx(2, rel=0.1)
    assert weights[1:].tolist() == [0, 0, 0, 0]


def test_eight_images_a_class_come_near_the_best_weights(rng):
    strengths = np.array([2.5, 1.2, 0.8, 0.4, 0.4, 0])
    unseen, truth = channels(rng, strengths, 400)
    best = (Fusion(strengths).probabilities(unseen).argmax(axis=1) == truth).mean()
    fusions = [Fusion.fit(*channels(rng, strengths, 8), equal=False) for _ in range(10)]
    found = [(f.probabilities(unseen).argmax(axis=1) == truth).mean() for f in fusions]
    assert np.mean(found) > best - 0.015


def test_channels_that_are_all_right_are_all_kept(rng):
    weights = Fusion.fit(*channels(rng, [20, 20, 20], 8), equal=False).weights
    assert weights.min() > weights.max() / 3


@pytest.mark.parametrize("equal", [False, True])
def test_channels_that_know_nothing_promise_nothing(equal, rng):
    logits, labels = channels(rng, [-1, -1], 8)
    fusion = Fusion.fit(logits, labels, equal=equal)
    assert fusion.weights.any()
    assert fusion.probabilities(logits).max() < 0.11


def test_the_calibrated_loss_is_that_at_the_best_temperature(rng):
    [logits], labels = channels(rng, [1.5], 200)
    rows = np.arange(len(labels))
    best = minimize_scalar(lambda t: -log_softmax(t * logits, axis=1)[rows, labels].sum())
    assert calibrated_loss(40 * logits, labels) == pytest.approx(best.fun, rel=2e-3)


def test_classes_that_are_spoken_of_softly_are_evened_out(rng):
    voices = np.geomspace(0.4, 2.5, 30)
    (logits, labels), (unseen, truth) = (channels(rng, [2.5], n, classes=30) for n in (40, 100))
    fusion = Fusion.fit(logits * voices, labels, equal=False)
    evened = (fusion.probabilities(unseen * voices).argmax(axis=1) == truth).mean()
    plain, best = ((z[0].argmax(axis=1) == truth).mean() for z in (unseen * voices, unseen))
    assert plain < best - 0.15
    assert evened > best - 0.02
    assert (Fusion.fit(logits * voices, labels, equal=True).gains == 1).all()
