"""Learn where the object is, from a bounded sample of the training images and without labels."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from fgvc_dask.methods.foreground import ForegroundModel, examples, fit_foreground
from fgvc_dask.methods.segmentation.regions import describe
from fgvc_dask.models.classifier import FOREGROUND
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.classification.pixels import load_pixels
from fgvc_dask.pipelines.cluster.tasks import Call, task
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.image_tables import read_images
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Table

_VERSION = 1
_GROUP_SIZE = 12
_GROUPS = 40


def learn_foreground(run: Run, recipe: Recipe, learned: int) -> Stage | None:
    """From the first of the ``learned`` rows. None if the recipe needs no such model."""
    if recipe.foreground or not recipe.needs_map:
        return None
    rows = range(min(learned, _GROUPS * _GROUP_SIZE))
    model = run.stage(FOREGROUND, _VERSION, run.contents[rows], recipe.enough_pixels)
    if not model.done():
        label = Call(_cosegment, run.catalogue, recipe.enough_pixels)
        labelled = [task(label, group) for group in in_blocks(rows, _GROUP_SIZE)]
        with run.blaming(rows, label):
            run.cluster.compute("Learning the foreground", [task(_fit, model, after=labelled)])
    return model


@functools.lru_cache(maxsize=2)
def load_foreground(stage: Stage) -> ForegroundModel:
    return ForegroundModel(**stage.load())


def _cosegment(catalogue: Table, pixels: float, rows: Sequence[int]) -> tuple[np.ndarray, ...]:
    images = read_images(catalogue, rows)
    return examples([describe(load_pixels(image, pixels)) for image in images], images[0].rng())


def _fit(stage: Stage, *labelled: tuple[np.ndarray, np.ndarray]) -> None:
    model = fit_foreground(*map(np.concatenate, zip(*labelled, strict=True)))
    dims = {"hidden": ["input", "unit"], "output": ["term"]}
    stage.save({name: (dims[name], array) for name, array in dataclasses.asdict(model).items()})
