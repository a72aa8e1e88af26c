"""The store's own copy of the object finder, so that no upgrade changes its answers."""

import functools

from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.models.classifier import FOREGROUND
from fgvc_dask.models.describer import Finder, finder_from
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.stages import Stage


def save_foreground(run: Run, recipe: Recipe) -> Stage | None:
    """None if the recipe needs no such model."""
    if recipe.foreground or not recipe.needs_map:
        return None
    parameters = ObjectFinder.shipped().parameters
    stage = run.stage(FOREGROUND, parameters)
    if not stage.done():
        stage.save({"parameters": (["parameter"], parameters)})
    return stage


@functools.lru_cache(maxsize=2)
def load_foreground(stage: Stage) -> Finder:
    return finder_from(stage.load())
