import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize

from fgvc_dask.methods import folds, linear, metrics, ridge
from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.methods.logistic import LogisticSolver


def examples(rng, length):
    y = rng.choice(4, 200, p=[0.5, 0.3, 0.1, 0.1])
    x = normalize(rng.normal(size=(200, length)) + 0.3 * rng.normal(size=(4, length))[y] + 0.5)
    x[1] = x[0]
    return linear.Examples(x.astype(np.float32), y, metrics.balancing_weights(y), 4)


@pytest.mark.parametrize("solver", [ridge.PrimalSolver, ridge.DualSolver])
@pytest.mark.parametrize("length", [20, 600])
def test_ridge_regression_and_its_held_out_folds_match_scikit_learn(rng, solver, length):
    x, y, weights, _ = given = examples(rng, length)
    solved, targets = solver(given), ridge.TARGET * np.eye(4)[y]
    theirs = Ridge(0.1).fit(x, targets, weights).predict(x)
    np.testing.assert_allclose(linear.logits(x, solved.parameters(0.1)), theirs, atol=0.02)
    theirs = Ridge(0.3).fit(x[:150], targets[:150], weights[:150]).predict(x[150:])
    np.testing.assert_allclose(solved.held_out(0.3, np.arange(150, 200)), theirs, atol=0.02)


@pytest.mark.parametrize("length", [20, 600], ids=["short vectors", "through the Gram matrix"])
def test_logistic_regression_matches_scikit_learn(rng, length):
    x, y, weights, _ = given = examples(rng, length)
    solved = LogisticSolver(given, tolerance=1e-7)
    theirs = LogisticRegression(alpha=0.1, tol=1e-9, max_iter=999)
    held_out = softmax(solved.held_out(0.1, np.arange(150, 200)), axis=1)
    theirs.fit(x[:150], y[:150], weights[:150])
    np.testing.assert_allclose(held_out, theirs.predict_proba(x[150:]), atol=5e-3)
    fitted = softmax(linear.logits(x, solved.parameters(0.1)), axis=1)
    np.testing.assert_allclose(fitted, theirs.fit(x, y, weights).predict_proba(x), atol=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_families_whole_and_spread_each_class(seed):
    rng = np.random.default_rng(seed)
    links = rng.integers(300, size=(60, 2))
    family = folds.families(rng.permutation(300).astype(np.uint64), links)
    labels = (family % 5).astype(int)
    halves = np.where(family % 7 == 0, 1, -1)
    fold = folds.deal(labels, family, halves)
    np.testing.assert_array_equal(*fold[links.T])
    assert set(fold[halves == 1] % 2) == {1}
    for label in range(5):
        _, first = np.unique(family[labels == label], return_index=True)
        counts = np.bincount(fold[labels == label][first], minlength=12)
        assert max(np.ptp(counts[::2]), np.ptp(counts[1::2])) <= 1
    assert np.bincount(labels[folds.even_sample(labels, family, 50)]).tolist() == [10] * 5


def test_an_even_sample_does_not_favour_large_families(rng):
    bursts = np.arange(4000).reshape(-1, 20)  # and as many images that stand alone
    links = np.column_stack([bursts[:, :-1].ravel(), bursts[:, 1:].ravel()])
    family = folds.families(rng.integers(2**63, size=8000, dtype=np.uint64), links)
    chosen = folds.even_sample(np.zeros(8000, int), family, 2000)
    assert chosen[:4000].sum() == pytest.approx(1000, abs=250)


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
