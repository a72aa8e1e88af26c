"""The paper's stage: each pair of images is matched by a task of its own.

A group's images stand in a ring, and each is paired with its nearest few on either side. So the
number of pairs grows only as the number of images does.
"""

import functools
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods.segmentation import pairs
from fgvc_dask.methods.segmentation.spinal import spinal
from fgvc_dask.methods.segmentation.superpixels import most_superpixels
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.tasks import Call, task
from fgvc_dask.pipelines.cosegmentation.graphs import graph_settings
from fgvc_dask.pipelines.cosegmentation.groups import Groups
from fgvc_dask.pipelines.cosegmentation.rows import Row, read_rows
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.stages import key_of
from fgvc_dask.storage.tables import Column, Layout, Table

_BLOCKS_PER_GRAPH = 512  # keeps each graph to a few tens of thousands of tasks


@dataclass(frozen=True)
class Alignments:
    """The table of pairs. Image ``r`` leads pairs ``r * reach`` to ``(r + 1) * reach - 1``."""

    table: Table
    groups: Groups
    reach: int

    def ends(self, pair: int) -> tuple[int, int] | None:
        """A pair's two rows; none if its group is too small to need it."""
        row, step = pair // self.reach, pair % self.reach + 1
        if not self.groups.usable(range(row, row + 1)):
            return None
        ring = self.groups.rows_with(row)
        place = row - ring.start
        # Past halfway round, the pair is one that its other image leads.
        if 2 * step > len(ring) or (2 * step == len(ring) and place >= step):
            return None
        return row, ring[(place + step) % len(ring)]

    def pairs_with(self, row: int) -> dict[int, tuple[int, int]]:
        """The pairs that an image is in, with their ends."""
        ring = self.groups.rows_with(row)
        leaders = {ring[(row - ring.start - back) % len(ring)] for back in range(self.reach + 1)}
        near = sorted(
            leader * self.reach + step for leader in leaders for step in range(self.reach)
        )
        return {pair: ends for pair in near if (ends := self.ends(pair)) and row in ends}


def align_pairs(run: Run, recipe: Recipe, graphs: Table, groups: Groups) -> Alignments:
    reach = recipe.pairs.partners // 2
    settings = [recipe.method, recipe.pairs.model_dump(), graph_settings(recipe)]
    alignments = Alignments(graphs, groups, reach)
    count, size = len(run.images) * reach, run.block_size * reach
    blocks = [[alignments.ends(pair) for pair in block] for block in in_blocks(range(count), size)]
    keys = [
        key_of(settings, [[(row, run.images[row].digest) for row in ends or ()] for ends in block])
        for block in blocks
    ]
    columns = _columns(recipe)
    table = run.table("alignments", Layout(columns, count, size, dict(enumerate(keys)), "pair"))
    done = run.cluster.map("", Call(table.has), range(len(blocks)))
    missing = [block for block, has in enumerate(done) if not has]
    for wave in in_blocks(missing, _BLOCKS_PER_GRAPH):
        writes = []
        for block in wave:
            matched = [task(_match, recipe, graphs, ends) for ends in blocks[block]]
            writes.append(task(_write, table, columns, block, after=matched))
        run.cluster.compute("Matching pairs", writes)
    return Alignments(table, groups, reach)


def _columns(recipe: Recipe) -> dict[str, Column]:
    most = most_superpixels(recipe.superpixels.count)
    return {
        "images": Column(np.int64, {"end": 2}),
        "gnas": Column(np.float32),
        "matches": Column(np.uint16, {"end": 2}, "match", most),
        "selected": Column(bool, {}, "match", most),
    }


def _write(table: Table, columns: dict[str, Column], block: int, *rows: Row) -> None:
    table.write_rows(block, columns, rows)


def _match(recipe: Recipe, graphs: Table, ends: tuple[int, int] | None) -> Row:
    if ends is None:
        return {"images": (-1, -1), "gnas": np.nan, "matches": np.empty((0, 2)), "selected": []}
    (edges1, sift1), (edges2, sift2) = (_graph(graphs, row) for row in ends)
    similarity = sift1 @ sift2.T
    if recipe.method == "local":
        matches = pairs.confident_matches(similarity)
        selected = np.ones(len(matches), bool)
        return {"images": ends, "gnas": np.nan, "matches": matches, "selected": selected}
    settings = recipe.pairs
    graph1, graph2 = pairs.adjacency(edges1, len(sift1)), pairs.adjacency(edges2, len(sift2))
    found = spinal(graph1, graph2, similarity, settings.alpha, matching=settings.matching)
    selected = pairs.best_component(found, similarity, settings.alpha, settings.threshold)
    return {"images": ends, "gnas": found.score, "matches": found.pairs, "selected": selected}


@functools.lru_cache(maxsize=16)
def _graph(graphs: Table, row: int) -> tuple[np.ndarray, np.ndarray]:
    [described] = read_rows(graphs, [row], "edges", "sift")
    return described["edges"], described["sift"].astype(np.float32)
