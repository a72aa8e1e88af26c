"""How well `coseg` finds images that lack their group's object.

    python benchmarks/noise.py ICOSEG_STORE [CUB_200_2011]

The store is one that `coseg` made of all iCoseg. Five times over, each group's signatures are
filled up to 20% with those of other subjects from its own half, and screened. CUB's training images
serve as clean groups whose backgrounds vary, or whose objects vary too. A bird
is located if its mask's box overlaps the true one by over a half.
"""

import re
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import fgvc_dask as fd
from fgvc_dask.methods.segmentation import noise
from fgvc_dask.methods.segmentation.scores import agreement
from fgvc_dask.storage.datasets import read_dataset
from fgvc_dask.storage.masks import unpack_mask

SUBJECTS = "bear|stonehenge|taj|panda|airshow|kite|gymnastics|skating|players|kendo"


def subject(group):
    found = re.search(SUBJECTS, group.lower())
    return found[0] if found else group


def signatures_of(result):
    return result["graphs/signature"][:], result["images/label"][:].astype(object)


def among_strays(signatures, labels, names, tolerance, sources=None):
    """Precision and recall of rejection, with strays from these groups or from ``sources``."""
    rng, lost, strays = np.random.default_rng(1), 0, []
    for name in 5 * names:
        own = signatures[labels == name]
        others = signatures[
            np.isin(labels, [n for n in sources or names if subject(n) != subject(name)])
        ]
        group = np.concatenate([own, rng.choice(others, round(len(own) / 4), replace=False)])
        rejected = noise.Screen.fit(group, tolerance).scores(group) < 0.5
        lost += rejected[: len(own)].sum()
        strays += rejected[len(own) :].tolist()
    return sum(strays) / (sum(strays) + lost), np.mean(strays)


def clean_groups(cub):
    rng = np.random.default_rng(1)
    training = [image for image in read_dataset(cub, boxes=True) if image.split == "train"]
    labels = sorted({image.label for image in training})[7::20]
    yield "one species", [[i for i in training if i.label == label][:20] for label in labels]
    yield "many species", [rng.choice(training, 20, replace=False) for _ in range(10)]


def box_overlap(mask, box):
    """J of a true box and the box around a mask."""
    x, y, width, height = map(int, box)
    truth = np.zeros_like(mask)
    truth[y : y + height, x : x + width] = True
    left, top, across, down = cv2.boundingRect(mask.view(np.uint8))
    mask[top : top + down, left : left + across] = True
    return agreement(mask, truth)[1]


def outcome(groups, icoseg, tolerance):
    with tempfile.TemporaryDirectory() as folder:
        for number, group in enumerate(groups):
            (place := Path(folder, "images", str(number))).mkdir(parents=True)
            for image in group:
                (place / Path(image.path).name).symlink_to(image.path)
        result = fd.coseg(f"{folder}/images", f"{folder}/store", icoseg.recipe)
        boxes = {Path(image.path).name: image.box for group in groups for image in group}
        packed = result.store.stage("masks").take(range(len(result.images)), "bits")["bits"]
        found = [
            box_overlap(unpack_mask(bits, image), boxes[Path(image.path).name]) > 0.5
            for image, bits in zip(result.images, packed, strict=True)
        ]
        (x, own), (strays, others) = signatures_of(result), signatures_of(icoseg)
    both = np.concatenate([x, strays]), np.concatenate([own, others])
    _, recall = among_strays(*both, sorted(set(own)), tolerance, sorted(set(others)))
    return (
        f"{result.metrics['rejected']} of {len(found)} rejected, {np.mean(found):.0%} located, "
        f"recall of iCoseg's images {recall:.3f}"
    )


def main(store, cub=None):
    result = fd.open(store)
    signatures, labels = signatures_of(result)
    deep = result.recipe["method"] == "tokens"
    tolerance, names = (
        noise.TOKEN_TOLERANCE if deep else noise.HISTOGRAM_TOLERANCE,
        sorted(set(labels)),
    )
    for half, groups in {"all": names, "tuning": names[::2], "untuned": names[1::2]}.items():
        precision, recall = among_strays(signatures, labels, groups, tolerance)
        print(f"iCoseg, {half}: precision {precision:.3f}, recall {recall:.3f}")
    for title, groups in clean_groups(cub) if cub else ():
        print(f"CUB, {title} a group: {outcome(groups, result, tolerance)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
