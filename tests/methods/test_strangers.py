import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from fgvc_dask.methods import embedding
from fgvc_dask.methods.strangers import Familiarity, Signs, likeness


def test_known_images_are_familiar_and_those_far_below_them_are_not(rng):
    def signs(shift):
        return Signs(rng.integers(4, size=2000), rng.normal([5, 0.5], [1, 0.1], (2000, 2)) - shift)

    familiarity = Familiarity.fit(signs(0), np.ones(2), 4)
    assert familiarity.chance(signs(0)).mean() > 0.95
    assert np.mean(familiarity.chance(signs([4, 0.4])) > 0.5) < 0.02


def test_too_few_images_reject_nothing():
    few = Signs(np.zeros(3, int), np.ones((3, 2)))
    assert Familiarity.fit(few, np.ones(2), 2).chance(few._replace(values=-few.values)).min() == 1


def test_a_vector_with_no_centres_is_judged_by_how_evenly_it_is_filled():
    vectors = normalize([[1, -1, 1, -1], [0, 0, 3, 0]])
    np.testing.assert_allclose(likeness(vectors, np.empty((0, 4))), [1, 0.5])
    np.testing.assert_allclose(likeness(vectors, np.eye(4)[:3]), [0.5, 1])


def test_a_sketch_keeps_inner_products(rng):
    channels = [normalize(rng.normal(0.3, 1, (20, length))) for length in (384, 9000, 30_000)]
    sketches, joined = embedding.sketch(channels, 20), np.hstack(channels)
    np.testing.assert_allclose(sketches @ sketches.T, joined @ joined.T, atol=0.2)


def test_the_embedders_axes_are_principal_axes(rng):
    sketches = (rng.normal(size=(50, 5)) * [5, 4, 3, 2, 1]) @ rng.normal(size=(5, embedding.SKETCH))
    axes = embedding.Embedder.fit(sketches.astype(np.float32)).axes.astype(float)
    axes[:, :5] = normalize(axes[:, :5], axis=0)
    np.testing.assert_allclose(
        abs(PCA(5).fit(sketches).components_ @ axes[:, :5]), np.eye(5), atol=0.01
    )
    assert not axes[:, 5:].any()


@pytest.mark.parametrize("classes", [2, 384, 5000])
def test_an_embedding_is_short_whatever_the_classes(rng, classes):
    sketches = rng.normal(size=(9, embedding.SKETCH)).astype(np.float32)
    embedded = embedding.Embedder.fit(sketches).embed(rng.dirichlet(np.ones(classes), 9), sketches)
    assert embedded.shape[1] == embedding.length(classes) <= 512
    np.testing.assert_allclose(np.linalg.norm(embedded, axis=1), 1, atol=1e-5)
