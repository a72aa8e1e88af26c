"""Which images train, which validate and which are scored."""

import dataclasses
import functools
import logging
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.pipelines.classification.features import box_window
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.images import TEXT, Image
from fgvc_dask.storage.stages import Stage, key_of

#: A hold-out is a test split of our own making; unlike the user's, the final model trains on it.
SPLITS = ("train", "validation", "holdout", "test")
MAX_CLASSES = 20_000
_HELD_SHARE = 0.2
_ENOUGH_VALIDATION = 5000
log = logging.getLogger(__name__)


def arrange(images: list[Image]) -> list[Image]:
    """Split the images, and order them: those that are learned from, scored, and left out.

    Both depend on pixels and labels alone, so one data set gives one model, however it is listed.
    """
    images = [with_sound_box(image) for image in images]
    known = {i.label for i in images if not i.error and i.split != "test"}
    if not 2 <= len(known) <= MAX_CLASSES:
        raise Error(
            f"A classifier needs readable training images of 2 to {MAX_CLASSES:,} classes, and "
            f"there are {len(known):,}: put each class in its own folder, or give it its own label."
        )
    unseen = "its class has no training images"
    images = [i if i.error or i.label in known else i.left_out(unseen) for i in images]
    usable = [image for image in images if not image.error]
    if not usable[0].split:
        usable = [dataclasses.replace(image, split="train") for image in usable]
        usable = _hold(usable, "holdout", _HELD_SHARE)
    if all(image.split != "validation" for image in usable):
        training = sum(image.split == "train" for image in usable)
        usable = _hold(usable, "validation", min(_HELD_SHARE, _ENOUGH_VALIDATION / training))
    usable.sort(key=lambda i: (i.split in SPLITS[2:], i.label, i.digest, i.box, i.split, i.path))
    return usable + sorted((i for i in images if i.error), key=lambda image: image.path)


def with_sound_box(image: Image) -> Image:
    try:
        if not image.error:
            box_window(image, image.width, image.height)
    except UnreadableImage as error:
        return image.left_out(str(error))
    return image


def _hold(images: list[Image], split: str, share: float) -> list[Image]:
    """Move a share of each class's training images to ``split``.

    Identical images move together, and every class keeps at least one.
    """
    digests, labels = defaultdict(set), defaultdict(set)
    for image in images:
        if image.split == "train":
            digests[image.label].add(image.digest)
            labels[image.digest].add(image.label)
    held, moved = set[str](), Counter[str]()
    for label, own in sorted(digests.items()):
        for digest in sorted(own - held):
            if moved[label] >= max(round(share * len(own)), 1):
                break
            if all(moved[other] + 1 < len(digests[other]) for other in labels[digest]):
                held.add(digest)
                moved.update(labels[digest])
    return [
        dataclasses.replace(i, split=split) if i.split == "train" and i.digest in held else i
        for i in images
    ]


def repeats_in_test(images: list[Image]) -> int:
    """Warn of the test images that are also trained on, and count them."""
    trained = {i.digest: i for i in images if not i.error and i.split != "test"}
    repeats = [i for i in images if not i.error and i.split == "test" and i.digest in trained]
    if repeats:
        pairs = "; ".join(f"{i.name} is {trained[i.digest].name}" for i in repeats[:5])
        log.warning(
            "%d test images are identical to training images, which inflates the accuracy (%s)",
            len(repeats),
            pairs,
        )
    return len(repeats)


@dataclass(frozen=True)
class Labels:
    """The ``labels`` stage: each row's class and split as numbers, or -1 if it is left out."""

    classes: np.ndarray
    label: np.ndarray
    split: np.ndarray

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.split, [SPLITS.index(split) for split in splits]))


@functools.lru_cache(maxsize=2)
def load_labels(stage: Stage) -> Labels:
    return Labels(**stage.load())


def save_labels(run: Run) -> Stage:
    classes = sorted({image.label for image in run.images if not image.error})
    number = {name: index for index, name in enumerate(classes)}
    label = [-1 if image.error else number[image.label] for image in run.images]
    split = [-1 if image.error else SPLITS.index(image.split) for image in run.images]
    stage = run.stage("labels", classes, label, split)
    stage.save(
        {
            "classes": (["class"], np.array(classes, TEXT)),
            "label": (["image"], np.array(label, np.int32)),
            "split": (["image"], np.array(split, np.int8)),
        },
        splits=SPLITS,
    )
    return stage


@dataclass(frozen=True)
class Fit:
    """One fitting of the channels: the trial, which validation images stay out of, or the final."""

    group: str  #: where its stages are in the store
    splits: tuple[str, ...]  #: those that it learns from
    encodes: range  #: the rows that it needs vectors of
    labels: Stage
    key: str  #: of the images that it learns from, and their labels

    @classmethod
    def on(cls, run: Run, labels: Stage, group: str, splits: tuple[str, ...], rows: int) -> "Fit":
        learned = [(i.identity, i.label) for i in run.images if not i.error and i.split in splits]
        key = key_of(learned, load_labels(labels).classes.tolist())
        return cls(group, splits, range(rows), labels, key)

    @property
    def rows(self) -> np.ndarray:
        return load_labels(self.labels).rows(*self.splits)
