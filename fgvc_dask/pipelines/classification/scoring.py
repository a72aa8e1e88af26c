"""Fuse the channels, and score each image by classifiers that have not learned from it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from fgvc_dask.methods import metrics
from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.models.classifier import FUSION
from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.classification.classifiers import ChannelStages
from fgvc_dask.pipelines.classification.splits import Labels, load_labels
from fgvc_dask.pipelines.cluster.tasks import task
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.images import TEXT
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Column, Row, Table

RESULTS = "results"
_VERSION = 1
_MOST_ROWS, _MOST_LOGITS = 5000, 2 * 10**6  # that the fusion is fitted on


def fit_fusion(run: Run, recipe: Recipe, channels: Sequence[ChannelStages]) -> Stage:
    keys = [channel.classifier.key for channel in channels]
    stage = run.stage(FUSION, _VERSION, keys, recipe.fusion)
    if not stage.done():
        run.cluster.compute("Calibrating", [task(_fit_fusion, recipe, channels, stage)])
    return stage


def score_images(run: Run, channels: Sequence[ChannelStages], fusion: Stage) -> dict[str, Any]:
    """Store the scored images' probabilities, and return their part of the summary."""
    labels = load_labels(channels[0].vectors.labels)
    by_class, by_channel = {"class": len(labels.classes)}, {"channel": len(channels)}
    columns = {
        "probabilities": Column(np.float32, by_class),
        "predicted": Column(np.int32, blank=-1),
        "confidence": Column(np.float32),
        "channel_probabilities": Column(np.float32, by_channel | by_class),
        "channel_predicted": Column(np.int32, by_channel, blank=-1),
    }
    outputs = [Output(RESULTS, columns, fusion.key, labels.scored)]
    tables = run.fill("Scoring", outputs, _Scorer(channels, fusion).score_block)
    names = [channel.vectors.channel.name for channel in channels]
    return _summary(tables[RESULTS], labels, names)


def _fit_fusion(recipe: Recipe, channels: Sequence[ChannelStages], stage: Stage) -> None:
    """Also without each half of the folds, so that a hold-out's score owes nothing to itself."""
    labels = load_labels(channels[0].vectors.labels)
    most = min(_MOST_ROWS, max(_MOST_LOGITS // len(labels.classes), 500))
    rows = np.flatnonzero(labels.validating)[:most]
    logits, truth = np.array([channel.logits(rows) for channel in channels]), labels.label[rows]

    def fitted(chosen: np.ndarray) -> Fusion:
        if not chosen.any():
            return Fusion(np.full(len(channels), 1 / len(channels)))
        return Fusion.fit(logits[:, chosen], truth[chosen], equal=recipe.fusion == "product")

    fusion = fitted(np.ones(len(rows), bool))
    halves = [fusion, fusion]
    if labels.in_split("holdout").any():
        halves = [fitted(labels.fold[rows] % 2 != half) for half in (0, 1)]
    accuracy = None
    if len(rows):
        accuracy = metrics.mean_class_accuracy(truth, fusion.probabilities(logits).argmax(axis=1))
    arrays = {
        "name": (["channel"], np.array([channel.name for channel in recipe.channels], TEXT)),
        "penalty": (["channel"], np.array([channel.penalty for channel in channels])),
        "weight": (["channel"], fusion.weights),
        "half_weight": (["half", "channel"], np.array([half.weights for half in halves])),
        "half_taper": (["half"], np.array([half.taper for half in halves])),
    }
    stage.save(arrays, taper=fusion.taper, validation_accuracy=accuracy)


@dataclass(frozen=True)
class _Scorer:
    channels: Sequence[ChannelStages]
    fusion: Stage

    def score_block(self, block: Block) -> Iterator[dict[str, Row]]:
        rows, labels = np.array(block.rows), load_labels(self.channels[0].vectors.labels)
        logits = np.array([channel.logits(rows) for channel in self.channels])
        probabilities = np.empty(logits.shape[1:], np.float32)
        for half, fusion in enumerate(_half_fusions(self.fusion)):
            chosen = labels.fold[rows] % 2 == half
            probabilities[chosen] = fusion.probabilities(logits[:, chosen])
        for fused, alone in zip(probabilities, logits.swapaxes(0, 1), strict=True):
            result = {
                "probabilities": fused,
                "predicted": fused.argmax(),
                "confidence": fused.max(),
                "channel_probabilities": softmax(alone, axis=1),
                "channel_predicted": alone.argmax(axis=1),
            }
            yield {RESULTS: result}


@functools.lru_cache(maxsize=2)
def _half_fusions(stage: Stage) -> list[Fusion]:
    arrays = stage.load()
    return list(map(Fusion, arrays["half_weight"], arrays["half_taper"].tolist()))


def _summary(results: Table, labels: Labels, channel_names: Sequence[str]) -> dict[str, Any]:
    rows = np.flatnonzero(labels.scored)
    if not len(rows):
        return {"accuracy": None}
    truth, predicted = labels.label[rows], results.column("predicted", rows)
    confidence = results.column("confidence", rows)
    by_channel = results.column("channel_predicted", rows).T
    return {
        "scored_on": "test" if labels.in_split("test").any() else "holdout",
        "scored": len(rows),
        **metrics.accuracy_with_interval(truth, predicted),
        "calibration_error": metrics.calibration_error(confidence, predicted == truth),
        "channels": {
            name: metrics.accuracy_with_interval(truth, alone)
            for name, alone in zip(channel_names, by_channel, strict=True)
        },
    }
