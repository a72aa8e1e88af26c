"""What a classifier's report shows."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.methods import metrics
from fgvc_dask.methods.heatmaps import overlay
from fgvc_dask.models.classifier import LABELS, Classifier
from fgvc_dask.models.decisions import FUSION
from fgvc_dask.pipelines.classification.audit import AUDIT, find_suspects
from fgvc_dask.pipelines.classification.pixels import in_box
from fgvc_dask.reports.tiles import Tile, each, embed, picture, pixels
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.store import Store

_PAIRS, _PER_PAIR = 10, 2
_SUSPECTS = 24  # of each kind
_HEAT_MAPS = 12
_THRESHOLDS = 0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95


def gather(store: Store, images: Catalogue) -> dict[str, Any]:
    page = _Page(store, images, Classifier.load(store), store.arrays(LABELS)["label"])
    content = page.channels() | {"suspects": page.suspects() if store.has(AUDIT) else None}
    if store.attributes["summary"]["accuracy"] is not None:
        content |= page.scores()
    return content


@dataclass(frozen=True)
class _Page:
    store: Store
    images: Catalogue
    classifier: Classifier
    label: np.ndarray  #: each row's class

    def channels(self) -> dict[str, Any]:
        fusion = self.store.arrays(FUSION)
        supervised = [c.name for c in self.classifier.recipe.channels if c.is_supervised]
        return {
            "channels": list(zip(fusion["name"], fusion["weight"], fusion["penalty"], strict=True)),
            "correlations": {
                name: self.store.arrays(f"channels/{name}/projection")["correlations"]
                for name in supervised
            },
        }

    def scores(self) -> dict[str, Any]:
        rows, results = self._scored_rows(), self.store.stage("results")
        predicted, confidence = (results.column(n, rows) for n in ("predicted", "confidence"))
        truth, classes = self.label[rows], self.classifier.classes
        right = predicted == truth
        by_confidence = np.argsort(-confidence, kind="stable")
        surest = by_confidence[right[by_confidence]]
        surest = surest[np.unique(truth[surest], return_index=True)[1]]  # one of each class
        pairs = metrics.confusions(truth, predicted, classes)[:_PAIRS]
        for pair in pairs:
            mistaken = (classes[truth] == pair["label"]) & (classes[predicted] == pair["predicted"])
            genuine = np.flatnonzero(self.images.label == pair["predicted"])
            pair["tiles"] = each(self._tile, [*rows[mistaken][:_PER_PAIR], *genuine[:_PER_PAIR]])
        return {
            "classes": metrics.by_class(truth, predicted, classes),
            "thresholds": [metrics.answered(confidence, right, least) for least in _THRESHOLDS],
            "pairs": pairs,
            "heat_maps": [
                self._heat_map(r) for r in rows[surest[:: len(surest) // _HEAT_MAPS + 1]]
            ],
        }

    def suspects(self) -> dict[str, Any]:
        found, classes = find_suspects(self.store, self.images), self.classifier.classes
        typical = self._typical_rows(found["label"].rows)
        labels = [
            {
                "title": f"Labelled {self.images.label[row]}, but looks like {classes[other]}",
                "score": score,
                "tiles": each(self._tile, [row, typical[other]]),
            }
            for row, score, other in itertools.islice(zip(*found["label"], strict=True), _SUSPECTS)
        ]
        copies = [
            {"title": "One picture twice", "score": score, "tiles": each(self._tile, [row, other])}
            for row, score, other in itertools.islice(zip(*found["copy"], strict=True), _SUSPECTS)
        ]
        return {
            "counts": {issue: len(suspects.rows) for issue, suspects in found.items()},
            "labels": labels,
            "copies": copies,
            "outliers": each(self._tile, found["outlier"].rows[:_SUSPECTS]),
        }

    def _scored_rows(self) -> np.ndarray:
        split = self.store.attributes["summary"]["scored_on"]
        scored = self.images.usable & (self.images.split == split)
        return np.flatnonzero(scored & self.store.arrays(LABELS).get("judged", True))

    def _typical_rows(self, doubtful: np.ndarray) -> np.ndarray:
        """A row of each class: its first that is not in doubt, if it has one."""
        rows = np.flatnonzero(self.label >= 0)
        rows = rows[np.argsort(np.isin(rows, doubtful), kind="stable")]
        return rows[np.unique(self.label[rows], return_index=True)[1]]

    def _tile(self, row: int) -> Tile:
        image = self.images[row]
        return Tile(image.name, embed(lambda: pixels(self.store, image)), image.label)

    def _heat_map(self, row: int) -> Tile:
        image, classifier = self.images[row], self.classifier

        def draw() -> np.ndarray:
            rgb = in_box(image, picture(self.store, image, classifier.recipe.enough_pixels))
            return overlay(rgb, classifier.heat(classifier.describer.scene(rgb), self.label[row]))

        return Tile(image.name, embed(draw), image.label)
