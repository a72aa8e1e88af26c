"""Which images are learned from, which are scored, and which fold each is held out in."""

import functools
import logging
from dataclasses import dataclass

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.methods import folds
from fgvc_dask.methods.learners import FEWEST_FOLDS
from fgvc_dask.pipelines.classification.audit import COPIES
from fgvc_dask.pipelines.classification.copies import find_copies
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.catalogue import Catalogue, text_keys
from fgvc_dask.storage.checks import check_images
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Table

#: Where the user gives no split, every image is in the hold-out: each fold is scored in its turn.
SPLITS = ("train", "validation", "holdout", "test")
MAX_CLASSES = 20_000
_TRIAL_IMAGES = 12_500  # which one worker can hold
_TRIAL_IMAGES_A_CLASS = 4
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labels:
    """The ``labels`` stage. Its numbers are −1 for a row that they do not apply to."""

    classes: np.ndarray
    label: np.ndarray
    split: np.ndarray
    fold: np.ndarray  #: of a row that is learned from
    in_trial: np.ndarray  #: whether it is in the bounded sample that is held out fold by fold
    judged: np.ndarray  #: whether its scores come from fits that know its class, and not its label

    def in_split(self, *splits: str) -> np.ndarray:
        return np.isin(self.split, [SPLITS.index(split) for split in splits])

    @functools.cached_property
    def learned(self) -> np.ndarray:
        return self.fold >= 0

    @functools.cached_property
    def scored(self) -> np.ndarray:
        """The rows that the stated accuracy rests on."""
        return self.judged & self.in_split("test", "holdout")

    @functools.cached_property
    def validating(self) -> np.ndarray:
        """The rows that choose penalties and weights: the user's validation images, or else all."""
        usable = self.judged & self.in_trial
        theirs = usable & self.in_split("validation")
        return theirs if theirs.any() else usable


@functools.lru_cache(maxsize=2)
def load_labels(stage: Stage) -> Labels:
    return Labels(**stage.load())


def training_classes(images: Catalogue) -> np.ndarray:
    """Their names, in order. Too few or too many are an error."""
    learned = images.learned
    classes = sorted({label for label, used in zip(images.label, learned, strict=True) if used})
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise Error(
            f"A classifier needs readable training images of 2 to {MAX_CLASSES:,} classes, and "
            f"there are {len(classes):,}: give each class its own folder or label."
        )
    return np.array(classes, images.label.dtype)


def training_size(images: Catalogue) -> tuple[int, int]:
    """How many images are learned from, and how many classes they have."""
    return int(images.learned.sum()), len(training_classes(images))


def arrange(images: Catalogue) -> None:
    """Order the images: those that are learned from, the test split, and those that are left out.

    Within each they go by their pixels, which shuffles them. So the first rows are a fair sample,
    and one data set gives one model, however it is listed.
    """
    images.error = check_images(images).error
    label = class_numbers(images.label, training_classes(images))
    images.error[images.usable & (label < 0)] = "its class has no training images"
    images.split[images.usable & (images.split == "")] = "holdout"
    rank = np.where(images.usable, images.split == "test", 2)
    order = np.lexsort((label, images.contents(), rank))
    left_out = order[np.count_nonzero(images.usable) :]
    left_out[:] = left_out[np.argsort(images.path[left_out], kind="stable")]
    images.reorder(order)


