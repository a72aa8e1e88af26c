"""Classification recipes on validation data: CUB's training images, and generated textures.

python benchmarks/validation.py CUB_200_2011 ingredients   # what each part of `default` adds
python benchmarks/validation.py CUB_200_2011 hard-cases    # `default` beside `paper`
"""

import copy
import csv
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import fgvc_dask as fd
from fgvc_dask.recipes import classification
from fgvc_dask.storage.datasets import read_dataset


def birds(cub, classes, counts=(20,)):
    """Rows for some classes: ten images to score, and the next of ``counts`` to train on."""
    training = [image for image in read_dataset(cub) if image.split == "train"]
    groups = [list(group) for _, group in itertools.groupby(training, lambda image: image.label)]
    return [
        (image.path, image.label, "val" if number < 10 else "train")
        for group, count in zip(groups[classes], itertools.cycle(counts))
        for number, image in enumerate(group[: 10 + count])
    ]


def textures(folder, grey):
    """Noisy tiles with no object in them. Scored tiles come from another part of each picture."""
    rng, rows = np.random.default_rng(0), []
    names = ["brick", "chelsea", "coffee", "grass", "gravel", "hubble_deep_field", "moon", "retina"]
    for name in [*names, "cell", "immunohistochemistry"]:
        picture = Image.fromarray(getattr(data, name)()).convert("L" if grey else "RGB")
        parts = np.array_split(np.asarray(picture), 4)
        for number in range(40):
            part = parts[number % 4]
            top, left = rng.integers(np.subtract(part.shape[:2], 48))
            tile = part[top : top + 48, left : left + 48]
            path = folder / f"{name}-{number}-{grey}.png"
            Image.fromarray(np.uint8(rng.normal(tile, 4).clip(0, 255))).save(path)
            rows.append((path, name, "val" if number % 2 else "train"))
    return rows


def ingredients():
    """The default recipe, taken apart a step at a time, and listed from the barest."""
    recipe, steps = classification.load("default").model_dump(), []

    def step(name, channels=None, descriptors=None, drop=()):
        steps.append((f"+ {name}", copy.deepcopy(recipe)))
        recipe["channels"] = [
            c | (channels or {}) for c in recipe["channels"] if c["name"] not in drop
        ]
        recipe["descriptors"] = {
            n: d | (descriptors or {}) for n, d in recipe["descriptors"].items()
        }

    step("colour by CCA, and the whole scene", drop=("colour-cca", "scene"))
    step("colour statistics", drop=("colour",))
    step("256 Gaussians, not 32", {"components": 32})
    step("ridge regression, balanced Gaussians", {"classifier": "logistic", "balance": 0})
    step("mirroring and position", {"position": False}, {"mirror": False})
    step("the object's map and crop", descriptors={"view": "whole"})
    return [("opponent SIFT of the whole image", recipe), *reversed(steps)]


def score(folder, rows, recipe):
    with (folder / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        accuracy = fd.train(folder / "list.csv", store, recipe).metrics["accuracy"]
        return f"{accuracy:.1%} | {time.perf_counter() - start:.0f} s"


def main(cub, table):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if table == "ingredients":
            rows = birds(cub, np.s_[1::6])
            for title, recipe in ingredients():
                print(f"| {title} | {score(folder, rows, recipe)} |", flush=True)
            return
        cases = {
            "colour textures": textures(folder, grey=False),
            "grey textures": textures(folder, grey=True),
            "two look-alike classes": birds(cub, np.s_[28:30]),
            "five images a class": birds(cub, np.s_[2::10], [5]),
            "classes of 20, 2 and 4 images": birds(cub, np.s_[5::10], [20, 2, 4]),
        }
        for title, rows in cases.items():
            scores = (score(folder, rows, recipe) for recipe in ("paper", "default"))
            print(f"| {title} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
