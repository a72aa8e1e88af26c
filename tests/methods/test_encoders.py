import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from fgvc_dask.methods.encoders import FisherEncoder, WordEncoder, balancing


@pytest.fixture
def x(rng):
    return rng.normal(size=(3000, 6)) + 2 * rng.normal(size=(5, 6))[rng.integers(5, size=3000)]


def test_fisher_vector_matches_scikit_image(x):
    gmm = GaussianMixture(5, covariance_type="diag", random_state=0).fit(x)
    means, variances = fisher_vector(x[:700], gmm)[5:].reshape(2, -1)
    expected = np.concatenate([means, -variances])
    found = FisherEncoder(gmm.weights_, gmm.means_, gmm.covariances_).encode(x[:700])
    np.testing.assert_allclose(
        found * np.abs(found), expected / np.abs(expected).sum(), rtol=1e-2, atol=1e-4
    )


def test_the_mixture_is_as_likely_as_scikit_learns(x, rng):
    theirs = GaussianMixture(8, covariance_type="diag", random_state=0).fit(x).score(x)
    ours = logsumexp(FisherEncoder.fit(x, 8, rng).log_densities(x), axis=1).mean()
    assert ours > theirs - 0.05


def test_words_count_the_nearest_centres(x, rng):
    encoder = WordEncoder.fit(x, 12, rng)
    counts = np.bincount(cdist(x, encoder.means).argmin(axis=1), minlength=12)
    np.testing.assert_allclose(encoder.encode(x) ** 2, counts / len(x), atol=1e-3)


@pytest.mark.parametrize("kind", [FisherEncoder, WordEncoder])
def test_a_weight_counts_as_repeats_and_evidence_adds_up(kind, x, rng):
    encoder, x = kind.fit(x, 5, rng), x[:200]
    weights = rng.integers(1, 4, len(x))
    vector = encoder.encode(x, weights)
    np.testing.assert_allclose(vector, encoder.encode(x.repeat(weights, axis=0)), atol=1e-3)
    assert encoder.evidence(x, weights, vector).sum() == pytest.approx(1, abs=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [FisherEncoder, WordEncoder])
def test_flat_images_do_not_collapse_a_codebook(kind, rng):
    flat = np.zeros((3, 6))
    assert np.isfinite(kind.fit(flat, 8, rng).encode(flat + 1)).all()


def test_full_balance_gives_every_gaussian_the_same_norm(rng):
    vector = rng.normal(size=(2, 4, 3)) * np.array([1, 5, 0.1, 2])[:, None]
    balanced = vector.ravel() * balancing(vector.ravel(), 4, 1)
    np.testing.assert_allclose((balanced.reshape(2, 4, 3) ** 2).sum(axis=(0, 2)), 0.25, 1e-4)


@pytest.mark.parametrize(("components", "scale"), [(1, 1), (13, 1e-3), (64, 50), (70, 1)])
def test_sparse_sums_match_the_dense_ones(components, scale, x, rng):
    x = scale * x  # a small scale makes the log-densities positive
    mixture, weights = FisherEncoder.fit(x[:600], components, rng), rng.random(len(x))
    shares = weights[:, None] * mixture.posteriors(x)
    offsets = (x[:, None] - mixture.means) / scale
    mass, first, second = mixture.statistics(x, weights)
    np.testing.assert_allclose(mass, shares.sum(axis=0), atol=0.02, rtol=1e-4)
    np.testing.assert_allclose(first / scale, np.einsum("nk,nkd->kd", shares, offsets), atol=0.1)
    expected = np.einsum("nk,nkd->kd", shares, offsets**2)
    np.testing.assert_allclose(second / scale**2, expected, atol=0.3, rtol=1e-3)
