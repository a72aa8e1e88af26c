"""Each group's model, fitted on a bounded sample of it, and each image's verdict as a member."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods.segmentation import group, noise, tokens
from fgvc_dask.methods.segmentation.regions import FEATURES
from fgvc_dask.pipelines.blocks import Block, in_blocks
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.cosegmentation.graphs import as_regions, graph_columns, graph_settings
from fgvc_dask.pipelines.cosegmentation.rows import Row, as_record, read_rows
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.images import TEXT, Image
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.tables import Column, Layout, Table

VERDICTS = "verdicts"
_VERDICT_COLUMNS = {"score": Column(np.float32), "contains_object": Column(bool)}
_IMAGES_PER_TASK = 32  # small groups share a task until their samples add up to this


@dataclass(frozen=True)
class Groups:
    """Which rows each group has, and where its model is. Cheap to send to a worker."""

    index: Stage
    models: Table

    def bounds(self) -> np.ndarray:
        """Group ``g`` has the rows from ``bounds[g]`` to ``bounds[g + 1]``."""
        return _bounds(self.index)

    def number(self, row: int) -> int:
        return int(np.searchsorted(self.bounds(), row, side="right")) - 1

    def rows_with(self, row: int) -> range:
        """The rows of the group that this row is in."""
        return range(*self.bounds()[self.number(row) :][:2])

    def usable(self, rows: range) -> range:
        """Those of the rows that are in a group: the images that are left out come last."""
        return range(rows.start, min(rows.stop, self.bounds()[-1]))

    def models_of(self, rows: Sequence[int], *names: str) -> list[Row]:
        """The model of each usable row's group."""
        numbers = [self.number(row) for row in rows]
        distinct = sorted(set(numbers))
        models = dict(zip(distinct, read_rows(self.models, distinct, *names), strict=True))
        return [models[number] for number in numbers]


def arrange(images: Catalogue) -> None:
    """Group by group, and then the images that are left out."""
    keys = list(zip(~images.usable, images.label, images.name, strict=True))
    images.reorder(np.array(sorted(range(len(images)), key=keys.__getitem__)))


def fit_groups(run: Run, recipe: Recipe, graphs: Table) -> tuple[Groups, list[str]]:
    """Fit every group's model. Also returns the key of what each was made from."""
    index, spans = _save_index(run)
    samples = [_sample(run.images, rows, recipe.group.sample) for rows in spans]
    settings = [recipe.method, recipe.group.model_dump(), graph_settings(recipe)]
    keys = [key_of(settings, [run.images[row].digest for row in rows]) for rows in samples]
    size = max(_IMAGES_PER_TASK * len(samples) // sum(map(len, samples)), 1)
    orders = list(
        zip(itertools.count(), map(key_of, in_blocks(keys, size)), in_blocks(samples, size))
    )
    columns, made_from = _model_columns(recipe), {block: key for block, key, _ in orders}
    models = run.table("models", Layout(columns, len(samples), size, made_from, "group"))
    run.cluster.map("Fitting groups", Call(_fit_block, recipe, graphs, models, columns), orders)
    return Groups(index, models), keys


def judge_images(
    run: Run, recipe: Recipe, graphs: Table, groups: Groups, keys: Sequence[str]
) -> Table:
    output = Output(VERDICTS, _VERDICT_COLUMNS, [], per_row=model_numbers(run, groups, keys))
    return run.fill("Finding noise", [output], _judge_block, recipe, graphs, groups)[VERDICTS]


def model_numbers(run: Run, groups: Groups, keys: Sequence[str]) -> np.ndarray:
    numbers = np.repeat([int(key[:15], 16) for key in keys], np.diff(groups.bounds()))
    return np.pad(numbers, (0, len(run.images) - len(numbers)))


@functools.lru_cache(maxsize=4)
def _bounds(index: Stage) -> np.ndarray:
    return index.load()["bounds"]


def _save_index(run: Run) -> tuple[Stage, list[range]]:
    sizes = Counter(image.label for image in run.images if not image.error)
    bounds = [0, *itertools.accumulate(sizes.values())]
    index = run.stage("groups", list(sizes), bounds)
    if not index.done():
        names = np.array(list(sizes), TEXT)
        index.save({"name": (["group"], names), "bounds": (["boundary"], np.array(bounds))})
    return index, list(itertools.starmap(range, itertools.pairwise(bounds)))


def _sample(images: Sequence[Image], rows: range, size: int) -> list[int]:
    """Distinct pictures, drawn by their digests, and so the same whatever their files are named."""
    distinct = {images[row].digest: row for row in rows}
    return [distinct[digest] for digest in sorted(distinct)[:size]]


def _model_columns(recipe: Recipe) -> dict[str, Column]:
    described, most = graph_columns(recipe), recipe.group.sample
    columns = {
        "members": Column(np.float32, described["signature"].dims, "member", most),
        "typical": Column(np.float64, {"distance": 2}),
        "allowance": Column(np.float64, {"distance": 2}),
    }
    if recipe.method == "group":
        histogram = {"view": len(group.VIEW_SCALES), "side": 2, "word": group.WORDS}
        columns |= {
            "words": Column(np.float32, {"word": group.WORDS, "feature": len(FEATURES)}),
            "histograms": Column(np.float32, histogram, "example", most),
            "layouts": Column(np.float32, {"cell": group.LAYOUT_CELLS**2}, "example", most),
            "fingerprints": Column(np.int64, {}, "example", most),
        }
    if recipe.method == "tokens":
        columns["prototypes"] = Column(np.float32, {"side": 2, **described["tokens"].dims})
    return columns


def _fit_block(
    recipe: Recipe,
    graphs: Table,
    models: Table,
    columns: dict[str, Column],
    order: tuple[int, str, Sequence[list[int]]],
) -> None:
    block, _, samples = order
    if models.has(block):
        return
    rows = sorted(itertools.chain(*samples))
    names = () if recipe.cuts_by_model else ("signature",)
    described = dict(zip(rows, read_rows(graphs, rows, *names), strict=True))
    fitted = [_fit(recipe, [described[row] for row in sample]) for sample in samples]
    models.write_rows(block, columns, fitted)


def _fit(recipe: Recipe, sample: list[Row]) -> Row:
    signatures = np.array([row["signature"] for row in sample])
    tolerance = noise.TOKEN_TOLERANCE if recipe.method == "tokens" else noise.HISTOGRAM_TOLERANCE
    screen = noise.Screen.fit(signatures, tolerance)
    kept = screen.scores(signatures) >= recipe.group.reject_below
    sample = list(itertools.compress(sample, kept)) or sample
    if recipe.method == "group":
        return vars(screen) | vars(group.fit_group([as_regions(row) for row in sample]))
    if recipe.method == "tokens":
        images = [(as_regions(row), as_record(tokens.Pooled, row)) for row in sample]
        return vars(screen) | vars(tokens.fit_tokens(images))
    return vars(screen)


def _judge_block(recipe: Recipe, graphs: Table, groups: Groups, block: Block) -> list:
    usable = block.rows
    models = groups.models_of(usable, "members", "typical", "allowance")
    scores = np.full(len(block.rows), np.nan)
    for i, signature in enumerate(graphs.take(usable, "signature")["signature"]):
        scores[i] = as_record(noise.Screen, models[i]).scores(signature[None])[0]
    kept = scores >= recipe.group.reject_below
    return [
        {VERDICTS: {"score": s, "contains_object": k}} for s, k in zip(scores, kept, strict=True)
    ]
