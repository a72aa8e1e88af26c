"""Each image's verdict as a member of its group."""

from collections.abc import Iterator, Mapping

import numpy as np

from fgvc_dask.models.cosegmentation.cosegmenter import Verdict, method_of
from fgvc_dask.pipelines.blocks import Block
from fgvc_dask.pipelines.cosegmentation.examples import load_example, with_example_keys
from fgvc_dask.pipelines.cosegmentation.groups import Groups
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.tables import Column, Row, Table
from fgvc_dask.storage.truth import TrueMask

VERDICTS = "verdicts"
_COLUMNS = {"score": Column(np.float32), "contains_object": Column(bool)}


def judge_images(
    run: Run,
    recipe: Recipe,
    graphs: Table,
    groups: Groups,
    model_keys: np.ndarray,
    examples: Mapping[int, TrueMask],
) -> Table:
    """``model_keys`` has the key of each row's model."""
    output = Output(VERDICTS, _COLUMNS, [], per_row=with_example_keys(model_keys, examples))
    made = run.fill("Finding noise", [output], _judge_block, recipe, graphs, groups, examples)
    return made[VERDICTS]


def _judge_block(
    recipe: Recipe, graphs: Table, groups: Groups, examples: Mapping[int, TrueMask], block: Block
) -> Iterator[dict[str, Row]]:
    cosegmenters = groups.cosegmenters(method_of(recipe), block.rows)
    described = graphs.rows(block.rows, "signature")
    for row, image, graph in zip(block.rows, block.images, described, strict=True):
        verdict = next(cosegmenters).judge(graph)
        if row in examples:
            is_marked = bool(load_example(examples[row], image).any())
            verdict = Verdict(float(is_marked), is_marked)
        yield {VERDICTS: verdict._asdict()}
