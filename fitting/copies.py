"""Fit the near-copy sketch and its two thresholds, on training images and altered copies of them.

    python fitting/copies.py fit DATASET...      writes methods/copies.npy, prints the thresholds
    python fitting/copies.py score DATASET...    on the test images, which the fit has not seen

The package's were fitted on every tenth class of CUB-200-2011, forty classes of Stanford Cars, and
the blood cells of Acevedo and others (2020).
"""

import io
import sys
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
from PIL import Image, ImageOps

from fgvc_dask.methods import copies
from fgvc_dask.storage.datasets import read_dataset

COPIES = 4  # of each image
RIDGE = 0.1  # of the mean variance between copies
WANTED_RECALL = 0.975  # in every data set
COSINE_MARGIN = 0.1  # for kinds of pictures that the axes have not seen
SIMILARITY_MARGIN = 0.05  # for harsher changes than those that are made here


def altered(image, rng):
    """Cropped by up to a tenth on each side, shrunk, perhaps mirrored, and compressed."""
    cut = rng.uniform(0, 0.1, 4) if rng.random() < 0.7 else rng.choice([0, 0.1], 4)
    box = np.rint([cut[0], cut[1], 1 - cut[2], 1 - cut[3]] * np.tile(image.size, 2))
    image = image.crop(tuple(box))
    size = np.rint(np.multiply(image.size, rng.uniform(0.3, 1))).clip(min=48)
    image = image.resize(tuple(size.astype(int)), Image.BILINEAR)
    image = ImageOps.mirror(image) if rng.random() < 0.5 else image
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(30, 95)))
    return Image.open(file)


def shrunk(image):
    return cv2.resize(np.asarray(image), (80, 80), interpolation=cv2.INTER_AREA)


def families(dataset, split, count, rng):
    """Each image of a split followed by its copies, shrunk as a fingerprint first shrinks them."""
    found = []
    for listed in read_dataset(dataset):
        if listed.split == split:
            image = Image.fromarray(listed.load(400**2).rgb)
            family = [image, *(altered(image, rng) for _ in range(count))]
            found.append([shrunk(member) for member in family])
    return found


def fit_axes(all_families):
    """The directions in which pictures differ most, for how little their copies do."""
    thumbnails = [[copies.thumbnail(rgb) for rgb in family] for family in all_families]
    measured = np.array(
        [[copies.measures(t[:, ::way]) for t in family for way in (1, -1)] for family in thumbnails]
    )
    length = measured.shape[-1]
    flat = measured.reshape(-1, length)
    within = np.cov((measured - measured.mean(axis=1, keepdims=True)).reshape(-1, length).T)
    within += RIDGE * np.trace(within) / length * np.eye(length)
    best = length - copies.SKETCH_LENGTH, length - 1
    ratios, axes = scipy.linalg.eigh(np.cov(flat.T), within, subset_by_index=best)
    axes /= ratios**0.25  # or the first few would decide alone
    return np.vstack([axes, -flat.mean(axis=0) @ axes]).astype(np.float16)


def fingerprints(found):
    return np.array([[copies.fingerprint(rgb) for rgb in family] for family in found])


def fit_thresholds(found):
    """The strictest cosine and similarity that keep nearly all of one data set's copies."""
    rows = np.arange(len(found) * (1 + COPIES)).reshape(len(found), -1)
    pairs = np.column_stack([rows[:, 0].repeat(COPIES), rows[:, 1:].ravel()])
    printed = fingerprints(found).reshape(rows.size, -1)
    cosines = copies.directions(copies.sketches_of(printed))[pairs].prod(axis=1).sum(axis=1)
    similarity = np.quantile(copies.similarities(printed, pairs), 1 - WANTED_RECALL)
    return np.quantile(cosines, 0.002) - COSINE_MARGIN, similarity - SIMILARITY_MARGIN


def fit(datasets, rng):
    found = [families(dataset, "train", COPIES, rng) for dataset in datasets]
    axes = fit_axes([family for one in found for family in one])
    np.save(Path(copies.__file__).with_suffix(".npy"), axes)
    cosine, similarity = np.floor(20 * np.min([*map(fit_thresholds, found)], axis=0)) / 20
    print(f"LEAST_COSINE = {cosine:.2f}\nLEAST_SIMILARITY = {similarity:.2f}")


def score(datasets, rng):
    """Search among a data set's test images and one copy of each."""
    for dataset in datasets:
        printed = fingerprints(families(dataset, "test", 1, rng))
        order = rng.permutation(2 * len(printed))
        printed, family = printed.reshape(len(order), -1)[order], order // 2
        pairs = copies.candidates(copies.sketches_of(printed))
        pairs = family[pairs[copies.similarities(printed, pairs) >= copies.LEAST_SIMILARITY]]
        right = pairs[:, 0] == pairs[:, 1]
        count = len(order) // 2
        joined = len(np.unique(pairs[~right]))
        print(f"{dataset}: {right.sum()} of {count} copies found; {joined} images joined to others")


if __name__ == "__main__":
    {"fit": fit, "score": score}[sys.argv[1]](sys.argv[2:], np.random.default_rng(0))
