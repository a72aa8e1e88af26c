import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fgvc_dask as fd


@parametrize_with_checks([fd.CCA(), fd.PCCA(), fd.FisherVector(2), fd.BagOfWords(3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def images(rng, signal):
    y = np.repeat(["ant", "bee", "fly"], 15)
    centres = dict(zip(np.unique(y), signal * rng.normal(size=(3, 12)), strict=True))
    return [centres[label] + rng.normal(size=(rng.integers(20, 40), 12)) for label in y], y


@pytest.mark.parametrize("encoder", [fd.FisherVector(2), fd.BagOfWords(8)])
def test_a_grid_search_over_images_with_unequal_numbers_of_descriptors(rng, encoder):
    pipeline = make_pipeline(fd.PCCA(4), encoder, LogisticRegression(alpha=0.01))
    search = GridSearchCV(pipeline, {"pcca__beta": [0.01, 0.1]}, cv=3).fit(*images(rng, 0.5))
    assert search.best_score_ > 0.9


def test_labels_do_not_leak_into_scored_images(rng):
    projection = fd.PCCA(2, beta=0.9, use_labels=True)
    pipeline = make_pipeline(projection, fd.FisherVector(2), LogisticRegression(alpha=0.01))
    x, y = images(rng, 0)
    assert cross_val_score(pipeline, x, y, cv=3).mean() < 0.55
    assert pipeline[-1].fit(vectors := pipeline[:-1].fit_transform(x, y), y).score(vectors, y) == 1


def test_an_image_without_descriptors_is_a_row_of_zeros(rng):
    x, _ = images(rng, 1)
    vectors = fd.FisherVector(2).fit(x).transform([x[0], np.empty((0, 12))])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 0], atol=1e-6)


@pytest.mark.parametrize("empty", [np.empty((0, 12)), np.empty(0), [], None], ids=range(4))
def test_an_empty_image_alone_or_first(rng, empty):
    x, y = images(rng, 1)
    pipeline = make_pipeline(fd.PCCA(2), fd.FisherVector(2)).fit([empty, *x[1:]], y)
    np.testing.assert_array_equal(pipeline.transform([empty]), np.zeros((1, 8)))
    np.testing.assert_allclose(pipeline.transform([empty, x[1]])[1:], pipeline.transform(x[1:2]))


@pytest.mark.parametrize("projection", [fd.CCA(2), fd.PCCA(2)])
def test_pandas_in_and_out(rng, projection):
    x, y = images(rng, 1)
    expected = make_pipeline(clone(projection), fd.BagOfWords(4)).fit_transform(x, y)
    series = pd.Series(x, index=range(100, 145))
    pipeline = make_pipeline(clone(projection), fd.BagOfWords(4)).set_output(transform="pandas")
    for found in (pipeline.fit_transform(series, pd.Series(y)), pipeline.transform(series)):
        assert list(found.columns) == [f"bagofwords{word}" for word in range(4)]
        np.testing.assert_allclose(found, expected)
    assert isinstance(pipeline[0].transform(x[0]), pd.DataFrame)
