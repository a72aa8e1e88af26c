"""Write new images' vectors into a store of their own, for clustering or search."""

import functools
import os
from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.pipelines.classification import encoding
from fgvc_dask.pipelines.classification.coders import VECTOR
from fgvc_dask.pipelines.classification.extraction import descriptor_lengths
from fgvc_dask.pipelines.classification.features import Scene, batches
from fgvc_dask.pipelines.classification.model import Model
from fgvc_dask.pipelines.classification.predict import list_images
from fgvc_dask.pipelines.classification.splits import with_sound_box
from fgvc_dask.pipelines.jobs import Job, run_job
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.results import Result
from fgvc_dask.pipelines.runs import Block, Output, Run
from fgvc_dask.storage import files
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.store import Store


def encode(
    store: Location,
    images: Location | Iterable[Location],
    output: Location,
    *,
    cropped: bool = False,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Result:
    """Encode images with the model in ``store``, into a new store at ``output``.

    Its rows are the images in their order. The arguments are as for `predict` and `train`.
    """
    trained = Store.open_finished(store)
    if f"{files.absolute(output)}/".startswith(f"{trained.location}/"):
        raise Error("The vectors need a store of their own: choose a path outside the model's.")
    model = Model.of(trained)
    listed = list_images(
        model, [images] if isinstance(images, str | os.PathLike) else images, cropped
    )
    job = Job(
        "encoding",
        trained.attributes["recipe"] | {"model": trained.attributes["run"]},
        lambda probed: [with_sound_box(image) for image in probed],
        functools.partial(_stages, model, trained.attributes["run"]),
        reads=[model.tuned],
    )
    return Result(run_job(job, listed, output, overwrite=overwrite, options=cluster))


def _stages(model: Model, key: str, run: Run) -> dict[str, Any]:
    lengths = descriptor_lengths(run, model.recipe)
    sizes = {coder.channel.name: encoding.vector_length(coder, lengths) for coder in model.coders}
    outputs = [
        Output(f"channels/{coder.channel.name}/encoded", encoding.columns(coder, lengths), key)
        for coder in model.coders
    ]
    run.fill("Encoding images", outputs, _encode, model, sizes)
    return {"features": sizes}


def _encode(model: Model, sizes: dict[str, int], block: Block) -> dict:
    made = [np.full((len(block.images), size), np.nan, VECTOR) for size in sizes.values()]
    for batch in batches([index for index, image in enumerate(block.images) if not image.error]):
        scenes = [Scene.load(block.images[index], model.recipe) for index in batch]
        for index, described in zip(batch, model.describe(scenes), strict=True):
            for rows, vector in zip(made, model.vectors(described), strict=True):
                rows[index] = vector
    return {f"channels/{n}/encoded": {"vectors": v} for n, v in zip(sizes, made, strict=True)}
