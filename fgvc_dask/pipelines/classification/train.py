"""Train a classifier: the stages, in their order."""

import functools
from typing import Any, Unpack

from fgvc_dask.pipelines.classification import splits
from fgvc_dask.pipelines.classification.classifiers import Lesson, fit_classifiers, tune
from fgvc_dask.pipelines.classification.codebooks import fit_coders
from fgvc_dask.pipelines.classification.encoding import encode_images, vector_length
from fgvc_dask.pipelines.classification.evaluation import evaluate
from fgvc_dask.pipelines.classification.extraction import extract, keeps_all
from fgvc_dask.pipelines.classification.features import needs_map
from fgvc_dask.pipelines.classification.foreground import find_objects
from fgvc_dask.pipelines.classification.model import JOB
from fgvc_dask.pipelines.classification.regression import Rows
from fgvc_dask.pipelines.classification.splits import Fit, load_labels
from fgvc_dask.pipelines.jobs import Job, run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes import classification
from fgvc_dask.recipes.classification import Network, Recipe
from fgvc_dask.recipes.dense import Dense
from fgvc_dask.recipes.loading import RecipeSource
from fgvc_dask.storage.datasets import read_dataset
from fgvc_dask.storage.files import Location


def train(
    dataset: Location,
    store: Location,
    recipe: RecipeSource = "default",
    *,
    boxes: bool = False,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Train a classifier into a store, or finish a run that was stopped.

    Args:
        dataset: a folder of class folders, train and test folders of them, a CSV with ``path`` and
            ``label``, or CUB-200-2011 as it is published.
        store: a path or URL.
        recipe: ``paper``, ``default``, ``deep``, a TOML file, or a dictionary of the same form.
        boxes: crop each image to the box that the data set gives for it.
        overwrite: replace a finished store of another recipe or other images.
        cluster: ``client``, ``workers``, ``scheduler`` or ``scheduler_file``, and ``wait``.
    """
    settings = _pinned(classification.load(recipe))
    keeps_many = any(isinstance(d, Dense) and keeps_all(d) for d in settings.used.values())
    job = Job(
        JOB,
        settings.model_dump(mode="json") | {"boxes": boxes},
        splits.arrange,
        functools.partial(_stages, settings),
        most_per_block=16 if keeps_many else 256,
    )
    images = read_dataset(dataset, boxes)
    return Result(run_job(job, images, store, overwrite=overwrite, options=cluster))


def _stages(recipe: Recipe, run: Run) -> dict[str, Any]:
    labels = splits.save_labels(run)
    count = {split: len(load_labels(labels).rows(split)) for split in splits.SPLITS}
    learned = count["train"] + count["validation"]
    scored = range(learned, learned + count["holdout"] + count["test"])
    # Axes flatter the images that they were fitted on. So everything that is chosen on validation
    # images, and a hold-out's score, comes from a trial fit that has seen neither.
    trial = Fit.on(run, labels, "trial", ("train",), learned + count["holdout"])
    final = Fit.on(run, labels, "channels", ("train", "validation", "holdout"), len(run.images))

    maps, foreground = None, ""
    if any(map(needs_map, recipe.used.values())):
        maps, foreground = find_objects(run, recipe, trial)
    source = extract(run, recipe, len(final.rows), maps, foreground)
    coders = fit_coders(run, source, [trial, final])
    vectors = encode_images(run, source, coders)

    def lessons(fit: Fit, taught: Fit) -> list[Lesson]:
        """One fit's vectors, of the images that another learns from."""
        return [
            Lesson(
                coder.channel,
                Rows(table, vector_length(coder, source.lengths), labels, taught.splits, kind),
                [source.key(coder.channel.descriptor), coder.key, kind, taught.key],
            )
            for coder, table in zip(coders[fit], vectors[fit], strict=True)
            for kind in [coder.channel.classifier]
        ]

    tuned = tune(run, recipe, lessons(trial, trial), final.key)
    scorers = fit_classifiers(run, "Fitting classifiers", final.group, lessons(final, final), tuned)
    if count["holdout"]:
        taught = lessons(trial, Fit.on(run, labels, trial.group, ("train", "validation"), 0))
        scorers = fit_classifiers(run, "Fitting for the hold-out", trial.group, taught, tuned)

    summary: dict[str, Any] = {
        "classes": len(load_labels(labels).classes),
        "splits": count,
        "test_images_also_trained_on": splits.repeats_in_test(run.images),
        "validation_accuracy": tuned.notes()["validation_accuracy"],
        "accuracy": None,
    }
    if scored:
        fit = trial if count["holdout"] else final
        summary |= evaluate(run, labels, scored, vectors[fit], scorers, tuned)
    return summary


def _pinned(recipe: Recipe) -> Recipe:
    """With only the descriptors that are used, and each network's place and revision fixed."""
    descriptors = {n: d.pinned() if isinstance(d, Network) else d for n, d in recipe.used.items()}
    return recipe.model_copy(update={"descriptors": descriptors})
