"""A trained model, read from its store. It needs no cluster."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.methods import linear
from fgvc_dask.methods.foreground import ForegroundModel
from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.methods.heatmaps import heat_map
from fgvc_dask.pipelines.classification.coders import Coder, vectors
from fgvc_dask.pipelines.classification.features import Features, Scene, describe
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.store import Store

JOB = "classification"
RESULTS = "results"


@dataclass(frozen=True)
class Model:
    """References to a model's stages. Each process reads a stage once, when it first needs it."""

    recipe: Recipe
    boxes: bool  #: whether it was trained on images cropped to boxes
    coders: list[Coder]
    classifiers: list[Stage]
    foreground: Stage | None
    labels: Stage
    tuned: Stage

    @classmethod
    def of(cls, store: Store) -> "Model":
        if store.attributes["job"] != JOB:
            raise Error(f"{store.location} holds no classifier: name a store that `train` made.")

        def optional(name: str) -> Stage | None:
            return store.stage(name) if name in store.attributes["stages"] else None

        settings = dict(store.attributes["recipe"])
        boxes, recipe = settings.pop("boxes"), Recipe.model_validate(settings)
        groups = {channel: f"channels/{channel.name}" for channel in recipe.channels}
        return cls(
            recipe,
            boxes,
            [
                Coder(c, optional(f"{g}/projection"), optional(f"{g}/codebook"))
                for c, g in groups.items()
            ],
            [store.stage(f"{group}/classifier") for group in groups.values()],
            optional("foreground/model"),
            store.stage("labels"),
            store.stage("fusion"),
        )

    @property
    def classes(self) -> np.ndarray:
        return _classes(self.labels)

    def describe(self, scenes: Sequence[Scene]) -> Iterator[dict[str, Features]]:
        for scene in scenes if self.foreground else ():
            scene.object_map = load_foreground(self.foreground).map(scene.rgb)
        return describe(scenes, self.recipe.used)

    def vectors(self, described: dict[str, Features]) -> list[np.ndarray]:
        return vectors(self.coders, described)

    def probabilities(self, images: Sequence[list[np.ndarray]]) -> np.ndarray:
        """(n, classes), from each image's `vectors`."""
        logits = [
            linear.logits(np.array(channel), load_parameters(stage))
            for channel, stage in zip(zip(*images, strict=True), self.classifiers, strict=True)
        ]
        return load_fusion(self.tuned).probabilities(np.array(logits))

    def heat(self, described: dict[str, Features], label: int) -> np.ndarray:
        """A small map over the scene, in 0..1, of the evidence for a class over the others."""
        places, amounts = [], []
        weights = load_fusion(self.tuned).weights
        for coder, stage, weight in zip(self.coders, self.classifiers, weights, strict=True):
            coefficients, features = (
                load_parameters(stage)[:-1],
                described[coder.channel.descriptor],
            )
            xy, shares = coder.evidence(
                features, coefficients[:, label] - coefficients.mean(axis=1)
            )
            start, end = np.reshape(features.window, (2, 2))
            places.append(start + xy * (end - start))
            amounts.append(weight * shares)
        return heat_map(np.concatenate(places), np.concatenate(amounts))


def save_parameters(stage: Stage, parameters: np.ndarray) -> None:
    stage.save(
        {
            "coefficients": (["feature", "class"], parameters[:-1]),
            "intercepts": (["class"], parameters[-1]),
        }
    )


@functools.lru_cache(maxsize=12)
def load_parameters(stage: Stage) -> np.ndarray:
    arrays = stage.load()
    return np.vstack([arrays["coefficients"], arrays["intercepts"]])


@functools.lru_cache(maxsize=2)
def load_foreground(stage: Stage) -> ForegroundModel:
    return ForegroundModel(**stage.load())


@functools.lru_cache(maxsize=4)
def load_fusion(stage: Stage) -> Fusion:
    return Fusion(stage.load()["weight"], stage.notes()["taper"])


@functools.lru_cache(maxsize=4)
def _classes(stage: Stage) -> np.ndarray:
    return stage.load()["classes"]
