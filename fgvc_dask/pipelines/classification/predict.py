"""Label new images."""

import contextlib
import dataclasses
import io
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import numpy as np
import PIL.Image

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.pipelines.classification.applying import OpenClassifier, Prediction, Request
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.storage import pictures
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.model_files import open_model
from fgvc_dask.storage.outputs import Outputs

Input = Location | np.ndarray | bytes | io.IOBase | PIL.Image.Image
Inputs = Input | Iterable[Input]


def predict(
    store: Location,
    images: Inputs,
    output: Location | None = None,
    *,
    top: int = 1,
    heatmaps: Location | None = None,
    cropped: bool = False,
    model: str | None = None,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> list[Prediction]:
    """Label images: a `Prediction` for each, or for each of its ``top`` classes, in their order.

    Args:
        store: one that `train` made, or a file that `export` wrote.
        images: files, folders or CSV lists; or arrays, files' bytes, open files or PIL images.
        output: a CSV file to write the predictions to.
        heatmaps: a folder for pictures of where the evidence for each image's label lies.
        cropped: for a model trained with boxes, that the images show only their boxes.
        model: where the classifier's network is, if it has moved or is not yet downloaded.
        overwrite: let the outputs replace files that are not this command's own.
        cluster: as for `train`. With none, a few images are labelled in this process.
    """
    opened, inputs = OpenClassifier.of(open_model(store), model), _as_list(images)
    requests = _requests(opened, inputs, top, cropped)
    paths = [request.image.path for request in requests]
    outputs = Outputs([store, *filter(_is_path, inputs)], paths, overwrite=overwrite)
    table = None if output is None else outputs.file(output, "predictions")
    with contextlib.ExitStack() as stack:
        if heatmaps is not None:
            maps = outputs.heat_maps(heatmaps, [request.image.name for request in requests])
            requests = [dataclasses.replace(r, heat_map=maps[i]) for i, r in enumerate(requests)]
            stack.enter_context(maps.filling())
        predictions = list(itertools.chain.from_iterable(opened.label(requests, top, cluster)))
    if table:
        table.write_csv(Prediction._fields, predictions)
    return predictions


def predict_here(
    opened: OpenClassifier, images: Inputs, *, top: int, cropped: bool
) -> list[Prediction]:
    requests = _requests(opened, _as_list(images), top, cropped)
    return list(itertools.chain.from_iterable(opened.label_here(requests, top)))


def _as_list(images: Any) -> list:
    if isinstance(images, np.ndarray):
        is_one = images.dtype.kind in "buif" and images.ndim < 4
    else:
        is_one = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    return [images] if is_one or not isinstance(images, Iterable) else list(images)


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _requests(opened: OpenClassifier, inputs: Sequence, top: int, cropped: bool) -> list[Request]:
    if top < 1:
        raise Error(f"The number of top classes must be 1 or more, not {top}.")
    if all(map(_is_path, inputs)):
        return list(map(Request, opened.list_images(inputs, cropped)))
    opened.require_no_boxes(cropped)
    requests = []
    for index, item in enumerate(inputs):
        if _is_path(item):
            requests += _requests(opened, [item], top, cropped)
        else:
            requests.append(_held_request(index, item))
    return requests


def _held_request(index: int, item: Any) -> Request:
    """For a picture that is held in memory, in a form that can be sent to a worker."""
    image = Image("", f"image {index}")
    if hasattr(item, "read"):
        try:
            return Request(image, pictures.file_contents(item))
        except UnreadableImage as error:
            return Request(image.left_out(str(error)))
    if isinstance(item, bytes | bytearray | memoryview):
        return Request(image, bytes(item))
    if isinstance(item, PIL.Image.Image):
        return Request(image, item)
    return Request(Image("", f"array {index}"), np.asarray(item))
