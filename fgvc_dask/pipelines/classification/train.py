"""Train a classifier: the stages, in their order."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from fgvc_dask.models.classifier import JOB
from fgvc_dask.pipelines.classification import splits
from fgvc_dask.pipelines.classification.appearance import learn_appearance
from fgvc_dask.pipelines.classification.calibration import Witnesses, calibrate
from fgvc_dask.pipelines.classification.classifiers import fit_classifiers
from fgvc_dask.pipelines.classification.codebooks import fit_codebooks
from fgvc_dask.pipelines.classification.description import FINGERPRINTS, Description, Sample
from fgvc_dask.pipelines.classification.finders import save_finders
from fgvc_dask.pipelines.classification.memory import require_memory
from fgvc_dask.pipelines.classification.origins import save_origin
from fgvc_dask.pipelines.classification.scoring import score_images
from fgvc_dask.pipelines.classification.splits import SPLITS, Labels, load_labels
from fgvc_dask.pipelines.jobs import Job, run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.progress import Progress
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes import classification
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.recipes.loading import RecipeSource
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.checks import describe_dataset
from fgvc_dask.storage.datasets import read_dataset
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.output_files import disown
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Table

log = logging.getLogger(__name__)


def train(
    dataset: Location,
    store: Location,
    recipe: RecipeSource = "default",
    *,
    model: str | None = None,
    boxes: bool = False,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Train a classifier into a store, or finish a run that was stopped.

    Args:
        dataset: a folder of class folders, train and test folders of them, a CSV with ``path`` and
            ``label``, or CUB-200-2011 as it is published.
        store: a path or URL.
        recipe: ``default``, ``hybrid``, ``deep``, ``paper``, a TOML file, or a dictionary of the
            same form.
        model: another network for the recipe: a name on the Hugging Face hub, or a folder.
        boxes: crop each image to the box that the data set gives for it.
        overwrite: replace a finished store of another recipe or other images.
        cluster: ``client``, ``workers``, ``scheduler`` or ``scheduler_file``, and ``wait``.
    """
    settings = classification.load(recipe)
    images = list_dataset(dataset, store, boxes)
    job = training_job(settings.pinned(model), boxes, images, splits.arrange, train_stages)
    return Result(run_job(job, images, store, overwrite=overwrite, options=cluster))


def train_stages(recipe: Recipe, run: Run) -> dict[str, Any]:
    learned, classes = splits.training_size(run.images)
    finders = save_finders(run, recipe)
    description = Description(recipe, finders, Sample.for_recipe(recipe, learned, classes))
    if recipe.is_supervised:  # its axes need the folds, and those need a look at every image
        tables = description.describe(run, "Extracting descriptors")
        labels, leaks = splits.deal_folds(run, tables[FINGERPRINTS])
        origin = save_origin(run, labels, description.sample.images)
        description = dataclasses.replace(description, labels=labels, origin=origin)
    elif description.sample.images:
        tables = description.describe(run, "Extracting descriptors", description.sample.images)
    if description.sample.images:
        fitted = fit_codebooks(run, description, tables)
        description = dataclasses.replace(description, fitted=fitted)
    tables = description.describe(run, "Encoding images")
    if not recipe.is_supervised:
        labels, leaks = splits.deal_folds(run, tables[FINGERPRINTS])
        save_origin(run, labels, supervised_rows=0)
    return learn_from_vectors(run, recipe, tables, labels, {}) | leaks


def learn_from_vectors(
    run: Run,
    recipe: Recipe,
    tables: Mapping[str, Table],
    labels: Stage,
    penalties: Mapping[str, float],
) -> dict[str, Any]:
    """The stages that follow from labels and stored vectors alone. Returns the summary."""
    channels = fit_classifiers(run, recipe, tables, labels, penalties)
    appearance = learn_appearance(run, [channel.vectors for channel in channels], labels)
    witnesses = Witnesses(channels, appearance)
    calibration = calibrate(run, recipe, witnesses)
    known = load_labels(labels)
    summary = {
        "classes": len(known.classes),
        "splits": {split: int(known.in_split(split).sum()) for split in SPLITS},
        "validation_accuracy": calibration.fusion.notes()["validation_accuracy"],
        **score_images(run, witnesses, calibration),
    }
    _warn_of_weak_scores(known, summary)
    return summary


def _warn_of_weak_scores(labels: Labels, summary: dict[str, Any]) -> None:
    if unscored := int((labels.in_split("holdout") & ~labels.judged).sum()):
        log.warning(
            "%d images are trained on but not scored, as they cannot be held out from their "
            "copies and their group, or their class has no others",
            unscored,
        )
    chance = 1 / len(labels.classes)
    if summary["accuracy"] is not None and summary["interval"][0] <= chance:
        log.warning(
            "The accuracy cannot be told from chance (%.1f%%): check the labels, add images, or "
            "try another recipe",
            100 * chance,
        )


def list_dataset(dataset: Location, store: Location, boxes: bool) -> Catalogue:
    """The images to train on, once the store's place is known to be safe."""
    images = read_dataset(dataset, boxes)
    Outputs([dataset], images.path).store(store)
    disown(dataset)
    return images


def training_job(
    recipe: Recipe,
    boxes: bool,
    images: Catalogue,
    arrange: Callable[[Catalogue], None],
    stages: Callable[[Recipe, Run], dict[str, Any]],
) -> Job:
    def announced(run: Run) -> dict[str, Any]:
        Progress().say(describe_dataset(run.images))
        return stages(recipe, run)

    keeps_many = any(descriptor.keep == "all" for descriptor in recipe.used.values())
    return Job(
        JOB,
        recipe,
        arrange,
        announced,
        recipe.enough_pixels,
        most_per_block=16 if keeps_many else 256,
        extras={"boxes": boxes},
        check=functools.partial(require_memory, recipe, *splits.training_size(images)),
    )