def class_numbers(names: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each name's place among the classes, or −1."""
    number = {name: index for index, name in enumerate(classes)}
    return np.fromiter((number.get(name, -1) for name in names), np.int32, len(names))


def trial_size(learned: int, classes: int) -> int:
    return min(learned, max(_TRIAL_IMAGES, _TRIAL_IMAGES_A_CLASS * classes))


def deal_folds(
    run: Run, fingerprints: Table, halves: np.ndarray | None = None
) -> tuple[Stage, dict[str, int]]:
    """The ``labels`` stage, and its part of the summary. ``halves`` is as for `_save_labels`."""
    pairs, similarity = find_copies(run, fingerprints)
    copies = {"rows": (["pair", "end"], pairs), "similarity": (["pair"], similarity)}
    run.stage(COPIES, pairs, similarity).save(copies)
    family = _find_families(run, pairs)
    leaks = {"test_images_also_trained_on": _count_leaks(run.images, family)}
    return _save_labels(run, family, halves), leaks


def _find_families(run: Run, copies: np.ndarray) -> np.ndarray:
    """A key for each row, shared by copies, by one picture's boxes, and by a group's images."""
    images = run.images
    usable = np.flatnonzero(images.usable)
    grouped = np.flatnonzero(images.usable & (images.group != ""))
    links = [
        copies,
        folds.links_between_equals(images.pixel_keys(), usable),
        folds.links_between_equals(text_keys(images.group), grouped),
    ]
    return folds.families(run.contents, np.vstack(links))


def _save_labels(run: Run, family: np.ndarray, halves: np.ndarray | None) -> Stage:
    """Deal the folds.

    ``halves`` is for supervised axes that are already fitted. For each row whose label they have
    seen, it has the half that was fitted without it, and otherwise −1.
    """
    images, classes = run.images, training_classes(run.images)
    halves = np.full(len(images), -1) if halves is None else halves
    label = np.where(images.usable, class_numbers(images.label, classes), -1)
    split = np.where(images.usable, class_numbers(images.split, np.array(SPLITS)), -1)
    learned = images.learned
    fold = np.full(len(images), -1, np.int8)
    fold[learned] = folds.deal(label[learned], family[learned], halves[learned])
    if (validation := learned & (images.split == "validation")).any():
        fold[fold == 0] = 2  # the user's validation images are held out together, and alone
        fold[validation] = 0
    in_trial, size = learned.copy(), trial_size(int(learned.sum()), len(classes))
    in_trial[learned] = folds.even_sample(label[learned], family[learned], size)

    seen_by_axes = (halves >= 0) & (~learned | (halves != fold % 2))
    seen_by_trial = learned & ~in_trial & np.isin(family, family[in_trial])
    judged = images.usable & ~seen_by_axes & ~seen_by_trial
    judged &= ~in_trial | _has_classmates_elsewhere(label, fold, in_trial)
    columns = {"label": label, "split": split.astype(np.int8), "fold": fold}
    columns |= {"in_trial": in_trial, "judged": judged}
    stage = run.stage("labels", classes, columns)
    if not stage.done():
        arrays = {name: (["image"], values) for name, values in columns.items()}
        stage.save({"classes": (["class"], classes), **arrays}, splits=SPLITS)
    return stage


def _count_leaks(images: Catalogue, family: np.ndarray) -> int:
    """Warn of relatives on both sides of the user's split. Returns those in the test split."""
    for split, others in (("validation", ["train"]), ("test", ["train", "validation"])):
        taught = images.usable & np.any([images.split == other for other in others], axis=0)
        leaks = np.flatnonzero(
            images.usable & (images.split == split) & np.isin(family, family[taught])
        )
        relatives = [np.argmax(taught & (family == family[row])) for row in leaks[:5]]
        pairs = zip(images.name[leaks[:5]], images.name[relatives], strict=True)
        if len(leaks):
            log.warning(
                "%d %s images are copies of training images, or share their group, which inflates "
                "the accuracy (%s)",
                len(leaks),
                split,
                "; ".join(f"{one} and {other}" for one, other in pairs),
            )
    return len(leaks)


def _has_classmates_elsewhere(label: np.ndarray, fold: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether some of these rows are of each row's class, and are not held out with it."""
    counts = np.zeros((label.max() + 1, FEWEST_FOLDS), int)
    np.add.at(counts, (label[rows], fold[rows] % FEWEST_FOLDS), 1)
    return counts.sum(axis=1)[label] > counts[label, fold % FEWEST_FOLDS]
