"""Bring a trained store up to date with its data set, keeping the fitted encoders."""

import dataclasses
import functools
import logging
from typing import Any, Unpack

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.models.classifier import FOREGROUND, LABELS, recipe_of
from fgvc_dask.models.decisions import FUSION
from fgvc_dask.pipelines.classification import splits
from fgvc_dask.pipelines.classification.codebooks import keep_codebooks
from fgvc_dask.pipelines.classification.description import FINGERPRINTS, Description, Sample
from fgvc_dask.pipelines.classification.origins import ORIGIN, Origin
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.classification.train import (
    learn_from_vectors,
    list_dataset,
    train_stages,
    training_job,
)
from fgvc_dask.pipelines.jobs import run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.catalogue import Catalogue, KeyIndex, mixed, text_keys
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.store import Store

#: Past this share of new training images or new classes, encoders fitted anew would do better.
MOST_NEW = 1 / 3
log = logging.getLogger(__name__)


def update(
    dataset: Location,
    store: Location,
    *,
    model: str | None = None,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Take in added, removed, renamed and relabelled images, and new classes.

    Only new pixels are described. The classifiers and their calibration are fitted again, and the
    old model works until the new one is whole.

    Args:
        dataset: all of the data set as it is now, in any form that `train` takes.
        store: one that `train` made.
        model: where the store's network is, if it has moved or is not yet downloaded.
        cluster: as for `train`.
    """
    trained = Store.open_finished(store)
    recipe, boxes = recipe_of(trained).found_at(model), trained.attributes["recipe"]["boxes"]
    images = list_dataset(dataset, store, boxes)
    if trained.has(ORIGIN):
        before = _Before.of(trained)
        stages = functools.partial(_update_stages, before)
        job = training_job(recipe, boxes, images, before.arrange, stages)
    else:
        log.warning("Version 0.1 wrote this store, so this first update is a full train")
        job = training_job(recipe, boxes, images, splits.arrange, train_stages)
    return Result(run_job(job, images, store, overwrite=True, options=cluster))


@dataclasses.dataclass(frozen=True)
class _Before:
    """Keys of each row of the store as it was."""

    run: str
    contents: np.ndarray
    names: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, store: Store) -> _Before:
        parts = [
            (part.contents(), text_keys(part.name), text_keys(part.label))
            for part in store.image_parts()
        ]
        return cls(store.attributes["run"], *map(np.concatenate, zip(*parts, strict=True)))

    def rows_of(self, images: Catalogue) -> np.ndarray:
        """The row that each usable image had, or −1."""
        contents = images.contents()
        earlier = KeyIndex(_told_apart(self.contents, self.names))
        found = earlier.find(_told_apart(contents, text_keys(images.name)))
        return np.where(contents != 0, found, -1)

    def arrange(self, images: Catalogue) -> None:
        """Leave each image in its row, so that most blocks stay. Others fill the gaps."""
        splits.arrange(images)
        rows = self.rows_of(images)
        stays = (rows >= 0) & (rows < len(images))
        order = np.full(len(images), -1)
        order[rows[stays]] = np.flatnonzero(stays)
        order[order < 0] = np.flatnonzero(~stays)
        images.reorder(order)

    def changes(self, images: Catalogue) -> dict[str, int]:
        rows = self.rows_of(images)
        kept = rows >= 0
        return {
            "added": int(np.sum(images.usable & ~kept)),
            "removed": int(np.count_nonzero(self.contents) - kept.sum()),
            "renamed": int(np.sum(kept & (self.names[rows] != text_keys(images.name)))),
            "relabelled": int(np.sum(kept & (self.labels[rows] != text_keys(images.label)))),
        }


def _update_stages(before: _Before, recipe: Recipe, run: Run) -> dict[str, Any]:
    if run.store.attributes["run"] != before.run:
        raise Error(f"Another run has just changed {run.store.location}: run `update` again.")
    finders = run.keep(FOREGROUND) if run.store.has(FOREGROUND) else None
    origin = Origin(**run.keep(ORIGIN).load())
    description = Description(recipe, finders, Sample())
    fitted = keep_codebooks(run, description)
    # Labels come after the first pass, so it leaves out the vectors that depend on them.
    label_free = tuple(fit for fit in fitted if not fit.channel.is_supervised)
    description = dataclasses.replace(description, fitted=label_free)
    tables = description.describe(run, "Encoding new images")
    labels, leaks = splits.deal_folds(run, tables[FINGERPRINTS], origin.halves(run.contents))
    if recipe.is_supervised:
        description = Description(recipe, finders, Sample(), fitted, labels, run.keep(ORIGIN))
        tables = description.describe(run, "Encoding new images, with labels")

    chosen = run.store.arrays(FUSION)
    penalties = dict(zip(chosen["name"].tolist(), chosen["penalty"].tolist(), strict=True))
    summary = learn_from_vectors(run, recipe, tables, labels, penalties)
    known = load_labels(labels)
    new_classes = splits.class_numbers(known.classes, run.store.arrays(LABELS)["classes"]) < 0
    changes = before.changes(run.images) | {"new_classes": int(new_classes.sum())}
    reason = _reason_to_train(run, recipe, origin, known)
    if reason:
        log.warning("%s, so `train --overwrite` would now give a better model", reason)
    return summary | leaks | {"changes": changes, "train_advised": reason}


def _reason_to_train(run: Run, recipe: Recipe, origin: Origin, labels: splits.Labels) -> str | None:
    if not any(channel.is_fitted for channel in recipe.channels):
        return None
    new_images = np.mean(~np.isin(run.contents[labels.learned], origin.content))
    new_classes = np.mean(splits.class_numbers(labels.classes, origin.classes) < 0)
    unscored = np.sum(labels.in_split("test") & ~labels.judged)
    if new_images > MOST_NEW:
        return f"{new_images:.0%} of the training images are newer than the encoders"
    if new_classes > MOST_NEW:
        return f"{new_classes:.0%} of the classes are newer than the encoders"
    if unscored:
        return f"{unscored:,} test images cannot be scored, as the encoders learned their labels"
    return None


def _told_apart(contents: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Keys that number the files of one picture, in an order that their names fix."""
    order = np.lexsort((names, contents))
    repeat = np.empty(len(order), int)
    repeat[order] = np.arange(len(order)) - np.searchsorted(contents[order], contents[order])
    return mixed(contents, repeat)
