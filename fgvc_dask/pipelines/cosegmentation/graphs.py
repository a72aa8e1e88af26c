"""The first stage: each image's graph of superpixels, and what the recipe needs to know of them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.descriptors import sift
from fgvc_dask.methods.segmentation import noise, pairs, saliency, tokens
from fgvc_dask.methods.segmentation.regions import FEATURES, Regions, describe
from fgvc_dask.methods.segmentation.superpixels import lab_planes, most_superpixels, shrink
from fgvc_dask.pipelines.blocks import Block, in_blocks
from fgvc_dask.pipelines.cosegmentation.rows import Row, as_record
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.tables import Column, Table

GRAPHS = "graphs"
_BATCH = 4  # images through the network at once; attention's memory grows with each


def describe_images(run: Run, recipe: Recipe) -> Table:
    columns = graph_columns(recipe)
    output = Output(GRAPHS, columns, graph_settings(recipe))
    return run.fill("Describing images", [output], _describe_block, recipe, columns)[GRAPHS]


def graph_settings(recipe: Recipe) -> list:
    """All that an image's graph depends on, beside its pixels."""
    used = recipe.network.model_dump() if recipe.method == "tokens" else recipe.matches_pairs
    return [recipe.superpixels.model_dump(), used]


def graph_columns(recipe: Recipe) -> dict[str, Column]:
    nodes = most_superpixels(recipe.superpixels.count)

    def per_node(dtype: type = np.float32, **dims: int) -> Column:
        return Column(dtype, dims, "superpixel", nodes, compress=False)

    def per_edge(dtype: type = np.float32, **dims: int) -> Column:
        return Column(dtype, dims, "edge", 3 * nodes, compress=False)  # the graph is planar

    columns = {
        "shape": Column(np.int32, {"hw": 2}),
        "labels": Column(np.uint16, {}, "pixel", recipe.superpixels.size**2),
        "edges": per_edge(np.uint16, end=2),
        "contact": per_edge(),
        "affinity": per_edge(),
        "areas": per_node(),
        "centres": per_node(xy=2),
        "features": per_node(feature=len(FEATURES)),
        "cues": per_node(cue=len(saliency.CUE_WEIGHTS)),
        "prior": per_node(),
        "signature": Column(np.float32, {"part": 2, "entry": noise.HISTOGRAM_LENGTH}),
    }
    if recipe.matches_pairs:
        columns["sift"] = per_node(np.float16, value=3 * sift.LENGTH)
    if recipe.method == "tokens":
        width = recipe.network.load().width
        columns["tokens"] = per_node(np.float16, value=width)
        columns["objectness"] = columns["attention"] = per_node()
        columns["signature"] = Column(np.float32, {"part": tokens.SIGNATURE_PARTS, "entry": width})
    return columns


def label_map(row: Row) -> np.ndarray:
    return row["labels"].astype(np.int32).reshape(row["shape"])


def as_regions(row: Row) -> Regions:
    return as_record(Regions, row | {"labels": label_map(row), "edges": row["edges"].astype(int)})


def _describe_block(recipe: Recipe, columns: dict[str, Column], block: Block) -> list:
    rows: list[Row] = []
    waiting: dict[tuple, list[tuple[Row, np.ndarray]]] = defaultdict(list)
    for image in block.images:
        rgb = _load(recipe, image)
        rows.append(_describe(recipe, rgb))
        if recipe.method == "tokens":
            view = _network_view(recipe, rgb)
            waiting[view.shape].append((rows[-1], view))
    for alike in waiting.values():
        for batch in in_blocks(alike, _BATCH):
            _add_tokens(recipe, batch)
    return [{GRAPHS: row} for row in rows]


def _load(recipe: Recipe, image: Image) -> np.ndarray:
    side = max(recipe.superpixels.size, recipe.network.size if recipe.method == "tokens" else 0)
    return image.load(side**2).rgb


def _describe(recipe: Recipe, rgb: np.ndarray) -> Row:
    rgb = shrink(rgb, recipe.superpixels.size)
    regions = describe(rgb, size=recipe.superpixels.size, count=recipe.superpixels.count)
    row = vars(regions) | {"shape": regions.labels.shape, "labels": regions.labels.ravel()}
    if recipe.matches_pairs:
        row["sift"] = pairs.mean_sift(rgb, regions.labels)
    if recipe.method != "tokens":
        row["signature"] = noise.histogram_signature(lab_planes(rgb), regions.prior[regions.labels])
    return row


def _network_view(recipe: Recipe, rgb: np.ndarray) -> np.ndarray:
    """The image at about its own shape, in whole patches."""
    patch = recipe.network.load().patch_size
    aspect = np.clip(rgb.shape[1] / rgb.shape[0], 1 / views.MAX_ASPECT, views.MAX_ASPECT)
    sides = recipe.network.size * math.sqrt(aspect), recipe.network.size / math.sqrt(aspect)
    return views.resize(rgb, *(patch * max(round(side / patch), 2) for side in sides))


def _add_tokens(recipe: Recipe, batch: Sequence[tuple[Row, np.ndarray]]) -> None:
    outputs = [recipe.network.load().tokens(view) for _, view in batch]
    for (row, _), seen in zip(batch, outputs, strict=True):
        row |= vars(tokens.pool(seen, label_map(row)))
        row["signature"] = tokens.token_signature(seen)
