"""Stores of the tuning sets' training images, and of pictures that are strangers to each."""

import csv
from pathlib import Path

import numpy as np

import fgvc_dask as fd
from fgvc_dask.storage.datasets import read_dataset, read_inputs

UNRELATED, OTHER_SPECIES = 40, 100  # pictures from each source


def training_images(dataset):
    images = read_dataset(dataset)
    return images.take(images.split != "test")


def write_list(path, images):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(
            [("path", "label"), *zip(images.path, images.label, strict=True)]
        )
    return path


def some(paths, count):
    return np.random.default_rng(0).permutation(list(paths))[:count].tolist()


def tuning_stores(work, recipe, cub, cars, blood, butterflies, **cluster):
    """For each set: its name, its trained store, and encoded stores of each kind of stranger.

    The birds are every tenth species of CUB. Stores that ``work`` already has are reused.
    """
    birds = training_images(cub)
    is_tenth = np.isin(birds.label.tolist(), sorted(set(birds.label))[::10])
    sets = {"birds": birds.take(is_tenth), "cars": training_images(cars)}
    sets["blood"] = training_images(blood)
    pools = {name: some(images.path, UNRELATED) for name, images in sets.items()}
    pools["butterflies"] = some(read_inputs([butterflies]).path, UNRELATED)
    Path(work).mkdir(exist_ok=True)
    for name, images in sets.items():
        stem = f"{work}/{recipe}-{name}"
        if not Path(f"{stem}.done").exists():
            fd.train(write_list(f"{stem}.csv", images), stem, recipe, overwrite=True, **cluster)
        strangers = {"unrelated": [p for other in pools if other != name for p in pools[other]]}
        if name == "birds":
            strangers["other species"] = some(birds.path[~is_tenth], OTHER_SPECIES)
        for kind, paths in strangers.items():
            if not Path(f"{stem}.done").exists():
                fd.encode(stem, paths, f"{stem}-{kind}", overwrite=True, **cluster)
        Path(f"{stem}.done").touch()
        yield name, fd.open(stem), {kind: fd.open(f"{stem}-{kind}") for kind in strangers}
