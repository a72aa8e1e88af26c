"""The paper's stage: each pair of images is matched by a task of its own.

A group's images stand in a ring, and each is paired with its nearest few on either side. So the
number of pairs grows only as the number of images does.
"""

import functools
import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from fgvc_dask.errors import DamagedStore
from fgvc_dask.methods.segmentation.superpixels import most_superpixels
from fgvc_dask.models.cosegmentation.by_pairs import ByPairs, Matched
from fgvc_dask.models.cosegmentation.cosegmenter import method_of
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.tasks import Call, task
from fgvc_dask.pipelines.cosegmentation.graphs import graph_key
from fgvc_dask.pipelines.cosegmentation.groups import Groups
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.catalogue import mixed
from fgvc_dask.storage.stages import number_of
from fgvc_dask.storage.tables import Column, Layout, Row, Table

ALIGNMENTS = "alignments"
_BLOCKS_PER_GRAPH = 512  # keeps each graph to a few tens of thousands of tasks
_UNUSED = Matched(np.empty((0, 2)), np.empty(0), np.nan)


@dataclass(frozen=True)
class Rings:
    """Which images are paired. Image ``r`` leads pairs ``r * reach`` to ``(r + 1) * reach - 1``."""

    groups: Groups
    reach: int

    def ends(self, pairs: np.ndarray) -> np.ndarray:
        """(n, 2): the pairs' rows; −1 for a pair that its group is too small to need."""
        bounds = self.groups.bounds()
        rows, steps = pairs // self.reach, pairs % self.reach + 1
        numbers = self.groups.numbers(rows).clip(max=len(bounds) - 2)
        starts, sizes = bounds[numbers], np.diff(bounds)[numbers]
        places = rows - starts
        # Past halfway round, the pair is one that its other image leads.
        leads = (2 * steps < sizes) | ((2 * steps == sizes) & (places < steps))
        is_needed = leads & (rows < bounds[-1])
        partners = starts + (places + steps) % sizes
        return np.where(is_needed[:, None], np.column_stack([rows, partners]), -1)

    def pairs_with(self, row: int) -> np.ndarray:
        """The pairs that a usable image is in."""
        [number] = self.groups.numbers([row])
        start, stop = self.groups.bounds()[number : number + 2]
        leaders = np.unique(start + (row - start - np.arange(self.reach + 1)) % (stop - start))
        near = np.add.outer(leaders * self.reach, np.arange(self.reach)).ravel()
        return near[(self.ends(near) == row).any(axis=1)]


@dataclass(frozen=True)
class Alignments:
    table: Table
    rings: Rings
    verdicts: Table

    def selections(self, rows: Sequence[int]) -> list[list[np.ndarray]]:
        """For each row, the superpixels that each of its pairs selects, unless one is noise."""
        needed = np.unique(np.concatenate([self.rings.pairs_with(row) for row in rows]))
        found = self.table.rows(needed, "images", "matches", "selected")
        ends = np.array([pair["images"] for pair in found], int).reshape(-1, 2)
        verdicts = self.verdicts.take(ends.ravel(), "contains_object")["contains_object"]
        both_kept = map(all, in_blocks(verdicts, 2))

        selections: dict[int, list[np.ndarray]] = {row: [] for row in rows}
        for pair in itertools.compress(found, both_kept):
            selected = pair["matches"][pair["selected"]]
            for row, nodes in zip(pair["images"].tolist(), selected.T, strict=True):
                if row in selections:
                    selections[row].append(nodes)
        return list(selections.values())


def align_pairs(
    run: Run, recipe: Recipe, graphs: Table, groups: Groups, verdicts: Table
) -> tuple[Alignments, np.ndarray]:
    """Match the pairs that the store lacks. Also returns a key of each image's selections."""
    rings = Rings(groups, recipe.pairs.partners // 2)
    ends = rings.ends(np.arange(len(run.images) * rings.reach))
    keys = _pair_keys(run, recipe, ends)
    size, columns = run.block_size * rings.reach, _columns(recipe)
    blocks = in_blocks(range(len(ends)), size)
    made_from = {block: [keys[pairs], ends[pairs]] for block, pairs in enumerate(blocks)}
    table = run.table(ALIGNMENTS, Layout(columns, len(ends), size, made_from, "pair"), keys)
    earlier, sources = run.earlier(ALIGNMENTS, keys)

    done = run.cluster.map("", Call(table.has), range(len(blocks)))
    missing = [block for block, has in enumerate(done) if not has]
    for wave in in_blocks(missing, _BLOCKS_PER_GRAPH):
        writes = []
        for block in wave:
            matched = [
                task(_match, recipe, graphs, ends[pair].tolist(), earlier, int(sources[pair]))
                for pair in blocks[block]
            ]
            writes.append(task(_write, table, columns, block, after=matched))
        run.cluster.compute("Matching pairs", writes)
    return Alignments(table, rings, verdicts), _selection_keys(run, verdicts, ends, keys)


def _pair_keys(run: Run, recipe: Recipe, ends: np.ndarray) -> np.ndarray:
    settings = number_of(recipe.method, recipe.pairs.model_dump(), graph_key(recipe))
    first, second = run.contents[ends.T]
    return np.where(ends[:, 0] >= 0, mixed(mixed(first, settings), second), np.uint64(0))


def _selection_keys(run: Run, verdicts: Table, ends: np.ndarray, keys: np.ndarray) -> np.ndarray:
    kept = verdicts.column("contains_object", np.flatnonzero(run.images.usable))
    counts = (ends[:, 0] >= 0) & kept[ends].all(axis=1)
    sums = np.zeros(len(run.images), np.uint64)
    for side, rows in enumerate(ends[counts].T):
        np.add.at(sums, rows, mixed(keys[counts], side))
    return sums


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


def _match(
    recipe: Recipe, graphs: Table, ends: list[int], earlier: Table | None, source: int
) -> Row:
    """A pair's row. ``source`` is its row in the ``earlier`` table, or −1."""
    if ends[0] < 0:
        return _UNUSED._asdict() | {"images": ends}
    if earlier and source >= 0:
        with suppress(DamagedStore):
            return earlier.rows([source], *Matched._fields)[0] | {"images": ends}
    method = cast(ByPairs, method_of(recipe))
    matched = method.match(*(_graph(graphs, row) for row in ends))
    return matched._asdict() | {"images": ends}


@functools.lru_cache(maxsize=16)
def _graph(graphs: Table, row: int) -> Row:
    return graphs.rows([row], "edges", "sift")[0]
