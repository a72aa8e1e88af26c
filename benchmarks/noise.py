"""How well `coseg` finds images that lack their group's object.

    python benchmarks/noise.py ICOSEG CUB_200_2011 [RECIPE]

Each iCoseg group is filled up to 20% with images of other subjects from its own half. CUB's classes
serve as clean groups with varied backgrounds, and mixtures of them as groups of varied colour.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import fgvc_dask as fd
from fgvc_dask.storage.datasets import read_dataset

SUBJECTS = "bear|stonehenge|taj|panda|airshow|kite|gymnastics|skating|players|kendo"


def subject(group):
    found = re.search(SUBJECTS, group.lower())
    return found[0] if found else group


def with_strays(groups, rng):
    mixed = {}
    for name, paths in groups.items():
        others = [p for other in groups if subject(other) != subject(name) for p in groups[other]]
        mixed[name] = [*paths, *rng.choice(others, round(len(paths) / 4), replace=False)]
    return mixed


def halves(icoseg):
    groups = {g.name: sorted(g.iterdir()) for g in sorted(Path(icoseg, "images").iterdir())}
    names = list(groups)
    return {
        "tuning": {n: groups[n] for n in names[::2]},
        "untuned": {n: groups[n] for n in names[1::2]},
    }


def birds(cub, rng):
    training = [image for image in read_dataset(cub) if image.split == "train"]
    labels = sorted({image.label for image in training})[7::25]
    species = {label: [Path(i.path) for i in training if i.label == label][:20] for label in labels}
    mixed = {f"mixed {n}": [Path(i.path) for i in rng.choice(training, 20)] for n in range(5)}
    return {"one species a group": species, "many species a group": mixed}


def rejected(groups, recipe):
    """For each group, whether each of its images is rejected."""
    with tempfile.TemporaryDirectory() as folder:
        for name, paths in groups.items():
            Path(folder, "images", name).mkdir(parents=True)
            for number, path in enumerate(paths):
                Path(folder, "images", name, f"{number:04}.jpg").symlink_to(path.absolute())
        result = fd.coseg(f"{folder}/images", f"{folder}/store", recipe)
        kept, labels = result["verdicts/contains_object"][:], result["images/label"][:]
    return {name: ~kept[labels == name] for name in groups}


def main(icoseg, cub, recipe="default"):
    rng = np.random.default_rng(1)
    for half, groups in halves(icoseg).items():
        found = rejected(with_strays(groups, rng), recipe)
        lost = sum(found[name][: len(paths)].sum() for name, paths in groups.items())
        strays = np.concatenate([found[name][len(paths) :] for name, paths in groups.items()])
        print(
            f"iCoseg, {half} half: {strays.sum()} of {len(strays)} strays found, {lost} others lost"
        )
    for title, groups in birds(cub, rng).items():
        found = np.concatenate(list(rejected(groups, recipe).values()))
        print(f"CUB, {title}: {found.sum()} of {len(found)} lost")


if __name__ == "__main__":
    main(*sys.argv[1:])
