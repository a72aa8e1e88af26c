"""Fit `methods.strangers.FITTED`, on held-out training images and strangers from the other sets.

python fitting/strangers.py WORK CUB_200_2011 CARS BLOOD BUTTERFLIES [RECIPE...]
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from tuning_stores import tuning_stores

from fgvc_dask.methods import linear, metrics, strangers
from fgvc_dask.methods.learners import FEWEST_FOLDS
from fgvc_dask.methods.strangers import Familiarity, Settings, Signs
from fgvc_dask.models.classifier import Classifier

GRID = Settings(
    lead=[1.0],
    by_class=[1.0, 2.0, 4.0],
    overall=[1.0],
    fullness=[1.0, 1.5, 2.0],
    least_spread=[0.015, 0.03],
    margin=[2.0, 2.2, 2.4, 2.6],
    steepness=[2.0, 3.0, 5.0],
)


class Seen(NamedTuple):
    signs: Signs
    confidence: np.ndarray  #: among the classes


class Case(NamedTuple):
    name: str
    classifier: Classifier
    known: Seen
    right: np.ndarray
    strangers: dict[str, Seen]


def seen(classifier, logits, likeness):
    logits, fusion = np.array(logits), classifier.decision.fusion
    signs = Signs.of(logits, fusion.weights, np.array(likeness))
    return Seen(signs, fusion.probabilities(logits).max(axis=1))


def held_out(store, classifier):
    fold, logits, likeness = store["labels/fold"][:] % FEWEST_FOLDS, [], []
    for channel in classifier.recipe.channels:
        logits.append(store[f"trial/{channel.name}/scores/logits"][:])
        likeness.append(np.zeros(len(fold)))
        if channel.tells_looks:
            vectors = store[f"channels/{channel.name}/encoded/vectors"][:]
            without = store[f"trial/{channel.name}/means/centres"][:]
            likeness[-1] = np.choose(fold, [strangers.likeness(vectors, c) for c in without])
    return seen(classifier, logits, likeness)


def new(store, classifier):
    logits, likeness = [], []
    for channel in classifier.channels:
        vectors = store[f"channels/{channel.settings.name}/encoded/vectors"][:]
        logits.append(linear.logits(vectors, channel.parameters))
        likeness.append(np.zeros(len(vectors)))
        if channel.settings.tells_looks:
            likeness[-1] = strangers.likeness(vectors, channel.centres)
    return seen(classifier, logits, likeness)


def measure(case, settings):
    classifier = case.classifier
    is_asked = (classifier.weights > 0) & [c.settings.tells_looks for c in classifier.channels]
    counts = [len(c.centres) if c.settings.tells_looks else 0 for c in classifier.channels]
    weights = strangers.importance(is_asked, np.array(counts), settings)
    familiarity = Familiarity.fit(case.known.signs, weights, len(classifier.classes), settings)
    known = case.known.confidence * familiarity.chance(case.known.signs)
    found = {"calibration error": metrics.calibration_error(known, case.right)}
    for kind, (signs, confidence) in case.strangers.items():
        theirs = confidence * familiarity.chance(signs)
        is_known = np.arange(len(known) + len(theirs)) < len(known)
        found[f"area, {kind}"] = roc_auc_score(is_known, np.append(known, theirs))
        found[f"over 0.5, {kind}"] = np.mean(theirs > 0.5)
    return found


def cost(found):
    """Strangers that are missed, and known images that are doubted more than they deserve."""
    areas = [1 - value for name, value in found.items() if name.startswith("area")]
    return (
        sum(areas) + found["over 0.5, unrelated"] + 5 * max(found["calibration error"] - 0.035, 0)
    )


def read_cases(work, datasets, recipes):
    for recipe in recipes:
        for name, store, others in tuning_stores(work, recipe, *datasets):
            classifier = Classifier.load(store.store)
            known = held_out(store, classifier)
            right = known.signs.best == store["labels/label"][:]
            others = {kind: new(encoded, classifier) for kind, encoded in others.items()}
            yield Case(f"{recipe}, {name}", classifier, known, right, others)


def main(work, *arguments):
    cases = list(read_cases(work, arguments[:4], arguments[4:] or ("default", "deep")))
    grid = itertools.starmap(Settings, itertools.product(*GRID))
    best = min(grid, key=lambda settings: sum(cost(measure(case, settings)) for case in cases))
    print(best)
    for case in cases:
        print(case.name, {name: round(float(v), 3) for name, v in measure(case, best).items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
