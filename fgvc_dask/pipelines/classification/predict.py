"""Label new images with a trained store."""

import dataclasses
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Unpack

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.methods.heatmaps import overlay
from fgvc_dask.pipelines.classification.features import Scene, batches, enough_pixels
from fgvc_dask.pipelines.classification.model import Model
from fgvc_dask.pipelines.options import ClusterOptions, given
from fgvc_dask.pipelines.threads import single_threaded
from fgvc_dask.storage import files, pictures
from fgvc_dask.storage.datasets import read_inputs
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.spreadsheets import write_csv
from fgvc_dask.storage.store import Store

Inputs = Location | np.ndarray | Iterable[Location | np.ndarray]
_WORTH_A_CLUSTER = 200  # images; fewer are done before a local cluster would have started


class Prediction(NamedTuple):
    """One class for one image; or, for an image that cannot be used, the reason."""

    path: str
    label: str | None
    probability: float | None
    error: str | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class _Request:
    image: Image
    pixels: np.ndarray | None = None  #: if it was given as an array
    heatmap: str = ""  #: where to write one

    def scene(self, model: Model) -> Scene:
        if self.pixels is None:
            return Scene.load(self.image, model.recipe)
        return Scene(pictures.from_array(self.pixels, enough_pixels(model.recipe)).rgb)

    def failed(self, reason: str) -> list[Prediction]:
        return [Prediction(self.image.name, None, None, reason)]


def predict(
    store: Location,
    images: Inputs,
    output: Location | None = None,
    *,
    top: int = 1,
    heatmaps: Location | None = None,
    cropped: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> list[Prediction]:
    """Label images: a `Prediction` for each, or for each of its ``top`` classes, in their order.

    Args:
        store: one that `train` made.
        images: files, folders, CSV lists with a ``path`` column, or arrays of pixels.
        output: a CSV file to write the predictions to.
        heatmaps: a folder for pictures of where the evidence for each image's label lies.
        cropped: for a model trained with boxes, that the images show only their boxes.
        cluster: as for `train`. With none, a few images are labelled in this process.
    """
    model = Model.of(Store.open_finished(store))
    inputs, options = _as_list(images), given(cluster)
    requests = _requests(model, inputs, top, cropped)
    if output is not None:
        _check_output(files.absolute(output), inputs, requests)
    if heatmaps is not None:
        requests = _with_heatmaps(requests, files.absolute(heatmaps))
    if not options and len(requests) < _WORTH_A_CLUSTER:
        with single_threaded():
            answers = _answer(model, top, requests)
    else:
        answers = _on_cluster(model, top, requests, options)
    predictions = [prediction for answer in answers for prediction in answer]
    if output is not None:
        write_csv(output, Prediction._fields, predictions)
    return predictions


def predict_here(store: Store, images: Inputs, *, top: int, cropped: bool) -> list[Prediction]:
    model = Model.of(store)
    with single_threaded():
        answers = _answer(model, top, _requests(model, _as_list(images), top, cropped))
    return [prediction for answer in answers for prediction in answer]


def list_images(model: Model, inputs: Iterable[Location], cropped: bool) -> list[Image]:
    """The images to apply a model to, with boxes if it needs them."""
    images = read_inputs(inputs, boxes=model.boxes and not cropped)
    if model.boxes and not cropped and not all(i.has_box or i.error for i in images):
        raise _needs_boxes()
    return images


def _as_list(images: Inputs) -> list:
    one_picture = isinstance(images, np.ndarray) and images.dtype.kind in "buif" and images.ndim < 4
    return [images] if one_picture or isinstance(images, str | os.PathLike) else list(images)  # type: ignore[arg-type]


def _requests(model: Model, inputs: Sequence, top: int, cropped: bool) -> list[_Request]:
    if top < 1:
        raise Error(f"The number of top classes must be 1 or more, not {top}.")
    if all(isinstance(item, str | os.PathLike) for item in inputs):
        return [_Request(image) for image in list_images(model, inputs, cropped)]
    if model.boxes and not cropped:
        raise _needs_boxes()
    requests = []
    for index, item in enumerate(inputs):
        if isinstance(item, str | os.PathLike):
            requests += _requests(model, [item], top, cropped)
        else:
            requests.append(_Request(Image("", f"array {index}"), np.asarray(item)))
    return requests


def _needs_boxes() -> Error:
    return Error(
        "This model was trained on boxes: list the images in a CSV with path, x, y, width and "
        "height, or pass --cropped if they are already cropped."
    )


def _check_output(output: str, inputs: Sequence, requests: Sequence[_Request]) -> None:
    named = [files.absolute(item) for item in inputs if isinstance(item, str | os.PathLike)]
    if output in named or any(request.image.path == output for request in requests):
        raise Error(f"{output} is one of the inputs: write the predictions to another file.")
    if (found := files.entry(output)) and found.is_folder:
        raise Error(f"{output} is a folder: name a CSV file for the predictions.")


def _with_heatmaps(requests: Sequence[_Request], folder: str) -> list[_Request]:
    """Name each after its image, keeping the folders that tell images apart."""
    paths = [r.image.path.split("://")[-1].lstrip("/") or r.image.name for r in requests]
    common, seen = posixpath.commonpath([posixpath.dirname(path) for path in paths]), Counter[str]()
    named = []
    for request, path in zip(requests, paths, strict=True):
        stem = posixpath.splitext(path[len(common) :].lstrip("/"))[0]
        seen[stem.lower()] += 1
        repeat = f".{seen[stem.lower()]}" if seen[stem.lower()] > 1 else ""
        named.append(dataclasses.replace(request, heatmap=f"{folder}/{stem}.heatmap{repeat}.png"))
    return named


def _on_cluster(
    model: Model, top: int, requests: Sequence[_Request], options: ClusterOptions
) -> list[list[Prediction]]:
    # Dask takes a second to import, which a few images should not wait for.
    from fgvc_dask.pipelines.cluster.checks import check_access
    from fgvc_dask.pipelines.cluster.session import open_cluster
    from fgvc_dask.pipelines.cluster.tasks import Call
    from fgvc_dask.pipelines.inventory import CRASHES, map_images

    with open_cluster(options) as cluster:
        check_access(cluster.client, [request.image for request in requests], [model.tuned])
        call = Call(_answer, model, top)
        return map_images(cluster, "Predicting", call, requests, lambda r: r.failed(CRASHES))


def _answer(model: Model, top: int, requests: Sequence[_Request]) -> list[list[Prediction]]:
    answers: dict[int, list[Prediction]] = {}
    for batch in batches(range(len(requests))):
        scenes, vectors = {}, []
        for index in batch:
            try:
                scenes[index] = requests[index].scene(model)
            except UnreadableImage as error:
                answers[index] = requests[index].failed(str(error))
        for index, described in zip(scenes, model.describe(list(scenes.values())), strict=True):
            vectors.append(model.vectors(described))
            if location := requests[index].heatmap:
                heat = model.heat(described, int(model.probabilities(vectors[-1:]).argmax()))
                files.write(location, pictures.encode(overlay(scenes[index].rgb, heat), "PNG"))
        for index, p in zip(scenes, model.probabilities(vectors) if scenes else (), strict=True):
            answers[index] = [
                Prediction(requests[index].image.name, str(model.classes[k]), float(f"{p[k]:.6g}"))
                for k in np.argsort(-p, kind="stable")[:top]
            ]
    return [answers[index] for index in range(len(requests))]
