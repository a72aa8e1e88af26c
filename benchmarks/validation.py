"""Classification recipes on validation data: training images, and generated pictures.

python benchmarks/validation.py ingredients CUB_200_2011 CARS/train BLOOD/train
python benchmarks/validation.py hard-cases CUB_200_2011   # `default` beside `paper`
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import cv2
import lists
import numpy as np
from PIL import Image
from skimage import data

import fgvc_dask as fd
from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.recipes import classification
from fgvc_dask.storage.datasets import read_dataset

ORDER = ["scene", "shape", "colour", "part-shape", "part-colour"]


def birds(cub, classes, counts=(20,)):
    """Rows for some classes: ten images to score, and the next of ``counts`` to train on."""
    groups = lists.birds_by_class(cub)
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


def coils(folder):
    """Spirals that coil either way, at any angle: 30 of each to train on, and 100 to score."""
    rng, rows = np.random.default_rng(0), []
    for number in range(260):
        rgb = cv2.resize(rng.integers(40, 200, (6, 6, 3), np.uint8), (200, 160))
        turns = np.linspace(-rng.uniform(12, 16), 0, 200)
        line = rng.uniform(40, 62) * np.exp(0.16 * turns + 1j * (turns + rng.uniform(0, 7)))
        points = np.column_stack([line.real, line.imag]) + rng.normal((100, 80), 7)
        cv2.polylines(rgb, [np.int32(points)], False, rng.integers(0, 255, 3).tolist(), 5)
        way, path = ("left", "right")[number % 2], folder / f"coil-{number}.png"
        cv2.imwrite(path, rgb[:, ::-1] if way == "left" else rgb)
        rows.append((path, way, "train" if number < 60 else "val"))
    return rows


def train(folder, rows, recipe):
    """Into a new store inside the folder."""
    return fd.train(lists.write(folder / "list.csv", rows), tempfile.mkdtemp(dir=folder), recipe)


def leave_one_out(vectors, labels, penalty):
    """Each image's scores, by a ridge regression on all of the others."""
    targets = np.eye(labels.max() + 1)[labels]
    inverse = np.linalg.inv(vectors @ vectors.T + 10 + penalty * np.eye(len(labels)))
    return targets - inverse @ targets / inverse.diagonal()[:, None]


def accuracies(folder, images):
    """Of the first channel of `default`, of the first two fused, and so on."""
    result = train(folder, [(image.path, image.label, "train") for image in images], "default")
    _, labels = np.unique([image.label for image in result.images], return_inverse=True)
    channels = {channel.name: channel for channel in classification.load("default").channels}
    logits = []
    for name in ORDER:
        vectors = result[f"channels/{name}/encoded/vectors"][:].astype(np.float32)
        logits.append(leave_one_out(vectors, labels, channels[name].penalty_for(len(labels))))
        fusion = Fusion.fit(np.array(logits), labels, equal=False)
        yield np.mean(fusion.probabilities(np.array(logits)).argmax(axis=1) == labels)


def ingredients(folder, cub, *others):
    """The birds are the 50 species that the part finder has not seen."""
    sets = [[image for group in lists.birds_by_class(cub)[1::4] for image in group]]
    sets += [list(read_dataset(other)) for other in others]
    columns = [list(accuracies(folder, images)) for images in sets]
    for name, *row in zip(ORDER, *columns, strict=True):
        print(f"| + `{name}` | {' | '.join(f'{accuracy:.1%}' for accuracy in row)} |")


def score(folder, rows, recipe):
    start = time.perf_counter()
    accuracy = train(folder, rows, recipe).metrics["accuracy"]
    return f"{accuracy:.1%} | {time.perf_counter() - start:.0f} s"


def hard_cases(folder, cub):
    cases = {
        "colour textures": textures(folder, grey=False),
        "grey textures": textures(folder, grey=True),
        "coils that differ only by a mirror": coils(folder),
        "two look-alike classes": birds(cub, np.s_[28:30]),
        "five images a class": birds(cub, np.s_[2::10], [5]),
        "classes of 20, 2 and 4 images": birds(cub, np.s_[5::10], [20, 2, 4]),
    }
    for title, rows in cases.items():
        scores = (score(folder, rows, recipe) for recipe in ("paper", "default"))
        print(f"| {title} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    table, *datasets = sys.argv[1:]
    with tempfile.TemporaryDirectory() as name:
        {"ingredients": ingredients, "hard-cases": hard_cases}[table](Path(name), *datasets)
