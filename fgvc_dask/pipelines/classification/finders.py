"""The store's own copy of the finders, so that no upgrade changes their answers."""

import functools

from fgvc_dask.models.classifier import FOREGROUND
from fgvc_dask.models.describer import Finders
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.stages import Stage


def save_finders(run: Run, recipe: Recipe) -> Stage | None:
    """None if the recipe needs none."""
    arrays = Finders.shipped_arrays(recipe)
    if not arrays:
        return None
    stage = run.stage(FOREGROUND, arrays)
    if not stage.done():
        stage.save(arrays)
    return stage


@functools.lru_cache(maxsize=2)
def load_finders(stage: Stage | None) -> Finders:
    return Finders.from_arrays(stage.load() if stage else {})
