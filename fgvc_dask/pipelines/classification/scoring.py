"""Score, audit and embed every image, by classifiers that have not learned from it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from fgvc_dask.methods import embedding, metrics
from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.classification.audit import AUDIT
from fgvc_dask.pipelines.classification.calibration import Calibration, Witnesses
from fgvc_dask.pipelines.classification.splits import Labels
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.storage.tables import Column, Row, Table

RESULTS, EMBEDDING = "results", "embedding"
_VERSION = 1
_AUDIT_COLUMNS = {
    "suggested": Column(np.int32, blank=-1),
    "doubt": Column(np.float64),
    "familiarity": Column(np.float32),
}


def score_images(run: Run, witnesses: Witnesses, calibration: Calibration) -> dict[str, Any]:
    """Returns the scored images' part of the summary."""
    labels = witnesses.labels
    by_class, by_channel = {"class": len(labels.classes)}, {"channel": len(witnesses.channels)}
    columns = {
        "probabilities": Column(np.float32, by_class),
        "predicted": Column(np.int32, blank=-1),
        "confidence": Column(np.float32),
        "channel_probabilities": Column(np.float32, by_channel | by_class),
        "channel_predicted": Column(np.int32, by_channel, blank=-1),
    }
    made_from = [_VERSION, calibration.fusion.key, witnesses.appearance.embedder.key]
    rows = np.arange(len(run.images))  # copies of one picture may differ in label or fold
    outputs = [
        Output(RESULTS, columns, made_from, labels.scored, rows),
        Output(AUDIT, _AUDIT_COLUMNS, made_from, labels.judged, rows),
        Output(EMBEDDING, embedding_columns(len(labels.classes)), made_from, None, rows),
    ]
    tables = run.fill("Scoring", outputs, _score, witnesses, calibration)
    return _summary(tables[RESULTS], labels, witnesses.names)


def embedding_columns(n_classes: int) -> dict[str, Column]:
    return {"vectors": Column(np.float32, {"value": embedding.length(n_classes)}, compress=False)}


def _score(
    witnesses: Witnesses, calibration: Calibration, block: Block
) -> Iterator[dict[str, Row]]:
    rows, labels = np.array(block.rows), witnesses.labels
    vectors = witnesses.appearance.read(rows)
    evidence = witnesses.evidence(rows, vectors)
    among_classes = np.empty(evidence.logits.shape[1:], np.float32)
    for half, fusion in enumerate(calibration.half_fusions):
        chosen = labels.fold[rows] % 2 == half
        among_classes[chosen] = fusion.probabilities(evidence.take(chosen).logits)
    familiar = calibration.decision.familiar(evidence)
    probabilities = among_classes * familiar[:, None]
    sketches = embedding.sketch(list(vectors.values()), len(rows))
    results = {
        "probabilities": probabilities,
        "predicted": among_classes.argmax(axis=1),
        "confidence": probabilities.max(axis=1),
        "channel_probabilities": softmax(evidence.logits, axis=2).swapaxes(0, 1),
        "channel_predicted": evidence.logits.argmax(axis=2).T,
    }
    audit = {
        "suggested": among_classes.argmax(axis=1),
        "doubt": 1 - among_classes[np.arange(len(rows)), labels.label[rows]].astype(float),
        "familiarity": familiar,
    }
    embedded = {"vectors": witnesses.appearance.load_embedder().embed(probabilities, sketches)}
    tables = {RESULTS: results, AUDIT: audit, EMBEDDING: embedded}
    for index in range(len(rows)):
        yield {
            table: {name: values[index] for name, values in columns.items()}
            for table, columns in tables.items()
        }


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
