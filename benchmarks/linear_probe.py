"""The usual linear probe on CUB, for the ``deep`` recipe to be measured against.

The class token of the centre crop, and scikit-learn's logistic regression with C chosen on a fifth
of the training images.

    python benchmarks/linear_probe.py CUB_200_2011
"""

import sys

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.preprocessing import normalize

from fgvc_dask.methods.descriptors import network
from fgvc_dask.storage.datasets import read_dataset


def centre_crop(path):
    """The model's own preprocessing: the short side to 256 pixels, then the middle 224."""
    image = Image.open(path).convert("RGB")
    x, y, half = image.width / 2, image.height / 2, min(image.size) * 224 / 256 / 2
    box = (x - half, y - half, x + half, y + half)
    return np.asarray(image.resize((224, 224), Image.Resampling.BICUBIC, box))


def main(dataset):
    images, model = read_dataset(dataset), network.load(*network.pin("facebook/dinov2-small"))
    batches = (images[start : start + 8] for start in range(0, len(images), 8))
    crops = (np.stack([centre_crop(image.path) for image in batch]) for batch in batches)
    x = normalize([tokens.summary for batch in crops for tokens in model.tokens(batch)])
    y, training = (
        np.array([i.label for i in images]),
        np.array([i.split == "train" for i in images]),
    )
    probe = GridSearchCV(
        LogisticRegression(max_iter=1000, tol=1e-5),
        {"C": [1, 10, 100, 1000]},
        cv=StratifiedShuffleSplit(1, test_size=0.2, random_state=0),
    ).fit(x[training], y[training])
    accuracy = balanced_accuracy_score(y[~training], probe.predict(x[~training]))
    print(f"{accuracy:.2%} at C = {probe.best_params_['C']}")


if __name__ == "__main__":
    main(sys.argv[1])
