"""Score the test or hold-out images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from fgvc_dask.methods import linear, metrics
from fgvc_dask.pipelines.classification.model import RESULTS, load_fusion, load_parameters
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.runs import Block, Output, Run
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Column, Table


def evaluate(
    run: Run,
    labels: Stage,
    rows: range,
    vectors: Sequence[Table],
    classifiers: Sequence[Stage],
    tuned: Stage,
) -> dict[str, Any]:
    """Store the probabilities of these rows, and return their part of the summary."""
    classes, channels = {"class": len(load_labels(labels).classes)}, {"channel": len(vectors)}
    columns = {
        "probabilities": Column(np.float32, classes),
        "predicted": Column(np.int32),
        "confidence": Column(np.float32),
        "channel_probabilities": Column(np.float32, channels | classes),
        "channel_predicted": Column(np.int32, channels),
    }
    made_from = [stage.key for stage in (*vectors, *classifiers, tuned)], rows.start, rows.stop
    output = Output(RESULTS, columns, made_from, rows)
    table = run.fill("Scoring", [output], _score, rows, vectors, classifiers, tuned)[RESULTS]

    taken = table.take(rows, "predicted", "confidence", "channel_predicted")
    predicted, confidence, by_channel = map(np.array, taken.values())
    truth = load_labels(labels).label[rows]
    return {
        "scored_on": run.images[rows.start].split,
        "scored": len(rows),
        "accuracy": metrics.mean_class_accuracy(truth, predicted),
        "interval": metrics.accuracy_interval(truth, predicted),
        "calibration_error": metrics.calibration_error(confidence, predicted == truth),
        "channels": {
            name: {
                "accuracy": metrics.mean_class_accuracy(truth, alone),
                "interval": metrics.accuracy_interval(truth, alone),
            }
            for name, alone in zip(tuned.load()["name"].tolist(), by_channel.T, strict=True)
        },
    }


def _score(
    rows: range, vectors: Sequence[Table], classifiers: Sequence[Stage], tuned: Stage, block: Block
) -> dict:
    scored = np.array([row in rows for row in block.rows])
    logits = np.array(
        [
            linear.logits(next(table.pieces(block.rows, "vectors")), load_parameters(stage))
            for table, stage in zip(vectors, classifiers, strict=True)
        ]
    )
    logits[:, ~scored] = np.nan
    probabilities = load_fusion(tuned).probabilities(logits)
    columns = {
        "probabilities": probabilities,
        "predicted": np.where(scored, probabilities.argmax(axis=1), -1),
        "confidence": probabilities.max(axis=1),
        "channel_probabilities": softmax(logits, axis=2).swapaxes(0, 1),
        "channel_predicted": np.where(scored, logits.argmax(axis=2), -1).T,
    }
    return {RESULTS: columns}
