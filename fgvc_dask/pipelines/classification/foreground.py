"""Learn where the object is, and store every image's map of it."""

from collections.abc import Sequence

import numpy as np

from fgvc_dask.methods.foreground import MAP_SIZE, examples, fit_foreground
from fgvc_dask.methods.segmentation.regions import describe
from fgvc_dask.pipelines.classification.features import Scene, enough_pixels
from fgvc_dask.pipelines.classification.model import load_foreground
from fgvc_dask.pipelines.classification.splits import Fit, load_labels
from fgvc_dask.pipelines.cluster.tasks import Call, task
from fgvc_dask.pipelines.runs import Block, Output, Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.store import read_images
from fgvc_dask.storage.tables import Column, Table

_GROUP_SIZE = 12
_GROUPS = 100


def find_objects(run: Run, recipe: Recipe, trial: Fit) -> tuple[Table, str]:
    """The table of maps, and the key of the model that made them.

    The model needs only a bounded sample, so it is fitted once, on the trial's images.
    """
    groups = _groups(trial)
    seen = [[run.images[row].identity for row in group] for group in groups]
    model = run.stage("foreground/model", seen, enough_pixels(recipe))
    if not model.done():
        label = Call(_cosegment, run.table, recipe)
        labelled = [task(label, group) for group in groups]
        with run.blaming([row for group in groups for row in group], label):
            run.cluster.compute("Learning the foreground", [task(_fit, model, after=labelled)])
    column = Column(np.uint8, {"y": MAP_SIZE, "x": MAP_SIZE})
    maps = Output("foreground/maps", {"map": column}, model.key)
    return run.fill("Finding objects", [maps], _map, recipe, model)[maps.name], model.key


def _groups(trial: Fit) -> list[list[int]]:
    """Small groups of one class each, taken from the classes in turn."""
    labels, rows = load_labels(trial.labels), trial.rows
    classes = np.split(rows, np.flatnonzero(np.diff(labels.label[rows])) + 1)
    classes = classes[:: -(-len(classes) // _GROUPS)]
    groups = [
        members[start : start + _GROUP_SIZE].tolist()
        for start in range(0, _GROUPS * _GROUP_SIZE, _GROUP_SIZE)
        for members in classes
        if start == 0 or start + _GROUP_SIZE // 2 <= len(members)
    ]
    return groups[:_GROUPS]


def _cosegment(table: Table, recipe: Recipe, rows: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    images = read_images(table, rows)
    return examples([describe(Scene.load(i, recipe).rgb) for i in images], images[0].rng())


def _fit(stage: Stage, *labelled: tuple[np.ndarray, np.ndarray]) -> None:
    model = fit_foreground(*map(np.concatenate, zip(*labelled, strict=True)))
    stage.save({"hidden": (["input", "unit"], model.hidden), "output": (["term"], model.output)})


def _map(recipe: Recipe, model: Stage, block: Block) -> dict:
    maps = np.zeros((len(block.images), MAP_SIZE, MAP_SIZE), np.uint8)
    for index, image in enumerate(block.images):
        if not image.error:
            maps[index] = load_foreground(model).map(Scene.load(image, recipe).rgb)
    return {block.missing[0]: {"map": maps}}
