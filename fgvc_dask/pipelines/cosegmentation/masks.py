"""The last stage: each image's mask at full size, with its soft map, quality and box."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fgvc_dask.models.cosegmentation.cosegmenter import ENOUGH_PIXELS, Outline, method_of
from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.cosegmentation.alignments import Alignments
from fgvc_dask.pipelines.cosegmentation.examples import load_example, with_example_keys
from fgvc_dask.pipelines.cosegmentation.graphs import graph_key
from fgvc_dask.pipelines.cosegmentation.groups import Groups
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.catalogue import mixed
from fgvc_dask.storage.tables import Column, Row, Table
from fgvc_dask.storage.truth import TrueMask

MASKS = "masks"
MOST_PER_BLOCK = 32  # a task holds its block's masks at full size


@dataclass(frozen=True)
class Sources:
    """What masks are made from."""

    graphs: Table
    groups: Groups
    verdicts: Table
    alignments: Alignments | None
    examples: Mapping[int, TrueMask]


def cut_masks(
    run: Run, recipe: Recipe, sources: Sources, keys: np.ndarray, kept: np.ndarray
) -> None:
    """For each row, ``keys`` has that of what its cut reads, and ``kept`` its verdict."""
    per_row = with_example_keys(mixed(keys * kept, kept), sources.examples)
    most_pixels = int(np.max(run.images.width * run.images.height))
    # A power of two, so that adding a larger image seldom changes the arrays' layout.
    most_bytes = 1 << (most_pixels // 8 + 1).bit_length()
    columns = {
        "bits": Column(np.uint8, {}, "byte", most_bytes),
        "soft": Column(np.uint8, {}, "pixel", recipe.superpixels.size**2),
        "quality": Column(np.float32),
        "box": Column(np.int32, {"xywh": 4}),
    }
    settings = [recipe.method, recipe.cut.model_dump(), graph_key(recipe)]
    output = Output(MASKS, columns, settings, per_row=per_row)
    run.fill("Cutting masks", [output], _cut_block, recipe, sources)


def _cut_block(recipe: Recipe, sources: Sources, block: Block) -> Iterator[dict[str, Row]]:
    rows = block.rows
    cosegmenters = list(sources.groups.cosegmenters(method_of(recipe), rows))
    graphs = sources.graphs.rows(rows)
    kept = sources.verdicts.column("contains_object", rows)
    selections = sources.alignments.selections(rows) if sources.alignments else [[]] * len(rows)
    for i, (row, image) in enumerate(zip(rows, block.images, strict=True)):
        shape = image.height, image.width
        if row in sources.examples:
            outline = Outline.given(load_example(sources.examples[row], image), graphs[i])
        elif kept[i]:
            rgb = image.load(ENOUGH_PIXELS, block.scratch).rgb
            outline = cosegmenters[i].outline(rgb, graphs[i], shape, selections[i])
        else:
            outline = Outline.empty(shape, graphs[i])
        yield {MASKS: _as_row(outline)}


def _as_row(outline: Outline) -> Row:
    return {
        "bits": np.packbits(outline.mask),
        "soft": np.rint(255 * outline.soft).ravel(),
        "quality": outline.quality,
        "box": outline.box,
    }
