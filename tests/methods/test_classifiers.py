import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize

from fgvc_dask.methods import linear, metrics
from fgvc_dask.methods.fusion import Fusion


@pytest.mark.parametrize("length", [20, 600], ids=["short vectors", "through the Gram matrix"])
@pytest.mark.parametrize("kind", ["logistic", "ridge"])
def test_classifiers_match_scikit_learn(rng, kind, length):
    y = rng.choice(4, 200, p=[0.5, 0.3, 0.1, 0.1])
    x = normalize(rng.normal(size=(200, length)) + 0.3 * rng.normal(size=(4, length))[y] + 0.5)
    x[1] = x[0]
    weights = metrics.balancing_weights(y[:150])
    problem = linear.in_memory(x[:150], y[:150], weights, 4, kind)
    found = linear.logits(x[150:], linear.fit(problem, 0.1, tolerance=1e-7))
    if kind == "ridge":
        theirs = Ridge(0.1).fit(x[:150], linear.RIDGE_TARGET * np.eye(4)[y[:150]], weights)
        np.testing.assert_allclose(found, theirs.predict(x[150:]), atol=0.05)
    else:
        theirs = LogisticRegression(C=10, tol=1e-9, max_iter=999).fit(x[:150], y[:150], weights)
        np.testing.assert_allclose(softmax(found, axis=1), theirs.predict_proba(x[150:]), atol=5e-3)


def test_fusion_calibrates_a_good_channel_and_drops_a_useless_one(rng):
    true = 2 * rng.normal(size=(4000, 5))
    y = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
    logits = np.array([4 * true, rng.normal(size=true.shape)])
    fusion = Fusion.fit(logits, y, equal=False)
    np.testing.assert_allclose(fusion.weights, [0.25, 0], atol=0.03)
    p = fusion.probabilities(logits)
    assert metrics.calibration_error(p.max(axis=1), p.argmax(axis=1) == y) < 0.03


def test_a_taper_calibrates_scores_that_grow_faster_than_their_log_odds(rng):
    true = 2 * rng.normal(size=(4000, 20))
    y = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
    logits = np.sinh(0.5 * true)[None]
    assert Fusion.fit(logits, y, equal=True).taper == pytest.approx(0.5, abs=0.05)


def test_a_few_right_answers_do_not_buy_certainty():
    logits, y = 5 * np.eye(2)[None], np.arange(2)
    assert Fusion.fit(logits, y, equal=False).probabilities(logits).max() < 0.9


def test_mean_class_accuracy_and_its_interval(rng):
    truth, predicted = rng.choice(3, (2, 90), p=[0.7, 0.2, 0.1])
    expected = balanced_accuracy_score(truth, predicted)
    assert metrics.mean_class_accuracy(truth, predicted) == pytest.approx(expected)
    half_right = metrics.accuracy_interval(np.arange(100) % 2, np.zeros(100))
    np.testing.assert_allclose(half_right, [0.4038, 0.5962], atol=1e-4)
