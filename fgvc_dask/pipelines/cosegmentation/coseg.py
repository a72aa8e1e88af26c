"""Cosegment groups of images: the stages, in their order."""

import functools
from typing import Any, Unpack

from fgvc_dask.pipelines.cosegmentation.alignments import align_pairs
from fgvc_dask.pipelines.cosegmentation.export import Export
from fgvc_dask.pipelines.cosegmentation.graphs import describe_images
from fgvc_dask.pipelines.cosegmentation.groups import arrange, fit_groups, judge_images
from fgvc_dask.pipelines.cosegmentation.masks import MOST_PER_BLOCK, Sources, cut_masks
from fgvc_dask.pipelines.jobs import Job, run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes import cosegmentation
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.recipes.loading import RecipeSource
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.groups import read_groups

JOB = "cosegmentation"


def coseg(
    images: Location,
    store: Location,
    recipe: RecipeSource = "default",
    *,
    masks: Location | None = None,
    cutouts: Location | None = None,
    truth: Location | None = None,
    output: Location | None = None,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Cut the common object out of each group of images, or finish a run that was stopped.

    Args:
        images: a folder of images, which is one group, or a folder of such folders.
        store: a path or URL.
        recipe: ``paper``, ``default``, ``deep``, a TOML file, or a dictionary of the same form.
        masks: a folder for PNG masks, 255 on the object, laid out like the images.
        cutouts: a folder for the objects on transparency.
        truth: a folder of true masks. It is read only to add ``P`` and ``J`` to the metrics.
        output: a CSV file for the columns ``path,group,contains_object,score``.
        overwrite: replace a finished store of another recipe or other images.
        cluster: ``client``, ``workers``, ``scheduler`` or ``scheduler_file``, and ``wait``.
    """
    settings = _pinned(cosegmentation.load(recipe))
    export = Export.checked(images, masks, cutouts, truth, output)
    listed = read_groups(images, skip=export.folders)
    stages = functools.partial(_stages, settings)
    job = Job(JOB, settings, arrange, stages, MOST_PER_BLOCK)
    return Result(run_job(job, listed, store, overwrite=overwrite, options=cluster, then=export))


def _stages(recipe: Recipe, run: Run) -> dict[str, Any]:
    graphs = describe_images(run, recipe)
    groups, model_keys = fit_groups(run, recipe, graphs)
    verdicts = judge_images(run, recipe, graphs, groups, model_keys)
    alignments = align_pairs(run, recipe, graphs, groups) if recipe.matches_pairs else None
    cut_masks(run, recipe, Sources(graphs, groups, verdicts, alignments), model_keys)
    usable = groups.usable(range(len(run.images)))
    kept = verdicts.take(usable, "contains_object")["contains_object"]
    return {"groups": len(model_keys), "rejected": len(usable) - int(sum(kept))}


def _pinned(recipe: Recipe) -> Recipe:
    """With the network's place and revision fixed, if it is used."""
    if recipe.method != "tokens":
        return recipe
    return recipe.model_copy(update={"network": recipe.network.pinned()})
