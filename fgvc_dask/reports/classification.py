"""What a classifier's report shows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.methods.heatmaps import overlay
from fgvc_dask.models.classifier import Classifier
from fgvc_dask.pipelines.classification.pixels import in_box
from fgvc_dask.reports.tiles import Tile, each, embed, picture, pixels
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.store import Store

_PAIRS, _PER_PAIR = 10, 2
_MISTAKES = 24
_HEAT_MAPS = 12


class _Verdict(NamedTuple):
    """What the model took a scored image for."""

    image: Image
    number: int
    label: str
    confidence: float


def gather(store: Store, images: Sequence[Image]) -> dict[str, Any]:
    model, summary = Classifier.load(store), store.attributes["summary"]
    tuned = store.arrays("fusion")
    content: dict[str, Any] = {
        "channels": list(zip(tuned["name"], tuned["weight"], tuned["penalty"], strict=True)),
        "correlations": {
            c.name: store.arrays(f"channels/{c.name}/projection")["correlations"]
            for c in model.recipe.channels
            if c.is_supervised
        },
    }
    if summary["accuracy"] is None:
        return content
    rows = [r for r, i in enumerate(images) if i.split == summary["scored_on"] and not i.error]
    results = store.stage("results").take(rows, "predicted", "confidence")
    scored = sorted(
        (
            _Verdict(images[row], int(number), str(model.classes[number]), float(confidence))
            for row, number, confidence in zip(rows, *results.values(), strict=True)
        ),
        key=lambda verdict: -verdict.confidence,
    )
    right = [verdict for verdict in scored if verdict.label == verdict.image.label]
    wrong = [verdict for verdict in scored if verdict.label != verdict.image.label]
    surest = {verdict.label: verdict for verdict in reversed(right)}  # one of each class
    explained = [surest[label] for label in sorted(surest)][:: len(surest) // _HEAT_MAPS + 1]
    return content | {
        "classes": _classes(scored, wrong),
        "pairs": _confused_pairs(store, images, wrong),
        "mistakes": each(lambda verdict: _mistake(store, verdict), wrong[:_MISTAKES]),
        "heat_maps": [_heat_map(store, model, verdict) for verdict in explained],
    }


def _classes(scored: Sequence[_Verdict], wrong: Sequence[_Verdict]) -> list[dict[str, Any]]:
    """Each class's accuracy and what it is most often taken for, the worst first."""
    counts = Counter(verdict.image.label for verdict in scored)
    errors = {label: Counter[str]() for label in counts}
    for verdict in wrong:
        errors[verdict.image.label][verdict.label] += 1
    rows: list[dict[str, Any]] = [
        {
            "name": label,
            "images": count,
            "accuracy": 1 - errors[label].total() / count,
            "taken_for": max(errors[label], key=errors[label].__getitem__, default=""),
        }
        for label, count in counts.items()
    ]
    return sorted(rows, key=lambda row: (row["accuracy"], row["name"]))


def _confused_pairs(
    store: Store, images: Sequence[Image], wrong: Sequence[_Verdict]
) -> list[dict[str, Any]]:
    """Images of one class that were taken for another, beside images of that other."""
    pairs = []
    counts = Counter((verdict.image.label, verdict.label) for verdict in wrong)
    for (truth, taken_for), count in counts.most_common(_PAIRS):
        mistaken = [v.image for v in wrong if (v.image.label, v.label) == (truth, taken_for)]
        genuine = [image for image in images if image.label == taken_for and not image.error]
        tiles = each(lambda i: _labelled(store, i), mistaken[:_PER_PAIR] + genuine[:_PER_PAIR])
        pairs.append({"truth": truth, "taken_for": taken_for, "count": count, "tiles": tiles})
    return pairs


def _labelled(store: Store, image: Image) -> Tile:
    return Tile(image.name, embed(lambda: pixels(store, image)), image.label)


def _mistake(store: Store, verdict: _Verdict) -> Tile:
    image = verdict.image
    caption = f"{image.label}, taken for {verdict.label} at {verdict.confidence:.0%}"
    return Tile(image.name, embed(lambda: pixels(store, image)), caption)


def _heat_map(store: Store, model: Classifier, verdict: _Verdict) -> Tile:
    def draw() -> np.ndarray:
        whole = picture(store, verdict.image, model.recipe.enough_pixels)
        scene = model.describer.scene(in_box(verdict.image, whole))
        return overlay(scene.rgb, model.heat(scene, verdict.number))

    return Tile(verdict.image.name, embed(draw), verdict.label)
