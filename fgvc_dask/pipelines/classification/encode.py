"""Write new images' vectors into a store of their own, for clustering or search."""

import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.classification.applying import OpenClassifier
from fgvc_dask.pipelines.classification.description import vector_columns
from fgvc_dask.pipelines.classification.fits import Fit
from fgvc_dask.pipelines.classification.pixels import load_pixels
from fgvc_dask.pipelines.jobs import Job, run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.checks import check_images
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.model_files import open_model
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.tables import Row


def encode(
    store: Location,
    images: Location | Iterable[Location],
    output: Location,
    *,
    cropped: bool = False,
    model: str | None = None,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Encode images with the model in ``store``, into a new store at ``output``.

    Its rows are the images in their order. The arguments are as for `predict` and `train`.
    """
    opened = OpenClassifier.of(open_model(store), model)
    inputs = [images] if isinstance(images, str | os.PathLike) else list(images)
    listed = opened.list_images(inputs, cropped)
    Outputs([store, *inputs], listed.path).store(output)
    job = Job(
        "encoding",
        opened.recipe,
        _leave_out_unfit,
        functools.partial(_stages, opened),
        extras={"boxes": opened.classifier.boxes, "model": opened.run},
        order_matters=True,
    )
    return Result(run_job(job, listed, output, overwrite=overwrite, options=cluster))


def _leave_out_unfit(images: Catalogue) -> None:
    images.error = check_images(images).error


def _stages(opened: OpenClassifier, run: Run) -> dict[str, Any]:
    recipe = opened.recipe
    outputs = [Output(Fit(c).table, vector_columns(recipe, c), opened.run) for c in recipe.channels]
    run.fill("Encoding images", outputs, _encode, opened)
    return {"features": {c.name: recipe.vector_length(c) for c in recipe.channels}}


def _encode(opened: OpenClassifier, block: Block) -> Iterator[dict[str, Row]]:
    classifier = opened.classifier
    for image in block.images:
        scene = classifier.describer.scene(load_pixels(image, opened.recipe.enough_pixels))
        vectors = classifier.vectors(scene, classifier.channels)
        yield {Fit(c).table: {"vectors": vectors[c.name]} for c in opened.recipe.channels}
