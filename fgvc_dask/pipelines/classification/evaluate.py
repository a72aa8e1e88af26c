"""Score a classifier on any labelled images."""

import logging
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.methods import metrics
from fgvc_dask.pipelines.classification.applying import OpenClassifier, Prediction, Request
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.storage.catalogue import Catalogue, text_keys
from fgvc_dask.storage.classes import class_key
from fgvc_dask.storage.datasets import read_dataset
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.model_files import open_model
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.store import Store

COLUMNS = "path", "label", "predicted", "probability", "error"
_CONFUSIONS = 10
log = logging.getLogger(__name__)


def evaluate(
    store: Location,
    dataset: Location,
    output: Location | None = None,
    *,
    cropped: bool = False,
    model: str | None = None,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> dict[str, Any]:
    """The accuracy with its interval, each class's, and the commonest confusions.

    Args:
        store: one that `train` made, or a file that `export` wrote.
        dataset: in any form that `train` takes. If it has a test split, only that is scored.
        output: a CSV file for each image's true and predicted label.
        cropped, model, overwrite, cluster: as for `predict`.
    """
    saved = open_model(store)
    opened = OpenClassifier.of(saved, model)
    images = read_dataset(dataset, boxes=opened.classifier.boxes and not cropped)
    outputs = Outputs([store, dataset], images.path, overwrite=overwrite)
    table = None if output is None else outputs.file(output, "evaluation")
    has_test_split = bool((images.split == "test").any())
    if has_test_split:
        images = images.take(images.split == "test")
    classes = opened.classifier.classes
    truth = _class_numbers(images, classes)
    if isinstance(saved, Store):
        _warn_of_training_images(saved, images)
    answers = [best for (best,) in opened.label(list(map(Request, images)), 1, cluster)]
    summary = _summary(images, truth, answers, classes)
    if table:
        rows = zip(images.path, images.label, answers, strict=True)
        table.write_csv(COLUMNS, ((path, label, *answer[1:]) for path, label, answer in rows))
    return {"scored_on": "test" if has_test_split else "all", **summary}


def _warn_of_training_images(store: Store, images: Catalogue) -> None:
    parts = (part.take(part.learned) for part in store.image_parts())
    learned = np.concatenate([text_keys(part.path) for part in parts])
    if count := np.isin(text_keys(images.path), learned).sum():
        log.warning("%d of these files were trained on, which inflates the accuracy", count)


def _class_numbers(images: Catalogue, classes: np.ndarray) -> np.ndarray:
    """Each image's class among the model's, or −1. Case and spaces count only where they must."""
    number = {class_key(name): index for index, name in enumerate(classes)}
    exact = {name: index for index, name in enumerate(classes)}
    truth = np.array([exact.get(name, number.get(class_key(name), -1)) for name in images.label])
    if (truth < 0).all():
        raise Error(
            f"The data set has none of the model's classes: it has {images.label[0]!r}, and the "
            f"model such as {classes[0]!r}."
        )
    return truth


def _summary(
    images: Catalogue, truth: np.ndarray, answers: Sequence[Prediction], classes: np.ndarray
) -> dict[str, Any]:
    failed = [answer for answer in answers if answer.error]
    scored = (truth >= 0) & [not answer.error for answer in answers]
    if not scored.any():
        raise Error(f"No image can be scored ({failed[0].path}: {failed[0].error}).")
    if failed:
        log.warning("%d images are left out, such as %s: %s", len(failed), *failed[0][::3])
    unknown = sorted(set(images.label[truth < 0]))
    if unknown:
        message = "%d images are not scored, as the model lacks their classes, such as %r"
        log.warning(message, np.sum(truth < 0), unknown[0])

    number = {name: index for index, name in enumerate(classes)}
    counted = [answer for answer, is_scored in zip(answers, scored, strict=True) if is_scored]
    predicted = np.array([number[answer.label] for answer in counted])
    confidence, truth = np.array([answer.probability for answer in counted]), truth[scored]
    return {
        "images": len(images),
        "left_out": len(failed),
        "scored": len(truth),
        "unknown_classes": unknown,
        **metrics.accuracy_with_interval(truth, predicted),
        "calibration_error": metrics.calibration_error(confidence, predicted == truth),
        "classes": metrics.by_class(truth, predicted, classes),
        "confusions": metrics.confusions(truth, predicted, classes)[:_CONFUSIONS],
    }
