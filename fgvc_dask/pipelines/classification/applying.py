"""What the commands that apply a classifier share: opening it, and labelling many images."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.methods.heatmaps import overlay
from fgvc_dask.models.classifier import BATCH, Classifier, Vectors
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.classification.pixels import load_pixels
from fgvc_dask.pipelines.dispatch import apply_here, apply_to_each
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage import pictures
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.datasets import read_inputs
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.model_files import ModelFile, load_model, open_model
from fgvc_dask.storage.output_pictures import OutputPicture
from fgvc_dask.storage.store import Store

_WORTH_A_CLUSTER = 200  # images; fewer are done before a local cluster would have started


class Prediction(NamedTuple):
    """One class for one image; or, for an image that cannot be used, the reason."""

    path: str
    label: str | None
    probability: float | None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """An image to label."""

    image: Image
    given: Any = None  #: if it is no file: an array, bytes or a PIL image
    heat_map: OutputPicture | None = None

    def pixels(self, enough_pixels: float) -> np.ndarray:
        if self.given is None:
            return load_pixels(self.image, enough_pixels)
        return pictures.from_object(self.given, enough_pixels).rgb

    def failed(self, reason: str) -> list[Prediction]:
        return [Prediction(self.image.name, None, None, reason)]


@dataclass
class OpenClassifier:
    """A classifier and its place. Only the place is sent to a worker, which reads it from there."""

    location: str
    run: str  #: the key of the result that it is
    recipe: Recipe  #: with its network where the user says that it is
    _loaded: Classifier | None = field(default=None, repr=False)

    @classmethod
    def of(cls, saved: Store | ModelFile, network: str | None = None) -> OpenClassifier:
        saved, loaded = load_model(saved, Classifier.load)
        return cls(saved.location, saved.attributes["run"], loaded.recipe.found_at(network), loaded)

    @property
    def classifier(self) -> Classifier:
        loaded = self._loaded or _load_on_worker(self.location, self.run)
        describer = dataclasses.replace(loaded.describer, recipe=self.recipe)
        return dataclasses.replace(loaded, describer=describer)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    def list_images(self, inputs: Iterable[Location], cropped: bool) -> Catalogue:
        """The images to apply it to, with boxes if it needs them."""
        images = read_inputs(inputs, boxes=self.classifier.boxes and not cropped)
        if np.isnan(images.box[images.usable]).any():
            self.require_no_boxes(cropped)
        return images

    def require_no_boxes(self, cropped: bool) -> None:
        if self.classifier.boxes and not cropped:
            raise Error(
                "This model was trained on boxes: list the images in a CSV with path, x, y, width "
                "and height, or pass --cropped if they are already cropped."
            )

    def label(
        self, requests: Sequence[Request], top: int, options: ClusterOptions
    ) -> list[list[Prediction]]:
        """Each image's ``top`` classes. With no options, a few are labelled in this process."""
        return apply_to_each(
            "Predicting",
            _label,
            (self, top),
            requests,
            images=[request.image for request in requests],
            failed=Request.failed,
            worth_a_cluster=_WORTH_A_CLUSTER,
            options=options,
        )

    def label_here(self, requests: Sequence[Request], top: int) -> list[list[Prediction]]:
        return apply_here(functools.partial(_label, self, top), requests)


@functools.lru_cache(maxsize=1)
def _load_on_worker(location: str, run: str) -> Classifier:
    saved = open_model(location)
    if saved.attributes["run"] != run:
        raise Error(
            f"A worker finds another model at {location}: make sure that all see the same one, "
            "and that no run replaces it meanwhile, and run the same command again."
        )
    return Classifier.load(saved)


def _label(model: OpenClassifier, top: int, requests: Sequence[Request]) -> list[list[Prediction]]:
    classifier, answers = model.classifier, []
    for batch in in_blocks(requests, BATCH):
        described = [_describe(classifier, request) for request in batch]
        usable = [vectors for vectors in described if not isinstance(vectors, str)]
        probabilities = iter(classifier.probabilities(usable) if usable else ())
        for request, vectors in zip(batch, described, strict=True):
            if isinstance(vectors, str):
                answers.append(request.failed(vectors))
            else:
                answers.append(_ranked(request, classifier.classes, next(probabilities), top))
    return answers


def _describe(classifier: Classifier, request: Request) -> Vectors | str:
    """The image's vectors, or why it has none. Its heat map is drawn while its scene is at hand."""
    try:
        scene = classifier.describer.scene(request.pixels(classifier.recipe.enough_pixels))
    except UnreadableImage as error:
        if request.heat_map:
            request.heat_map.discard()
        return str(error)
    vectors = classifier.vectors(scene)
    if request.heat_map:
        label = int(classifier.probabilities([vectors]).argmax())
        request.heat_map.write(overlay(scene.rgb, classifier.heat(scene, label)))
    return vectors


def _ranked(request: Request, classes: np.ndarray, p: np.ndarray, top: int) -> list[Prediction]:
    best = np.argsort(-p, kind="stable")[:top]
    return [Prediction(request.image.name, str(classes[k]), float(f"{p[k]:.6g}")) for k in best]
