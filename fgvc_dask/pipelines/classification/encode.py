"""Write new images' vectors into a store of their own, for clustering or search."""

import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from fgvc_dask.methods import embedding
from fgvc_dask.models.classifier import BATCH
from fgvc_dask.pipelines.blocks import Block, in_blocks
from fgvc_dask.pipelines.classification.applying import OpenClassifier
from fgvc_dask.pipelines.classification.description import vector_columns
from fgvc_dask.pipelines.classification.fits import Fit
from fgvc_dask.pipelines.classification.pixels import load_pixels
from fgvc_dask.pipelines.classification.scoring import EMBEDDING, embedding_columns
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
        opened.recipe.enough_pixels,
        extras={"boxes": opened.classifier.boxes, "model": opened.run},
        order_matters=True,
    )
    return Result(run_job(job, listed, output, overwrite=overwrite, options=cluster))


def _leave_out_unfit(images: Catalogue) -> None:
    images.error = check_images(images).error


def _stages(opened: OpenClassifier, run: Run) -> dict[str, Any]:
    recipe = opened.recipe
    outputs = [Output(Fit(c).table, vector_columns(recipe, c), opened.run) for c in recipe.channels]
    summary: dict[str, Any] = {
        "features": {c.name: recipe.vector_length(c) for c in recipe.channels}
    }
    if opened.classifier.embedder:
        n_classes = len(opened.classifier.classes)
        outputs.append(Output(EMBEDDING, embedding_columns(n_classes), opened.run))
        summary["embedding"] = embedding.length(n_classes)
    run.fill("Encoding images", outputs, _encode, opened)
    return summary


def _encode(opened: OpenClassifier, block: Block) -> Iterator[dict[str, Row]]:
    classifier, recipe = opened.classifier, opened.recipe
    for batch in in_blocks(block.images, BATCH):
        pixels = (load_pixels(image, recipe.enough_pixels, block.scratch) for image in batch)
        scenes = map(classifier.describer.scene, pixels)
        described = [classifier.vectors(scene, classifier.channels) for scene in scenes]
        rows = [{Fit(c).table: {"vectors": v[c.name]} for c in recipe.channels} for v in described]
        if classifier.embedder:
            for row, embedded in zip(rows, classifier.embeddings(described), strict=True):
                row[EMBEDDING] = {"vectors": embedded}
        yield from rows
