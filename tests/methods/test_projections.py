import numpy as np
import pytest
import scipy.linalg
from sklearn.decomposition import PCA

from fgvc_dask.methods.byte_products import ByteProduct
from fgvc_dask.methods.moments import Moments
from fgvc_dask.methods.projections import Posterior, cca, pca


def labelled(rng, classes=5, n=600):
    y = rng.integers(classes, size=n)
    return rng.normal(size=(n, 9)) @ rng.normal(size=(9, 9)) + rng.normal(size=(classes, 9))[y], y


def test_moments_of_blocks_add_up_and_survive_a_large_offset(rng):
    x, y = labelled(rng)
    x = (x + 1e4).astype(np.float32)
    merged = Moments.of(x[:100], y[:100], 5) + Moments.of(x[100:], y[100:], 5)
    np.testing.assert_allclose(merged.covariance, np.cov(x.T, bias=True), atol=1e-5)


def test_moments_of_bytes_are_exact(rng):
    x, y = (
        rng.choice(np.uint8([0, 1, 255]), (5000, 7), p=[0.9, 0.05, 0.05]),
        rng.integers(3, size=5000),
    )
    found = Moments.of(x, y, 4)
    np.testing.assert_array_equal(found.products, x.T.astype(int) @ x)
    np.testing.assert_array_equal(found.sums, np.eye(4)[y].T @ x)


def test_pca_matches_scikit_learn(rng):
    x, y = labelled(rng)
    found = pca(Moments.of(x, y, 5), 4).scores(x)
    np.testing.assert_allclose(found, PCA(4).fit_transform(x), atol=1e-4)


def test_cca_finds_the_angles_between_descriptors_and_one_hot_labels(rng):
    x, y = labelled(rng)
    one_hot = np.eye(5)[y]
    angles = scipy.linalg.subspace_angles(x - x.mean(0), one_hot - one_hot.mean(0))
    fitted = cca(Moments.of(x, y, 5), 4, alpha=0)
    np.testing.assert_allclose(fitted.correlations, np.cos(angles)[::-1], atol=1e-6)
    cross = fitted.scores(x).T @ fitted.class_scores[y] / len(x)
    np.testing.assert_allclose(cross, np.diag(fitted.correlations), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_axes_beyond_the_classes_are_whitened(rng, classes):
    x, y = labelled(rng, classes)
    fitted = cca(Moments.of(x, y, classes), 7, alpha=0)
    np.testing.assert_allclose(np.cov(fitted.scores(x).T, bias=True), np.eye(7), atol=1e-4)
    assert np.count_nonzero(fitted.correlations) == classes - 1


@pytest.mark.parametrize("beta", [0.01, 0.5, 0.9])
def test_pcca_is_gaussian_conditioning(rng, beta):
    x, y = labelled(rng)
    fitted = cca(Moments.of(x, y, 5), 4, alpha=0)
    posterior, u = Posterior(fitted, beta), fitted.scores(x)
    for axis, lam in enumerate(fitted.correlations):
        loadings = np.array([lam**beta, lam ** (1 - beta)])
        gain = np.linalg.solve([[1, lam], [lam, 1]], loadings)
        seen = np.column_stack([u[:, axis], fitted.class_scores[y, axis]])
        np.testing.assert_allclose(posterior.mean_given_xy(u, y)[:, axis], seen @ gain, atol=1e-4)
        np.testing.assert_allclose(posterior.mean_given_x(u)[:, axis], seen[:, 0] * lam**beta, 1e-5)
        assert posterior.variance_given_xy[axis] == pytest.approx(1 - gain @ loadings)
        assert posterior.variance_given_x[axis] == pytest.approx(1 - lam ** (2 * beta))


def test_constant_descriptors_give_finite_scores():
    x, y = np.ones((20, 6)), np.arange(20) % 2
    assert not cca(Moments.of(x, y, 2), 4, alpha=0.1).scores(x).any()


@pytest.mark.parametrize("shape", [(0, 96, 32), (1, 1, 1), (7, 33, 17), (50, 384, 64), (5, 999, 3)])
def test_the_integer_product_matches_the_one_in_floats(shape, rng):
    rows, values, columns = shape
    x = rng.integers(0, 256, (rows, values), np.uint8)
    x[:1] = 255
    matrix = rng.normal(size=(values, columns)) * 10 ** rng.uniform(-3, 3, columns)
    matrix[:, 0] = 1  # the largest sum that there can be
    origin = rng.uniform(0, 255, values)
    errors = ByteProduct(matrix, origin)(x) - (x - origin) @ matrix
    assert (np.abs(errors) <= 2e-4 * 255 * np.linalg.norm(matrix, axis=0)).all()
