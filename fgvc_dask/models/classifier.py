"""A fitted classifier: the one way from pixels to probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.methods import embedding, linear, strangers
from fgvc_dask.methods.embedding import Embedder
from fgvc_dask.methods.heatmaps import heat_map
from fgvc_dask.models.decisions import FUSION, STRANGERS, Decision, Evidence
from fgvc_dask.models.describer import Describer, Finders
from fgvc_dask.models.saved import Arrays, Named, Saved, stored_recipe
from fgvc_dask.models.scenes import Scene
from fgvc_dask.models.vectorisers import Direct, Pooling, Vectoriser
from fgvc_dask.recipes.channels import Channel
from fgvc_dask.recipes.classification import Recipe

JOB = "classification"
FOREGROUND, EMBEDDER, LABELS = "foreground/model", "embedder", "labels"
#: Images whose vectors are multiplied at once. Fewer are padded, so rounding never depends on them.
BATCH = 16
Vectors = dict[str, np.ndarray]  #: one image's, by the channel's name


@dataclass(frozen=True)
class FittedChannel:
    vectoriser: Vectoriser
    parameters: np.ndarray  #: (D + 1, classes), with the intercepts last
    centres: np.ndarray | None  #: the training vectors' means, if those tell looks

    @classmethod
    def load(cls, saved: Saved, channel: Channel) -> Self:
        group = f"channels/{channel.name}"
        vectoriser: Vectoriser = Direct(channel)
        if channel.is_fitted:
            projection, codebook = (
                saved.arrays(f"{group}/{p}") for p in ("projection", "codebook")
            )
            vectoriser = Pooling.from_arrays(channel, projection, codebook)
        means = f"{group}/means"
        centres = saved.arrays(means)["centres"] if saved.has(means) else None
        return cls(vectoriser, parameters_from(saved.arrays(f"{group}/classifier")), centres)

    @property
    def settings(self) -> Channel:
        return self.vectoriser.channel

    def evidence(self, vectors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The logits and the likeness of at most `BATCH` images."""
        padded = np.zeros((BATCH, len(self.parameters) - 1), np.float32)
        padded[: len(vectors)] = vectors
        logits, likeness = linear.logits(padded, self.parameters), np.zeros(BATCH)
        if self.centres is not None:
            likeness = strangers.likeness(padded, self.centres)
        return logits[: len(vectors)], likeness[: len(vectors)]


@dataclass(frozen=True)
class Classifier:
    describer: Describer
    channels: Sequence[FittedChannel]
    decision: Decision
    embedder: Embedder | None  #: version 0.1's models have none
    classes: np.ndarray
    boxes: bool  #: whether it was trained on images cropped to boxes

    @classmethod
    def load(cls, saved: Saved) -> Self:
        recipe = recipe_of(saved)
        finders = Finders.from_arrays(saved.arrays(FOREGROUND) if saved.has(FOREGROUND) else {})
        return cls(
            Describer(recipe, finders),
            [FittedChannel.load(saved, channel) for channel in recipe.channels],
            Decision.load(saved),
            Embedder(**saved.arrays(EMBEDDER)) if saved.has(EMBEDDER) else None,
            saved.arrays(LABELS)["classes"],
            saved.attributes["recipe"]["boxes"],
        )

    @property
    def recipe(self) -> Recipe:
        return self.describer.recipe

    @property
    def weights(self) -> np.ndarray:
        return self.decision.fusion.weights

    @property
    def weighted(self) -> list[FittedChannel]:
        """The channels that count. The others cost nothing."""
        return [c for c, weight in zip(self.channels, self.weights, strict=True) if weight]

    def vectors(self, scene: Scene, channels: Sequence[FittedChannel] | None = None) -> Vectors:
        """The scene's vector in each of these channels; by default, in those that count."""
        vectors = {}
        for channel in self.weighted if channels is None else channels:
            features = self.describer.features(scene, channel.settings.descriptor)
            vectors[channel.settings.name] = channel.vectoriser.vector(scene, features)
        return vectors

    def probabilities(self, images: Sequence[Vectors]) -> np.ndarray:
        """(n, classes), for at most `BATCH` images."""
        shape = len(self.channels), len(images), len(self.classes)
        logits, likeness = np.zeros(shape, np.float32), np.zeros(shape[:2], np.float32)
        for index in np.flatnonzero(self.weights).tolist():
            channel = self.channels[index]
            vectors = [image[channel.settings.name] for image in images]
            logits[index], likeness[index] = channel.evidence(vectors)
        return self.decision.probabilities(Evidence(logits, likeness))

    def embeddings(self, images: Sequence[Vectors]) -> np.ndarray:
        """A row for each of at most `BATCH` images, from their vectors in all of the channels."""
        assert self.embedder
        names = [channel.name for channel in self.recipe.channels if channel.tells_looks]
        vectors = [np.array([image[name] for image in images]) for name in names]
        sketches = embedding.sketch(vectors, len(images))
        return self.embedder.embed(self.probabilities(images), sketches)

    def heat(self, scene: Scene, label: int) -> np.ndarray:
        """A small map over the scene, in 0..1, of the evidence for a class over the others."""
        places, amounts = [], []
        for channel, weight in zip(self.weighted, filter(None, self.weights), strict=True):
            features = self.describer.features(scene, channel.settings.descriptor)
            coefficients = channel.parameters[:-1]
            direction = coefficients[:, label] - coefficients.mean(axis=1)
            xy, shares = channel.vectoriser.evidence(features, direction)
            start, end = np.reshape(features.window, (2, 2))
            places.append(start + xy * (end - start))
            amounts.append(weight * shares)
        return heat_map(np.concatenate(places), np.concatenate(amounts))


def recipe_of(saved: Saved) -> Recipe:
    if saved.attributes["job"] != JOB:
        raise Error(f"{saved.location} holds no classifier: name one that `train` made.")
    settings = {key: value for key, value in saved.attributes["recipe"].items() if key != "boxes"}
    return stored_recipe(Recipe, settings, saved.location)


def parts_of(saved: Saved) -> list[str]:
    """The parts that `Classifier.load` takes whole. Of ``labels`` it takes one array."""
    kinds = "projection", "codebook", "classifier", "means"
    parts = [f"channels/{c.name}/{kind}" for c in recipe_of(saved).channels for kind in kinds]
    return [part for part in (FOREGROUND, FUSION, STRANGERS, EMBEDDER, *parts) if saved.has(part)]


def parameter_arrays(parameters: np.ndarray) -> Named:
    return {
        "coefficients": (["feature", "class"], parameters[:-1]),
        "intercepts": (["class"], parameters[-1]),
    }


def parameters_from(arrays: Arrays) -> np.ndarray:
    return np.vstack([arrays["coefficients"], arrays["intercepts"]])
