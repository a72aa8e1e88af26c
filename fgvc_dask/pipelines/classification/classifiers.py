"""Each channel's trial, which scores every training image out of fold, and its final classifier."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from fgvc_dask.methods import linear
from fgvc_dask.methods.learners import choose_penalty
from fgvc_dask.models.classifier import parameter_arrays, parameters_from
from fgvc_dask.pipelines.classification import regression
from fgvc_dask.pipelines.classification.fits import Fit
from fgvc_dask.pipelines.classification.regression import LabelledVectors
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.cluster.tasks import task
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.channels import Channel
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.stages import Stage, cached_arrays
from fgvc_dask.storage.tables import Table

_VERSION = 1


@dataclass(frozen=True)
class Trial:
    """Classifiers that hold out, fold by fold, the images that a channel's fit has not seen."""

    vectors: LabelledVectors
    half: int | None  #: the half of the folds that it scores, if not all
    scores: Stage  #: the logits of its folds' rows, and the penalty
    #: Fitted to all of the trial's images, to score any training images beyond those.
    classifier: Stage | None

    def covers(self, rows: np.ndarray) -> np.ndarray:
        labels = load_labels(self.vectors.labels)
        in_half = True if self.half is None else labels.fold[rows] % 2 == self.half
        return labels.learned[rows] & in_half

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """For rising rows that it covers."""
        scores = cached_arrays(self.scores)
        in_trial = load_labels(self.vectors.labels).in_trial[rows]
        logits = np.empty((len(rows), scores["logits"].shape[1]), np.float32)
        logits[in_trial] = scores["logits"][np.searchsorted(scores["row"], rows[in_trial])]
        if self.classifier and not in_trial.all():
            logits[~in_trial] = _logits(self.vectors.table, rows[~in_trial], self.classifier)
        return logits


@dataclass(frozen=True)
class ChannelStages:
    """References to all that scores a channel's stored vectors."""

    vectors: LabelledVectors
    trials: Sequence[Trial]
    classifier: Stage

    @property
    def penalty(self) -> float:
        return self.trials[0].scores.notes()["penalty"]

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """For rising rows, each from a classifier that has not learned from it."""
        labels = load_labels(self.vectors.labels)
        logits = np.empty((len(rows), len(labels.classes)), np.float32)
        for trial in self.trials:
            covered = trial.covers(rows)
            logits[covered] = trial.logits(rows[covered])
        if (tested := ~labels.learned[rows]).any():
            logits[tested] = _logits(self.vectors.table, rows[tested], self.classifier)
        return logits


def fit_classifiers(
    run: Run,
    recipe: Recipe,
    tables: Mapping[str, Table],
    labels: Stage,
    penalties: Mapping[str, float],
) -> list[ChannelStages]:
    """``penalties`` has any that are already chosen, by the channel's name."""
    known = load_labels(labels)
    learned, in_trial = int(known.learned.sum()), int(known.in_trial.sum())
    channels, tasks, by_blocks = [], {}, []
    for channel in recipe.channels:
        table = tables[Fit(channel).table]
        vectors = LabelledVectors(channel, recipe.vector_length(channel), table, labels)
        given = channel.penalty_for(learned) or penalties.get(channel.name)
        path = (given,) if given else vectors.learner.penalties
        channels.append(stages := _stages(run, vectors, tables, path))
        in_one_task = regression.fits_one_task(learned, in_trial, vectors.length)
        tasks[channel.name] = _tasks(stages, path, in_one_task)
        if not in_one_task:
            by_blocks.append(stages)
    longest_first = sorted(recipe.channels, key=recipe.vector_length, reverse=True)
    run.cluster.compute("Fitting classifiers", [t for c in longest_first for t in tasks[c.name]])
    for stages in by_blocks:
        start = stages.trials[0].classifier
        if start and not stages.classifier.done():
            with run.cluster.progress.step(f"Fitting {stages.vectors.channel.name} by blocks", 1):
                regression.fit_by_blocks(
                    run.cluster, stages.vectors, stages.penalty, start, stages.classifier
                )
    return channels


def _stages(
    run: Run, vectors: LabelledVectors, tables: Mapping[str, Table], path: Sequence[float]
) -> ChannelStages:
    channel: Channel = vectors.channel
    fits, labels = Fit.all_of(channel), load_labels(vectors.labels)
    keys = [tables[fit.table].key for fit in fits]
    made_from = [_VERSION, keys, vectors.labels.key, channel.classifier, path]
    has_more = not np.array_equal(labels.learned, labels.in_trial)
    trials = []
    for fit in fits[1:] or fits:
        group = fit.group if channel.is_supervised else f"trial/{channel.name}"
        scores = run.stage(f"{group}/scores", made_from)
        classifier = run.stage(f"{group}/classifier", made_from) if has_more else None
        seen = dataclasses.replace(vectors, table=tables[fit.table])
        trials.append(Trial(seen, fit.without_half, scores, classifier))
    classifier = run.stage(f"channels/{channel.name}/classifier", made_from)
    return ChannelStages(vectors, trials, classifier)


def _tasks(stages: ChannelStages, path: Sequence[float], in_one_task: bool) -> list[Delayed]:
    """The first trial chooses the penalty, and gives it to the others as a path of one step."""
    first, *others = stages.trials
    chosen = task(_run_trial, stages, first, path)
    tasks = [chosen, *(task(_run_trial, stages, trial, after=[chosen]) for trial in others)]
    return [*tasks, task(_fit_final, stages, after=[chosen])] if in_one_task else tasks


def _run_trial(stages: ChannelStages, trial: Trial, path: Sequence[float]) -> list[float]:
    # If the trial's images and vectors are the final ones, its solver serves for both.
    is_final = trial.half is None and trial.classifier is None
    fitted = stages.classifier if is_final else trial.classifier
    if not (trial.scores.done() and (fitted is None or fitted.done())):
        _try_out(trial, path, fitted)
    return [stages.penalty]


def _fit_final(stages: ChannelStages, chosen: Sequence[float]) -> None:
    if not stages.classifier.done():
        regression.fit_in_memory(stages.vectors, chosen[0], stages.classifier)


def _try_out(trial: Trial, path: Sequence[float], fitted: Stage | None) -> None:
    labels, learner = load_labels(trial.vectors.labels), trial.vectors.learner
    rows = np.flatnonzero(labels.in_trial)
    count = learner.folds(len(rows), trial.vectors.length, len(labels.classes))
    covered = trial.covers(rows)
    folds = [np.flatnonzero(covered & (labels.fold[rows] % count == f)) for f in range(count)]
    folds = [fold for fold in folds if 0 < len(fold) < len(rows)]
    solver = learner.solver(trial.vectors.examples(rows))
    counted = labels.validating[rows]
    penalty, held_out = choose_penalty(solver, folds, labels.label[rows], counted, path)
    logits = np.zeros((len(rows), len(labels.classes)), np.float32)
    for fold in reversed(folds):
        logits[fold] = held_out.pop()
    arrays = {
        "row": (["trial_image"], rows[covered]),
        "logits": (["trial_image", "class"], logits[covered]),
    }
    if fitted:
        parameters = solver.parameters(penalty)
        del solver  # saving takes memory too
        fitted.save(parameter_arrays(parameters))
    trial.scores.save(arrays, penalty=penalty)


def _logits(table: Table, rows: np.ndarray, classifier: Stage) -> np.ndarray:
    return linear.logits(table.column("vectors", rows), _parameters(classifier))


@functools.lru_cache(maxsize=16)
def _parameters(stage: Stage) -> np.ndarray:
    return parameters_from(stage.load())
