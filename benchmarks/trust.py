"""How far answers can be trusted: strangers, wrong labels beside cleanlab, and the embedding.

    python benchmarks/trust.py STORE DATASET --unrelated DATASET... [--other-classes DATASET]

STORE was trained on DATASET, which has a test split. Strangers come from the others' test splits.
"""

import argparse
import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import roc_auc_score

import fgvc_dask as fd
from fgvc_dask.storage.datasets import read_dataset

STRANGERS = 50  # from each source
CHANGED = 0.05


def strangers(result, datasets, count):
    rng, paths, classes = np.random.default_rng(0), [], set(result.images.label)
    for images in map(read_dataset, datasets):
        foreign = [i.path for i in images if i.split == "test" and i.label not in classes]
        paths += rng.permutation(foreign)[:count].tolist()
    theirs = np.array(
        [row.probability for row in fd.predict(result.store.location, paths, workers=2)]
    )
    known = result["results/confidence"][:][result.images.split == "test"]
    area = roc_auc_score(np.arange(len(known) + len(theirs)) < len(known), [*known, *theirs])
    return f"area {area:.3f}, over 0.5 {np.mean(theirs > 0.5):.1%}"


def nearest_neighbour(result):
    vectors, images = result["embedding/vectors"][:], result.images
    tested = images.split == "test"
    nearest = (vectors[tested] @ vectors[~tested].T).argmax(axis=1)
    return np.mean(images.label[~tested][nearest] == images.label[tested])


def wrong_labels(result, dataset, scratch):
    """Change some training labels at random, update a copy of the store, and audit it."""
    rng, images = np.random.default_rng(0), read_dataset(dataset)
    images, classes = images.take(images.split != "test"), result["labels/classes"][:].tolist()
    changed = rng.permutation(len(images))[: round(CHANGED * len(images))]
    for row in changed:
        images.label[row] = rng.choice([name for name in classes if name != images.label[row]])
    with (scratch / "changed.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("path", "label"), *zip(images.path, images.label, strict=True)]
        )
    store = shutil.copytree(result.store.location, scratch / "store")
    updated = fd.update(scratch / "changed.csv", store, workers=2)

    judged = updated["labels/judged"][:]
    probabilities = updated["results/probabilities"][:][judged]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    quality = get_label_quality_scores(updated["labels/label"][:][judged], probabilities)
    lists = {
        "ours": [finding.path for finding in fd.audit(store) if finding.issue == "label"],
        "cleanlab": updated.images.path[judged][np.argsort(quality)],
    }
    planted = set(images.path[changed])
    found = {who: len(planted & set(paths[: len(planted)])) for who, paths in lists.items()}
    return f"of {len(planted)}, {found}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("dataset")
    parser.add_argument("--unrelated", nargs="+", required=True)
    parser.add_argument("--other-classes")
    given = parser.parse_args()
    result = fd.open(given.store)
    print("unrelated:", strangers(result, given.unrelated, STRANGERS))
    if given.other_classes:
        print("other classes:", strangers(result, [given.other_classes], 3 * STRANGERS))
    print(f"accuracy {result.metrics['accuracy']:.1%}, nearest {nearest_neighbour(result):.1%}")
    with tempfile.TemporaryDirectory() as scratch:
        print("wrong labels:", wrong_labels(result, given.dataset, Path(scratch)))


if __name__ == "__main__":
    main()
