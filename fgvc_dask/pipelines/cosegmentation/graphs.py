"""The first stage: each image's graph of superpixels, and what its method needs to know of them."""

from collections.abc import Iterator

import numpy as np

from fgvc_dask.models.cosegmentation.cosegmenter import ENOUGH_PIXELS, VERSION, method_of
from fgvc_dask.models.cosegmentation.method import Field
from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.stages import key_of
from fgvc_dask.storage.tables import Column, Row, Table

GRAPHS = "graphs"


def describe_images(run: Run, recipe: Recipe) -> Table:
    columns = as_columns(method_of(recipe).graph_fields())
    output = Output(GRAPHS, columns, graph_key(recipe))
    return run.fill("Describing images", [output], _describe_block, recipe)[GRAPHS]


def graph_key(recipe: Recipe) -> str:
    """Of all that an image's graph depends on, beside its pixels."""
    method = method_of(recipe)
    return key_of(VERSION, method.graph_settings(), method.weights.arrays)


def as_columns(fields: dict[str, Field]) -> dict[str, Column]:
    """Measurements hardly shrink, so only whole numbers are compressed."""
    return {
        name: Column(*field, compress=np.dtype(field.dtype).kind != "f")
        for name, field in fields.items()
    }


def _describe_block(recipe: Recipe, block: Block) -> Iterator[dict[str, Row]]:
    method = method_of(recipe)
    for image in block.images:
        yield {GRAPHS: method.graph_of(image.load(ENOUGH_PIXELS, block.scratch).rgb)}
