"""The last stage: each image's soft map at the superpixels' size, and its mask at full size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods.segmentation import group, pairs, tokens
from fgvc_dask.methods.segmentation.cuts import resize_mask
from fgvc_dask.methods.segmentation.grabcut import grabcut_region
from fgvc_dask.methods.segmentation.refine import refine
from fgvc_dask.methods.views import resize
from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.cosegmentation.alignments import Alignments
from fgvc_dask.pipelines.cosegmentation.graphs import as_regions, label_map
from fgvc_dask.pipelines.cosegmentation.groups import Groups, model_numbers
from fgvc_dask.pipelines.cosegmentation.rows import Row, as_record, read_rows
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.tables import Column, Table

MASKS = "masks"
MOST_PER_BLOCK = 32  # a task holds its block's masks at full size
_ENOUGH_PIXELS = 2_000_000  # an image with four times as many is cut at half its sides


@dataclass(frozen=True)
class Sources:
    """The stages that masks are made from."""

    graphs: Table
    groups: Groups
    verdicts: Table
    alignments: Alignments | None


def cut_masks(run: Run, recipe: Recipe, sources: Sources, model_keys: Sequence[str]) -> None:
    per_row = model_numbers(run, sources.groups, model_keys)
    if sources.alignments:
        per_row ^= int(sources.alignments.table.key[:15], 16)
    # A power of two, so that adding a larger image seldom changes the arrays' layout.
    most_bytes = 1 << max(i.width * i.height // 8 + 1 for i in run.images).bit_length()
    columns = {
        "bits": Column(np.uint8, {}, "byte", most_bytes),
        "soft": Column(np.uint8, {}, "pixel", recipe.superpixels.size**2),
    }
    output = Output(MASKS, columns, recipe.model_dump(), per_row=per_row)
    run.fill("Cutting masks", [output], _cut_block, recipe, sources, columns)


def _cut_block(recipe: Recipe, sources: Sources, columns: dict[str, Column], block: Block) -> list:
    rows = block.rows
    kept = sources.verdicts.take(rows, "contains_object")["contains_object"]
    by_model = recipe.cuts_by_model
    graphs = read_rows(sources.graphs, rows, *(() if by_model else ("labels", "shape")))
    clues = sources.groups.models_of(rows) if by_model else _selected_nodes(sources, rows)
    made: list[Row] = [{} for _ in block.rows]
    for i, (image, graph, clue) in enumerate(zip(block.images, graphs, clues, strict=False)):
        if kept[i] and recipe.method != "background":
            cut = _cut_by_model if by_model else _cut_by_votes
            soft, mask = cut(recipe, image.load(_ENOUGH_PIXELS).rgb, graph, clue)
        else:
            soft, mask = np.zeros(graph["shape"]), np.zeros((1, 1), bool)
        mask = resize_mask(mask, (image.height, image.width))
        made[i] = {"bits": np.packbits(mask), "soft": np.rint(255 * soft).ravel()}
    return [{MASKS: row} for row in made]


def _cut_by_model(
    recipe: Recipe, rgb: np.ndarray, graph: Row, model: Row
) -> tuple[np.ndarray, np.ndarray]:
    regions = as_regions(graph)
    if recipe.method == "tokens":
        pooled = as_record(tokens.Pooled, graph)
        probability = tokens.token_foreground(regions, pooled, as_record(tokens.TokenModel, model))
    else:
        probability = group.foreground(regions, as_record(group.GroupModel, model))
    soft = probability[regions.labels]
    return soft, refine(rgb, soft, smoothness=recipe.cut.smoothness)


def _cut_by_votes(
    recipe: Recipe, rgb: np.ndarray, graph: Row, clue: Row
) -> tuple[np.ndarray, np.ndarray]:
    """GrabCut from each pair's region, and a vote. With no pair, it starts from the rectangle."""
    labels, frame = label_map(graph), pairs.rectangle(rgb.shape)
    regions = [resize_mask(pairs.hull(labels, nodes), rgb.shape) & frame for nodes in clue.values()]
    masks = [grabcut_region(rgb, r, **recipe.cut.model_dump()) for r in regions or [frame]]
    share = np.array(masks).sum(axis=0, dtype=np.float32) / len(masks)
    return resize(share, *labels.shape[::-1]).clip(0, 1), share >= 0.5


def _selected_nodes(sources: Sources, rows: Sequence[int]) -> list[dict]:
    """For each row, the superpixels that each of its pairs selects, unless the partner is noise."""
    if sources.alignments is None:
        return [{} for _ in rows]
    involved = [sources.alignments.pairs_with(row) for row in rows]
    ends_of = dict(sorted(item for found in involved for item in found.items()))
    images = sorted({end for ends in ends_of.values() for end in ends})
    verdicts = sources.verdicts.take(images, "contains_object")["contains_object"]
    kept = {image for image, verdict in zip(images, verdicts, strict=True) if verdict}
    read = read_rows(sources.alignments.table, list(ends_of), "matches", "selected")
    selected = {p: row["matches"][row["selected"]] for p, row in zip(ends_of, read, strict=True)}
    return [
        {p: selected[p][:, ends.index(row)] for p, ends in found.items() if kept.issuperset(ends)}
        for row, found in zip(rows, involved, strict=True)
    ]
