"""The `paper` recipe from the fastest peer at each stage, on two processes.

    python benchmarks/peer_pipeline.py train LIST.csv MODEL
    python benchmarks/peer_pipeline.py predict MODEL LIST.csv

It has the recipe's sizes and two fits to its three, and no mirroring, checks or store.
"""

import csv
import sys
import warnings
from pathlib import Path

import cv2
import joblib
import numpy as np
import vlfeat
from skimage.feature import fisher_vector
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

SAMPLE = 128  # descriptors from each image, as `paper` takes from 513 to 7,812 images


def each(function, arguments):
    return joblib.Parallel(2)(joblib.delayed(function)(*a) for a in arguments)


def describe(path):
    image, parts = cv2.imread(path, cv2.IMREAD_COLOR_RGB), []
    for scale in (1, 0.7, 0.5):
        factor = scale * (50_000 * 3 / image.size) ** 0.5
        small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        parts.append(np.hstack(vlfeat.dense_sift(cv2.GaussianBlur(small, (7, 7), 1), 5, 5)[0]))
    return np.sqrt(np.concatenate(parts))


def sample(path, size):
    x = describe(path)
    return x[np.random.default_rng(0).permutation(len(x))[:size]]


def fit_axes(samples, labels):
    x, y = np.concatenate(samples), np.repeat(labels, list(map(len, samples)))
    pca = PCA(64).fit(x).components_.T
    cca = np.float32(LinearDiscriminantAnalysis("eigen").fit(x, y).scalings_[:, :64])
    pool = x[np.random.default_rng(0).permutation(len(x))[:32_000]]
    return [(axes, pool @ axes) for axes in (pca, cca, cca)]


def fit_coder(axes, points):
    gmm = GaussianMixture(
        32,
        covariance_type="diag",
        init_params="k-means++",
        max_iter=20,
        reg_covar=1e-3 * points.var(axis=0).mean(),
    )
    with warnings.catch_warnings(action="ignore"):
        return axes, gmm.fit(points)


def encode(path, coders):
    x, vectors = describe(path), []
    for index, (axes, gmm) in enumerate(coders):
        if index % 3 < 2:  # PCCA shares CCA's axes
            points = x @ axes
        vectors.append(np.float32(fisher_vector(points, gmm, improved=True)))
    return vectors


def fit_classifier(trial, final, y, held):
    model, scores = LogisticRegression(warm_start=True), {}
    for alpha in (1, 0.1, 0.01, 0.001):
        model.set_params(alpha=alpha).fit(trial[~held], y[~held])
        scores[alpha] = model.score(trial[held], y[held])
    return LogisticRegression(alpha=max(scores, key=scores.get)).fit(final, y)


def classify(paths, coders, classifiers):
    vectors = np.array(each(encode, ((path, coders) for path in paths))).swapaxes(0, 1)
    total = sum(c.decision_function(x) for c, x in zip(classifiers, vectors, strict=True))
    return classifiers[0].classes_[total.argmax(axis=1) if total.ndim > 1 else 1 * (total > 0)]


def read(listing):
    return np.array(list(csv.reader(Path(listing).read_text().splitlines()))[1:]).T


def train(listing, model):
    paths, labels, splits = read(listing)
    taught, y = paths[splits != "test"], labels[splits != "test"]
    held, size = splits[splits != "test"] == "val", SAMPLE
    samples = each(sample, ((path, size) for path in taught))
    trial = [s for s, is_held in zip(samples, held, strict=True) if not is_held]
    fits = each(fit_axes, [(trial, y[~held]), (samples, y)])
    coders = each(fit_coder, [*fits[0], *fits[1]])
    x = np.array(each(encode, ((path, coders) for path in taught))).swapaxes(0, 1)
    classifiers = each(fit_classifier, ((x[c], x[3 + c], y, held) for c in range(3)))
    joblib.dump((coders[3:], classifiers), model)
    predicted = classify(paths[splits == "test"], coders[3:], classifiers)
    print(np.mean(predicted == labels[splits == "test"]))


def predict(model, listing):
    print(*classify(read(listing)[0], *joblib.load(model)), sep="\n")


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
