"""Cosegment groups of images: the stages, in their order."""

import functools
import os
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from fgvc_dask.models.cosegmentation.by_pairs import ByPairs
from fgvc_dask.models.cosegmentation.cosegmenter import ENOUGH_PIXELS, JOB, method_of
from fgvc_dask.pipelines.cosegmentation.alignments import align_pairs
from fgvc_dask.pipelines.cosegmentation.delivery import deliver
from fgvc_dask.pipelines.cosegmentation.examples import EXAMPLES, Examples
from fgvc_dask.pipelines.cosegmentation.graphs import describe_images
from fgvc_dask.pipelines.cosegmentation.groups import arrange, fit_groups
from fgvc_dask.pipelines.cosegmentation.masks import MOST_PER_BLOCK, Sources, cut_masks
from fgvc_dask.pipelines.cosegmentation.outputs import MaskOutputs
from fgvc_dask.pipelines.cosegmentation.saved import WEIGHTS, named_weights
from fgvc_dask.pipelines.cosegmentation.verdicts import judge_images
from fgvc_dask.pipelines.jobs import Job, run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes import cosegmentation
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.recipes.loading import RecipeSource
from fgvc_dask.storage import files
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.groups import read_groups
from fgvc_dask.storage.truth import MaskFolder


def coseg(
    images: Location,
    store: Location,
    recipe: RecipeSource = "default",
    *,
    examples: Location | None = None,
    model: str | None = None,
    masks: Location | None = None,
    cutouts: Location | None = None,
    coco: Location | None = None,
    truth: Location | None = None,
    output: Location | None = None,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Cut the common object out of each group of images, or finish a run that was stopped.

    Args:
        images: a folder of images, which is one group, a folder of such folders, or a CSV list.
        store: a path or URL.
        recipe: ``paper``, ``default``, ``deep``, a TOML file, or a dictionary of the same form.
        examples: a folder of your own masks for a few images, which teach their groups.
        model: another network for the recipe: a hub name, or a folder.
        masks: a folder for PNG masks, 255 on the object, laid out like the images.
        cutouts: a folder for the objects on transparency.
        coco: a JSON file for the masks and boxes, in COCO's format.
        truth: a folder of true masks. It is read only to add scores to the metrics.
        output: a CSV file for each image's verdict, quality and box.
        overwrite: replace a finished store of another recipe or other images, and files that are
            not this command's own.
        cluster: ``client``, ``workers``, ``scheduler`` or ``scheduler_file``, and ``wait``.
    """
    settings = cosegmentation.load(recipe).with_model(model)
    mask_folders = [files.absolute(folder) for folder in (truth, examples) if folder is not None]
    listed = read_groups(images, skip=mask_folders)
    marked = None if examples is None else MaskFolder.read(examples, listed)
    outputs = MaskOutputs.checked(
        [images, examples, _recipe_file(recipe)],
        listed,
        store=store,
        examples=marked,
        masks=masks,
        cutouts=cutouts,
        coco=coco,
        output=output,
        truth=truth,
        overwrite=overwrite,
    )
    taught = Examples.of(marked, listed)
    settings = settings.with_network(lambda network: network.pinned())
    stages = functools.partial(_stages, settings, taught)
    job = Job(
        JOB,
        settings,
        arrange,
        stages,
        ENOUGH_PIXELS,
        MOST_PER_BLOCK,
        is_outdated=taught.differ_from,
    )
    then = functools.partial(deliver, outputs)
    return Result(run_job(job, listed, store, overwrite=overwrite, options=cluster, then=then))


def _recipe_file(recipe: RecipeSource) -> Location | None:
    return recipe if isinstance(recipe, str | os.PathLike) and Path(recipe).is_file() else None


def _stages(recipe: Recipe, taught: Examples, run: Run) -> dict[str, Any]:
    method, examples = method_of(recipe), taught.by_row(run.images)
    weights = run.stage(WEIGHTS, method.weights.arrays)
    if not weights.done():
        weights.save(named_weights(method.weights))
    if examples:
        rows = {"row": (["example"], np.array(list(examples)))}
        run.stage(EXAMPLES, taught.key(run.images)).save(rows)

    graphs = describe_images(run, recipe)
    groups, group_keys = fit_groups(run, recipe, graphs, examples)
    model_keys = groups.for_rows(group_keys, len(run.images))
    verdicts = judge_images(run, recipe, graphs, groups, model_keys, examples)
    kept = run.images.usable
    kept[kept] = verdicts.column("contains_object", np.flatnonzero(kept))

    alignments, cut_keys = None, model_keys
    if isinstance(method, ByPairs):
        alignments, cut_keys = align_pairs(run, recipe, graphs, groups, verdicts)
    cut_masks(run, recipe, Sources(graphs, groups, verdicts, alignments, examples), cut_keys, kept)

    rejected = int(np.count_nonzero(run.images.usable & ~kept))
    return {"groups": len(group_keys), "rejected": rejected, "examples": len(examples)}
