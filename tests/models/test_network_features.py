import numpy as np
import pytest
import scipy.linalg
from skimage import data as photographs

from fgvc_dask.methods import covariances, views
from fgvc_dask.methods.lengths import unit
from fgvc_dask.models.network_features import describe_network, network_map
from fgvc_dask.models.scenes import Scene
from fgvc_dask.networks.embedding import Embedding
from fgvc_dask.recipes import classification
from fgvc_dask.recipes.pretrained import Network


@pytest.fixture(scope="module")
def deep():
    return classification.load("deep").pinned().descriptors


@pytest.fixture
def cat_on_grass():
    """The cat is right of the middle."""
    rgb = photographs.grass()[:300, :400, None] * np.array([0.5, 0.9, 0.4])
    rgb[90:210, 240:370] = views.resize(photographs.chelsea()[:, 70:400], 130, 120)
    return Scene(rgb.astype(np.uint8), None)


def test_the_map_and_the_window_find_the_object(deep, cat_on_grass):
    found = network_map(cat_on_grass, deep["object"])
    assert found[24:40, 42:56].mean() > 150
    assert found[:, :24].mean() < 30
    left, top, right, bottom = describe_network(cat_on_grass, deep["object"]).window
    assert 0.2 < left < 0.65 and right > 0.9 and top < 0.35 and bottom > 0.65


def test_deeps_descriptors_share_two_passes(deep, cat_on_grass, monkeypatch):
    entered, embed = [], Embedding.tokens

    def counted(self, rgb, places):
        entered.append(len(places))
        return embed(self, rgb, places)

    monkeypatch.setattr(Embedding, "tokens", counted)
    for settings in deep.values():
        assert describe_network(cat_on_grass, settings).values.shape == (1, settings.length)
        network_map(cat_on_grass, settings)
    assert entered == pytest.approx([100, 250], rel=0.06)


@pytest.mark.parametrize("name", ["object", "parts"])
def test_the_evidence_adds_up_to_the_score(name, deep, cat_on_grass, rng):
    features = describe_network(cat_on_grass, deep[name])
    vector = unit(features.values[0])
    direction = vector + 0.01 * rng.standard_normal(len(vector), np.float32)
    xy, shares = features.explain(direction)
    assert xy.shape == (len(shares), 2) and xy.min() > 0 and xy.max() < 1
    assert shares.sum() == pytest.approx(direction @ vector, rel=1e-3)


@pytest.mark.parametrize("shape", [(40, 40), (8, 2000), (2000, 8), (1, 1)])
def test_a_blank_image_of_any_shape_has_finite_vectors(shape, deep):
    scene = Scene(np.zeros((*shape, 3), np.uint8), None)
    for settings in deep.values():
        assert np.isfinite(describe_network(scene, settings).values).all()


def test_a_stored_recipe_without_the_newer_settings_sees_whole_squares_in_float32(cat_on_grass):
    settings = Network(kind="network", view="object", size=100)
    network, rgb = Network(kind="network", precision="float32").load(), cat_on_grass.rgb
    glance = network.tokens(views.resize(rgb, 224, 224))
    window = views.squared(views.window_around(glance.objectness() ** 2), 400, 300)
    wanted = network.tokens(views.resize(views.crop(rgb, window), 100, 100)).summary
    np.testing.assert_allclose(
        describe_network(cat_on_grass, settings).values[0], wanted, atol=1e-4
    )


def test_a_covariance_is_the_matrix_root_of_its_projected_tokens(rng):
    tokens = rng.normal(3, 2, (300, 128)).astype(np.float32)
    axes = covariances._random_axes(128, 1)
    points = (tokens - tokens.mean(1, keepdims=True)) / tokens.std(1, keepdims=True) @ axes
    root = scipy.linalg.sqrtm(points.T @ points)[np.triu_indices(96)]
    np.testing.assert_allclose(covariances.Covariance(tokens, 1).vector(), unit(root), atol=1e-5)


def test_the_random_axes_that_saved_models_rely_on_stay_as_they_are():
    first = covariances._random_axes(2, 0)[:, 0]
    np.testing.assert_allclose(first, unit(np.array([1.764052, 0.978738])), atol=1e-6)
