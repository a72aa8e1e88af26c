"""How good a classifier is."""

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


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """Expected calibration error: the mean gap of confidence from accuracy, by bins."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, confidence - correct)).sum() / len(confidence))
