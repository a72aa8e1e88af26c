import numpy as np
import pytest

from fgvc_dask.methods import discriminant, linear
from fgvc_dask.methods.linear import Examples
from fgvc_dask.methods.metrics import balancing_weights

SOLVERS = [(discriminant.PrimalSolver, 10), (discriminant.DualSolver, 200)]


def examples_of(rng, length):
    labels = np.repeat(np.arange(5), [20, 9, 14, 30, 2])
    x = rng.normal(size=(5, length))[labels] + rng.normal(size=(len(labels), length)) + 2
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return Examples(x.astype(np.float16), labels, balancing_weights(labels), 5)


def obvious(examples, penalty, x):
    """Minus half the Mahalanobis distance to each class that is present."""
    rows, labels, weights = examples.x.astype(float), examples.labels, examples.weights
    means = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
    residuals = rows - means[labels]
    scatter = (weights * residuals.T) @ residuals + penalty * np.eye(rows.shape[1])
    offsets = x[:, None] - means
    return -np.einsum("ncd,de,nce->nc", offsets, np.linalg.inv(scatter), offsets) / 2


def standard(logits):
    centred = logits - logits.mean(axis=1, keepdims=True)
    return centred / centred.std()


@pytest.mark.parametrize(("solver", "length"), SOLVERS)
def test_it_is_the_textbook_discriminant(solver, length, rng):
    examples = examples_of(rng, length)
    found = linear.logits(examples.x, solver(examples).parameters(0.3))
    wanted = obvious(examples, 0.3, examples.x)
    np.testing.assert_allclose(standard(found), standard(wanted), atol=5e-3)


@pytest.mark.parametrize(("solver", "length"), SOLVERS)
def test_held_out_rows_are_scored_by_a_fit_to_the_others(solver, length, rng):
    examples, held = examples_of(rng, length), np.array([0, 5, 21, 40, 73, 74])
    others = examples.take(np.delete(np.arange(75), held))
    found = solver(examples).held_out(0.3, held)
    wanted = obvious(others, 0.3, examples.x[held])
    np.testing.assert_allclose(standard(found[:, :4]), standard(wanted), atol=5e-3)
    assert 4 not in found.argmax(axis=1)  # all of that class was held out


@pytest.mark.parametrize(("solver", "length"), SOLVERS)
def test_identical_vectors_give_finite_logits(solver, length):
    examples = Examples(np.ones((6, length), np.float16), np.arange(6) % 2, np.ones(6), 2)
    assert np.isfinite(solver(examples).parameters(0.01)).all()
    assert np.isfinite(solver(examples).held_out(0.01, np.array([0, 2, 4]))).all()
