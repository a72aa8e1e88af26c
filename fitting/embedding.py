"""Choose `methods.embedding.LOOKS_WEIGHT`: as high as keeps the nearest neighbour's accuracy.

python fitting/embedding.py WORK CUB_200_2011 CARS BLOOD BUTTERFLIES [RECIPE...]
"""

import sys

import numpy as np
from tuning_stores import tuning_stores

from fgvc_dask.methods import embedding
from fgvc_dask.models.classifier import recipe_of

WEIGHTS = 0.25, 0.5, 1.0, 2.0


def main(work, *arguments):
    print("the classifier, then the nearest neighbour at the weights", *WEIGHTS)
    for recipe in arguments[4:] or ("default", "deep"):
        for name, store, _ in tuning_stores(work, recipe, *arguments[:4]):
            labels, probabilities = store["labels/label"][:], store["results/probabilities"][:]
            names = [c.name for c in recipe_of(store.store).channels if c.tells_looks]
            vectors = [store[f"channels/{channel}/encoded/vectors"][:] for channel in names]
            sketches = embedding.sketch(vectors, len(labels))
            embedder = embedding.Embedder(**store.store.arrays("embedder"))
            scores = [store.metrics["accuracy"]]
            for weight in WEIGHTS:
                embedded = embedder.embed(np.nan_to_num(probabilities), sketches, weight)
                nearest = (embedded @ embedded.T - 2 * np.eye(len(labels))).argmax(axis=1)
                scores.append(np.mean(labels[nearest] == labels))
            print(recipe, name, *(f"{score:.1%}" for score in scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
