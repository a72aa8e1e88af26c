"""Fit the fusion, and the chance of a stranger, to what the channels say of held-out images."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods import metrics, strangers
from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.methods.strangers import Familiarity, Signs
from fgvc_dask.models.decisions import FUSION, STRANGERS, Decision, Evidence
from fgvc_dask.pipelines.classification.appearance import Appearance
from fgvc_dask.pipelines.classification.classifiers import ChannelStages
from fgvc_dask.pipelines.classification.splits import Labels, load_labels
from fgvc_dask.pipelines.cluster.tasks import task
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.zarr_files import TEXT

_VERSION = 2
_MOST_ROWS, _MOST_LOGITS = 3000, 10**6  # that are fitted on
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Witnesses:
    """References to all that has something to say of a stored image, without having learned it."""

    channels: Sequence[ChannelStages]
    appearance: Appearance

    @property
    def labels(self) -> Labels:
        return load_labels(self.channels[0].vectors.labels)

    @property
    def names(self) -> list[str]:
        return [channel.vectors.channel.name for channel in self.channels]

    def evidence(self, rows: np.ndarray, vectors: Mapping[str, np.ndarray]) -> Evidence:
        """On rising rows, given what `Appearance.read` gives for them."""
        likeness = np.zeros((len(self.channels), len(rows)), np.float32)
        for name, means in self.appearance.means.items():
            likeness[self.names.index(name)] = means.likeness(rows, vectors[name])
        return Evidence(np.array([channel.logits(rows) for channel in self.channels]), likeness)

    def importance(self, fusion: Fusion) -> np.ndarray:
        """Of each sign of a stranger. Only the channels that `predict` works out have any."""
        means = self.appearance.means
        is_asked = (fusion.weights > 0) & [name in means for name in self.names]
        counts = [means[name].count if name in means else 0 for name in self.names]
        return strangers.importance(is_asked, np.array(counts))


@dataclass(frozen=True)
class Calibration:
    fusion: Stage
    strangers: Stage

    @functools.cached_property
    def decision(self) -> Decision:
        taper = self.fusion.notes()["taper"]
        return Decision.from_arrays(self.fusion.load(), taper, self.strangers.load())

    @functools.cached_property
    def half_fusions(self) -> list[Fusion]:
        """For the images of each half of the folds."""
        arrays = self.fusion.load()
        tapers = arrays["half_taper"].tolist()
        return list(map(Fusion, arrays["half_weight"], tapers, arrays["half_gain"]))


def calibrate(run: Run, recipe: Recipe, witnesses: Witnesses) -> Calibration:
    keys = [channel.classifier.key for channel in witnesses.channels]
    made_from = [_VERSION, keys, recipe.fusion, strangers.FITTED]
    calibration = Calibration(run.stage(FUSION, made_from), run.stage(STRANGERS, made_from))
    if not (calibration.fusion.done() and calibration.strangers.done()):
        run.cluster.compute("Calibrating", [task(_fit, recipe, witnesses, calibration)])
    return calibration


def _fit(recipe: Recipe, witnesses: Witnesses, calibration: Calibration) -> None:
    """The fusion is also fitted without each half, so that a hold-out's score is not flattered."""
    labels, count = witnesses.labels, len(witnesses.channels)
    most = min(_MOST_ROWS, max(_MOST_LOGITS // len(labels.classes), 500))
    rows = np.flatnonzero(labels.validating)[:most]
    evidence, truth = _gather(witnesses, rows), labels.label[rows]

    def fitted(chosen: np.ndarray) -> Fusion:
        if not chosen.any():
            return Fusion(np.full(count, 1 / count), gains=np.ones(len(labels.classes), np.float32))
        logits = evidence.take(chosen).logits
        return Fusion.fit(logits, truth[chosen], equal=recipe.fusion == "product")

    fusion = fitted(np.ones(len(rows), bool))
    halves = [fusion, fusion]
    if labels.in_split("holdout").any():
        halves = [fitted(labels.fold[rows] % 2 != half) for half in (0, 1)]
    signs = Signs.of(evidence.logits, fusion.weights, evidence.likeness)
    familiarity = Familiarity.fit(signs, witnesses.importance(fusion), len(labels.classes))
    calibration.strangers.save(
        {"slopes": (["sign"], familiarity.slopes), "offsets": (["class"], familiarity.offsets)}
    )
    arrays = {
        "name": (["channel"], np.array(witnesses.names, TEXT)),
        "penalty": (["channel"], np.array([channel.penalty for channel in witnesses.channels])),
        "weight": (["channel"], fusion.weights),
        "gain": (["class"], np.asarray(fusion.gains)),
        "half_weight": (["half", "channel"], np.array([half.weights for half in halves])),
        "half_gain": (["half", "class"], np.array([half.gains for half in halves])),
        "half_taper": (["half"], np.array([half.taper for half in halves])),
    }
    predicted = fusion.probabilities(evidence.logits).argmax(axis=1)
    accuracy = metrics.mean_class_accuracy(truth, predicted) if len(rows) else None
    calibration.fusion.save(arrays, taper=fusion.taper, validation_accuracy=accuracy)


def _gather(witnesses: Witnesses, rows: np.ndarray) -> Evidence:
    shape = len(witnesses.channels), len(rows), len(witnesses.labels.classes)
    whole = Evidence(np.empty(shape, np.float32), np.empty(shape[:2], np.float32))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        part = witnesses.evidence(rows[span], witnesses.appearance.read(rows[span]))
        whole.logits[:, span], whole.likeness[:, span] = part
    return whole
