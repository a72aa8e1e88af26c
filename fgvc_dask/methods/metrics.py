"""How good a classifier is."""

from collections import Counter
from typing import Any

import numpy as np


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """(n,) weights of mean 1 under which every class that is present counts equally."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


def mean_class_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean of the accuracies of the classes in ``truth``."""
    return float(np.average(truth == predicted, weights=balancing_weights(truth)))


def accuracy_interval(truth: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval for `mean_class_accuracy`, at the effective number of images."""
    n, z = len(truth) ** 2 / np.sum(balancing_weights(truth) ** 2), 1.96
    p = min(mean_class_accuracy(truth, predicted), 1.0)
    centre, half = p + z**2 / (2 * n), z * np.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    low, high = np.clip(np.array([centre - half, centre + half]) / (1 + z**2 / n), 0, 1)
    return float(low), float(high)


def accuracy_with_interval(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {
        "accuracy": mean_class_accuracy(truth, predicted),
        "interval": list(accuracy_interval(truth, predicted)),
    }


def by_class(truth: np.ndarray, predicted: np.ndarray, names: np.ndarray) -> dict[str, dict]:
    """Each class's images, accuracy and commonest mistake, the worst class first."""
    counts, right = np.bincount(truth), np.bincount(truth, truth == predicted)
    taken_for = {c["label"]: c["predicted"] for c in reversed(confusions(truth, predicted, names))}
    present = np.flatnonzero(counts)
    return {
        str(names[k]): {
            "images": int(counts[k]),
            "accuracy": float(right[k] / counts[k]),
            "taken_for": taken_for.get(names[k]),
        }
        for k in present[np.argsort(right[present] / counts[present], kind="stable")]
    }


def confusions(truth: np.ndarray, predicted: np.ndarray, names: np.ndarray) -> list[dict[str, Any]]:
    """Each pair of a label and what it was taken for, the commonest first."""
    wrong = truth != predicted
    pairs = Counter(zip(names[truth[wrong]], names[predicted[wrong]], strict=True))
    return [{"label": a, "predicted": b, "images": n} for (a, b), n in pairs.most_common()]


def answered(confidence: np.ndarray, correct: np.ndarray, threshold: float) -> dict[str, Any]:
    """The share of images whose confidence reaches a threshold, and how many of those are right."""
    reached = confidence >= threshold
    right = float(correct[reached].mean()) if reached.any() else None
    return {"threshold": threshold, "answered": float(reached.mean()), "right": right}


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """Expected calibration error: the mean gap of confidence from accuracy, by bins."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, confidence - correct)).sum() / len(confidence))
