"""Choose `fd.grabcut`'s smoothness on iCoseg's tuning half, and compare the result with OpenCV's.

    python fitting/grabcut.py fit ICOSEG      five images of each tuning group
    python fitting/grabcut.py score ICOSEG    the last image of every group

A loose box is the image less 5% on each side. A tight one is the object's, grown by as much.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fgvc_dask.methods.segmentation import grabcut
from fgvc_dask.methods.segmentation.scores import agreement


def read(path):
    truth = path.parents[2] / "ground_truth" / path.parent.name / f"{path.stem}.png"
    return np.asarray(Image.open(path).convert("RGB")), np.asarray(Image.open(truth).convert("1"))


def loose(truth):
    sides = np.array(truth.shape[::-1])
    return (*(sides // 20).tolist(), *(sides - 2 * (sides // 20)).tolist())


def tight(truth):
    sides, places = np.array(truth.shape[::-1]), np.argwhere(truth)[:, ::-1]
    start = np.maximum(places.min(axis=0) - sides // 20, 1)
    end = np.minimum(places.max(axis=0) + sides // 20, sides - 1)
    return (*start.tolist(), *(end - start).tolist())


def opencv(rgb, box):
    cv2.setRNGSeed(0)
    mask = np.zeros(rgb.shape[:2], np.uint8)
    cv2.grabCut(rgb, mask, box, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_RECT)
    return mask % 2 == 1


def overlaps(cut, examples, box):
    return np.array([agreement(cut(rgb, box(truth)), truth)[1] for rgb, truth in examples])


def fit(groups):
    picks = [(paths, np.unique(np.linspace(0, len(paths) - 1, 5, dtype=int))) for paths in groups]
    examples = [read(paths[index]) for paths, indices in picks[::2] for index in indices]
    for first, least_left in ((50, 0), (75, 0.02), (100, 0), (100, 0.02), (140, 0.02)):
        grabcut.SMOOTHNESSES, grabcut.LEAST_LEFT = (first, first / 2, first / 4), least_left
        means = [overlaps(grabcut.grabcut, examples, box).mean() for box in (loose, tight)]
        print(f"smoothness {first}, {least_left} left: loose {means[0]:.1%}, tight {means[1]:.1%}")


def score(groups):
    examples = [read(paths[-1]) for paths in groups]
    overlaps(grabcut.grabcut, examples[:1], loose)  # compile
    for cut in (grabcut.grabcut, opencv):
        start = time.process_time()
        found = overlaps(cut, examples, loose)
        seconds = (time.process_time() - start) / len(examples)
        print(
            f"{cut.__name__}: {found.mean():.1%}, untuned {found[1::2].mean():.1%}, {seconds:.3f} s"
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    folders = sorted(Path(sys.argv[2], "images").iterdir())
    {"fit": fit, "score": score}[sys.argv[1]]([sorted(folder.iterdir()) for folder in folders])
