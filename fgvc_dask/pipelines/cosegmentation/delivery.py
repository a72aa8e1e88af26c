"""What follows a finished store: the files that the user asked for, and the scores to keep."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fgvc_dask.models.cosegmentation.cosegmenter import box_of
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.cosegmentation.masks import MASKS
from fgvc_dask.pipelines.cosegmentation.outputs import Cut, MaskOutputs, Scores
from fgvc_dask.pipelines.cosegmentation.saved import WEIGHTS
from fgvc_dask.pipelines.cosegmentation.verdicts import VERDICTS
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.image_tables import IMAGES, read_images
from fgvc_dask.storage.masks import unpack_mask
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.tables import Column, Layout, Table

SCORES = "scores"
_SCORES_PER_BLOCK = 2**16


def deliver(
    outputs: MaskOutputs, cluster: Cluster, store: Store, images: Catalogue, lease: str
) -> None:
    if not (outputs.masks or outputs.cutouts or outputs.coco or outputs.verdicts or outputs.truth):
        return

    def map_blocks(title: str, function: Callable, blocks: Sequence) -> list:
        return cluster.map(title, Call(_call, function), blocks)

    read_masks = functools.partial(_read_masks, store.stage(IMAGES), store.stage(MASKS))
    scores = outputs.write(_cuts(store, images), read_masks, map_blocks)
    if scores:
        _keep_scores(store, scores, lease)


def _call(function: Callable, block: Sequence) -> list:
    return function(block)


def _read_masks(catalogue: Table, masks: Table, rows: Sequence[int]) -> Iterator[np.ndarray]:
    return map(unpack_mask, masks.take(rows, "bits")["bits"], read_images(catalogue, rows))


def _cuts(store: Store, images: Catalogue) -> list[Cut]:
    usable = np.flatnonzero(images.usable)  # the others come last
    verdicts, masks = store.stage(VERDICTS), store.stage(MASKS)
    kept, scores = (verdicts.column(name, usable) for name in ("contains_object", "score"))
    if store.has(WEIGHTS):
        qualities, boxes = (masks.column(name, usable) for name in ("quality", "box"))
    else:  # a store of version 0.1
        qualities = np.full(len(usable), np.nan)
        parts = (_read_masks(store.stage(IMAGES), masks, rows) for rows in in_blocks(usable, 32))
        boxes = np.array([box_of(mask) for part in parts for mask in part])
    found = map(Cut, images[: len(usable)], kept, scores, qualities, boxes)
    left_out = (Cut(image, False, math.nan, math.nan, ()) for image in images[len(usable) :])
    return [*found, *left_out]


def _keep_scores(store: Store, scores: Scores, lease: str) -> None:
    """Each image's J, and the means in the summary. The store is whole at every step."""
    blocks = dict(enumerate(in_blocks(scores.overlaps, _SCORES_PER_BLOCK)))
    layout = Layout({"J": Column(np.float32)}, len(scores.overlaps), _SCORES_PER_BLOCK, blocks)
    others = {name: key for name, key in store.attributes["stages"].items() if name != SCORES}
    store.amend(stages=others)
    table = Table(store.location, SCORES, layout.key, lease)
    table.declare(layout)
    for block, overlaps in blocks.items():
        table.write(block, {"J": overlaps})
    summary = store.attributes["summary"] | scores.summary
    store.amend(stages=others | {SCORES: table.key}, summary=summary)
